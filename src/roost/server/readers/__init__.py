"""What the pages and the API show, read from the store. Nothing here knows of HTTP."""

BLOCK_BYTES = 32 * 1024  # of a download. A client that stalls holds a few in memory.
