"""Times as GitHub's payloads, HTML and messages write them."""

import time


def timestamp(seconds: float) -> str:
    """A time in ISO 8601, to the second and in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def clock_time(seconds: float) -> str:
    """A time in the near future, as the user's clock will show it."""
    is_soon = seconds - time.time() < 12 * 3600
    return time.strftime("%H:%M" if is_soon else "%b %d %H:%M", time.localtime(seconds))
