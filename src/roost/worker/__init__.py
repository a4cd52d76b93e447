"""Runs one job. Others use only `spec`, `shell`, `refusal`, `prefetch` and `keeper`."""
