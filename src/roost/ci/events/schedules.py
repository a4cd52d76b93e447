"""`schedule` events, from the default branch's workflows."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Struct

from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository
from roost.expressions.values import Object
from roost.workflow.model import Schedule


class _LastCheck(Struct, frozen=True):
    until: float


def last_due(schedule: Schedule, after: float, until: float) -> float | None:
    """The last time in this span at which the schedule was due, if any."""
    due = None
    # A schedule that cannot be read never fires. `roost check` says why.
    with suppress(CronSimError, LookupError, ValueError, OSError):
        zone: tzinfo = ZoneInfo(schedule.timezone.text) if schedule.timezone else UTC
        for moment in CronSim(schedule.cron.text, datetime.fromtimestamp(after, zone)):
            if moment.timestamp() > until:
                break
            due = moment.timestamp()
    return due


def store_due_events(repo: ServedRepository, now: float) -> None:
    """Store an event for each schedule that is due. It needs no forge, so outages lose none."""
    checks = JsonStore(repo.folder, _LastCheck)
    checked = checks.get("scheduled")
    if checked and now // 60 <= checked.until // 60:
        return
    if checked:
        for file in repo.mirror.default_workflows():
            trigger = file.workflow.triggers.get("schedule") if file.workflow else None
            for schedule in trigger.schedules if trigger else ():
                if due := last_due(schedule, checked.until, now):
                    key = event_key("schedule", file.path, schedule.cron.text, due)
                    payload: Object = {"schedule": schedule.cron.text}
                    repo.receive(Delivery(key, "schedule", payload, file.path))
    checks.put("scheduled", _LastCheck(now))
