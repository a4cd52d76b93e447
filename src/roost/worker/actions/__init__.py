"""Finds the action that a step uses, and gives it its inputs."""
