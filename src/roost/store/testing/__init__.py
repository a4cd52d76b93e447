"""The results of jobs' tests, and what they say across runs."""
