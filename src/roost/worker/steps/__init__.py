"""Runs a job's steps, of every kind."""
