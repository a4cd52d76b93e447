"""Git: the repository under test, its snapshot, and the other repositories that it uses."""
