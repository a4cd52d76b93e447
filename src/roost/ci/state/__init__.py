"""What the service keeps on disk about each repository."""
