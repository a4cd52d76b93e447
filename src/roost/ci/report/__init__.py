"""Tells the forge how runs went, in commit statuses and pull-request comments."""
