"""Who may use the server: tokens, browsers' sessions, and the people of forges."""
