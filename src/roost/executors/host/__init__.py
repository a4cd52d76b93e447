"""Runs steps directly on this machine."""
