"""Ordered tickets across runs, for concurrency groups and GPUs."""
