"""Throughput: reading it from the ranks, and comparing it with earlier runs."""
