"""Takes one run from its creation to its end."""
