"""The checks that keep a job off bad hardware."""
