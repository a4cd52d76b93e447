"""Stops a job between two steps, and goes on elsewhere or later."""
