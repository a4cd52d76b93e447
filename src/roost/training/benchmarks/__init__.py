"""The synthetic benchmark. It runs in the user's Python, as a rank."""
