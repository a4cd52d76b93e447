"""What the pages and the API show, read from the store. Nothing here knows of HTTP."""
