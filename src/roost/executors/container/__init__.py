"""Podman, Docker and Apptainer behind one interface, and the executor that runs steps in them."""
