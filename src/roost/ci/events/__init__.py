"""Finds the events that no webhook announced."""
