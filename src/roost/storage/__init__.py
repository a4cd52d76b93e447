"""Measures what Roost keeps on disk, and prunes it."""
