"""Finds problems in workflows and actions. Pure: files are read through a `Repository`."""
