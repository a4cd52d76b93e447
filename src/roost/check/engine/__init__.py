"""Finds defects in workflows and actions. Pure: files are read through a `Repository`."""
