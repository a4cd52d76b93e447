"""How often a loop looks for news. Every look takes time from a job that uses all the cores."""

_QUICKEST_SECONDS, _SLOWEST_SECONDS = 0.05, 0.25


def pause_after(quiet_seconds: float) -> float:
    """Short while things happen, and longer once nothing has for a while."""
    return min(max(_QUICKEST_SECONDS, quiet_seconds / 20), _SLOWEST_SECONDS)
