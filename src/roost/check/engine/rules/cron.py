"""A schedule is invalid, or more frequent than GitHub allows.

`cron` has five fields, and `timezone` is an IANA name. `* */6 * * *` means every minute of
every sixth hour: write `0 */6 * * *`.
"""

import re
from datetime import datetime
from functools import cache
from itertools import islice, pairwise

from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.errors import nearest
from roost.workflow.nodes import Scalar

_SHORTEST_SECONDS = 300
_START = datetime(2024, 1, 1)


def check(file: ParsedFile) -> Findings:
    if not (trigger := file.triggers.get("schedule")):
        return
    if not trigger.schedules:
        yield Finding(trigger.span, "the schedule has no times", 'add "- cron:" under it')
    for schedule in trigger.schedules:
        yield from _check_cron(schedule.cron)
        if schedule.timezone:
            yield from _check_timezone(schedule.timezone)


def _check_cron(cron: Scalar) -> Findings:
    from cronsim import CronSim, CronSimError

    order = "write minute, hour, day of month, month and day of week"
    words = cron.text.split()
    if len(words) != 5:
        message = f"a cron expression has 5 fields, not {len(words)}"
        yield Finding(cron.span, message, order, "error")
        return
    if re.search(r"[#?]|(?<![A-Z])L(?![A-Z])|LW", cron.text.upper()):
        yield Finding(cron.span, "GitHub's cron has no L, W, # or ?", "use * , - and /", "error")
        return
    minute, hour, day, month, weekday = words
    try:
        # The month is read apart, since GitHub accepts 31 February and cronsim does not.
        schedule = CronSim(f"{minute} {hour} {day} * {weekday}", _START)
        CronSim(f"* * * {month} *", _START)
    except (CronSimError, ValueError) as error:
        yield Finding(cron.span, f"invalid cron expression: {str(error).lower()}", order, "error")
        return
    try:
        CronSim(f"* * {day} {month} *", _START)
    except CronSimError:
        message = "this date never comes, and GitHub has been seen to run such schedules anyway"
        yield Finding(cron.span, message, "correct it, or remove the schedule")
    times = islice(schedule, 1 if minute.isdigit() else 62)  # Over an hour's worth shows every gap.
    gap = min(((b - a).total_seconds() for a, b in pairwise(times)), default=_SHORTEST_SECONDS)
    if gap < _SHORTEST_SECONDS:
        message = f"this asks for runs {gap / 60:.0f} min apart, and GitHub allows 5 at the least"
        yield Finding(cron.span, message, "fix the minute, as in 0 or */5")


@cache
def _timezones() -> set[str]:
    """Empty on a machine without a time zone database."""
    from zoneinfo import available_timezones

    return available_timezones()


def _check_timezone(zone: Scalar) -> Findings:
    known = _timezones()
    if known and zone.text not in known:
        match = nearest(zone.text, known)
        hint = f'did you mean "{match}"?' if match else "write an IANA name, such as Europe/Paris"
        yield Finding(zone.span, f'there is no time zone "{zone.text}"', hint)
