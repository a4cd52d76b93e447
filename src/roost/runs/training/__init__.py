"""Turns `roost train`, outside a job, into a request for a run."""
