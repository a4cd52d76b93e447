"""Stands for a script that the repository has."""
