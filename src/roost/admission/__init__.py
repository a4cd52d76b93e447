"""Ordered tickets across runs: for concurrency groups, this machine, and a server."""
