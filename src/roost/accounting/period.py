"""The stretch of time that an account covers."""

import math
import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from roost.errors import RoostError
from roost.times import parse_age

_MONTH, _DAY = re.compile(r"\d{4}-\d\d"), re.compile(r"\d{4}-\d\d-\d\d")


class Period(Struct, frozen=True):
    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def parse(cls, since: str, until: str) -> "Period":
        """From the start of what `since` names to the end of what `until` does. Empty is open."""
        period = cls(
            _stretch(since)[0] if since else -math.inf, _stretch(until)[1] if until else math.inf
        )
        if period.since >= period.until:
            raise RoostError(f"the period from {since} to {until} ends before it begins")
        return period

    def part_of(self, start: float, end: float) -> float:
        """How many of the seconds from `start` to `end` are in the period."""
        return max(0.0, min(end, self.until) - max(start, self.since))


def _stretch(text: str) -> tuple[float, float]:
    """The start and the end of a month or a day, in local time, or twice a moment."""
    with suppress(ValueError, OverflowError):
        if _MONTH.fullmatch(text):
            first = datetime.fromisoformat(f"{text}-01")
            return first.timestamp(), (first + timedelta(31)).replace(day=1).timestamp()
        if _DAY.fullmatch(text):
            day = datetime.fromisoformat(text)
            return day.timestamp(), (day + timedelta(1)).timestamp()
        # A bare number is refused, since it may be meant as a year.
        age = None if text.isdigit() else parse_age(text)
        if age is not None:
            return (moment := max(0.0, time.time() - age)), moment
        if "-" in text:
            return (moment := datetime.fromisoformat(text).timestamp()), moment
    examples = "12h, 30d, 2026-11, 2026-11-30 or 2026-11-30T18:00"
    raise RoostError(f'"{text}" is no age, month, day or time; write it like {examples}')
