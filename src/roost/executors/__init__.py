"""Where a step's process runs: on the host or in a container."""
