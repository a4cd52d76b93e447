"""The coordinator: it decides which jobs of one run start and stop, and sees them to their end."""
