"""Runs as folders. Only `mkdir`, `link` and `rename` coordinate, so NFS and Lustre will do."""
