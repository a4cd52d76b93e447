"""Times as GitHub's payloads, HTML and messages write them, and ages as users do."""

import re
import time

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def timestamp(seconds: float) -> str:
    """A time in ISO 8601, to the second and in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def parse_age(text: str) -> int | None:
    """The seconds of an age such as 12h or 30d, where a bare number is days. None if it is none."""
    match = re.fullmatch(r"([0-9]+)([mhdw]?)", text)
    return int(match[1]) * _SECONDS[match[2] or "d"] if match else None


def clock_time(seconds: float) -> str:
    """A time in the near future, as the user's clock will show it."""
    is_soon = seconds - time.time() < 12 * 3600
    return time.strftime("%H:%M" if is_soon else "%b %d %H:%M", time.localtime(seconds))
