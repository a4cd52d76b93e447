"""`roost serve`: the dashboard, the JSON API behind it, and the door for webhooks."""
