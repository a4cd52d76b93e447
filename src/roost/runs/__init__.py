"""Starts, repeats and takes over runs, for the command line, the dashboard and the CI service."""
