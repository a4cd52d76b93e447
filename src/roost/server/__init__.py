"""`roost serve`: the dashboard, the JSON API behind it, and the endpoint for webhooks."""
