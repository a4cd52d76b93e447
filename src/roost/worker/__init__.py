"""Runs one job where it stands: its steps, actions, environment files and masks."""
