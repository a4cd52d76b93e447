"""Decides which events become runs, and what each run is given."""
