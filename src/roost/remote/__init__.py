"""Runs a command of Roost on another machine, through ssh."""
