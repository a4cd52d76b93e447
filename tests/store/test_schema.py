"""Holds every stored tag, field, type and default to the list in `schema.txt`.

The list knows nothing of classes' names, so those are free to change. To add a field, give it a
default and run `python -m tests.store.test_schema > tests/store/schema.txt`. A line that leaves the
list is a break, and needs a migration.
"""

from pathlib import Path

import msgspec
from msgspec import inspect

from roost.accounting import charges
from roost.admission import line
from roost.ci.events import comments, labels, polling, reconcile, schedules
from roost.ci.launch import approvals, ordering, reruns
from roost.ci.report import kept_comments, reporter
from roost.ci.state import commands, inbox, outbox, write_budget
from roost.processes import ProcessId
from roost.runs import claims
from roost.server.access import sessions, tokens
from roost.store import artifacts, avoided, events, job_slots, journal, metrics, record, secrets
from roost.store.testing import results as test_results
from roost.training.supervisor import results
from roost.worker import failed_step, spec
from roost.worker.containers import state
from roost.worker.services import cache_store

STORED = {
    "run.json": record.RunRecord,
    "journal.jsonl": journal.JournalEntry,
    "reviews": journal.Reviewed,
    "usage.jsonl": charges.RunCharges,
    "tests.json": test_results.Results,
    "tests.json.gz": test_results.Times,
    "events.jsonl": events.JobEvent,
    "metrics": metrics.JobMetrics,
    "throughput": results.Throughput,
    "lease": ProcessId,
    "attempt.json": spec.JobSpec,
    "failed-step.json": failed_step.FailedStep,
    "about.json": artifacts.About,
    "members.jsonl": artifacts.Member,
    "slot/holder": job_slots.Holder,
    "avoided": avoided.Avoided,
    "secrets/run": secrets.RunSecrets,
    "secrets/job": spec.JobSecrets,
    "cache/entry.json": cache_store.Description,
    "containers/note": state.Note,
    "gpu-ticket": line.Claimant,
    "access/sessions": sessions.Session,
    "access/tokens": tokens.NamedToken,
    "serve/approvals": approvals.Approval,
    "serve/claims": claims.Claim,
    "serve/commands/answers": outbox.Answer,
    "serve/commands/waiting": commands.Command,
    "serve/commented": comments._LastLook,
    "serve/writes": write_budget._Spent,
    "serve/comments": kept_comments._Comment,
    "serve/events/done": inbox.Outcome,
    "serve/events/waiting": inbox.Delivery,
    "serve/heads": ordering._NewestHead,
    "serve/pushes": ordering._Branch,
    "serve/labels": labels._Labels,
    "serve/polling": polling._PollState,
    "serve/reports": outbox.Report,
    "serve/reruns": reruns._LastSeen,
    "serve/schedules": schedules._LastCheck,
    "serve/statuses": reporter._Commit,
    "serve/webhooks": reconcile._Mark,
}


class Schema:
    """A line for each field. A struct is named for its tag, or else for the first place it is in."""

    def __init__(self):
        self.lines, self.structs, self._places = [], [], {}
        for file, kind in STORED.items():
            self.lines.append(f"{file}: {self._describe(inspect.type_info(kind), file)}")

    def _describe(self, info, place):
        match info:
            case inspect.StructType():
                return self._struct(info, f"<{info.tag}>" if info.tag else place)
            case inspect.UnionType():
                return " | ".join(sorted(self._describe(each, place) for each in info.types))
            case inspect.CollectionType():
                return f"[{self._describe(info.item_type, place)}]"
            case inspect.TupleType():
                return f"({', '.join(self._describe(each, place) for each in info.item_types)})"
            case inspect.DictType():
                key, value = (self._describe(t, place) for t in (info.key_type, info.value_type))
                return f"{{{key}: {value}}}"
            case inspect.LiteralType():
                return " | ".join(map(repr, sorted(info.values)))
        limits = [f"{k}={v}" for k, v in msgspec.structs.asdict(info).items() if v is not None]
        return " ".join([type(info).__name__.removesuffix("Type").lower(), *limits])

    def _struct(self, info, place):
        if info.cls not in self._places:
            self._places[info.cls] = place
            self.structs.append(info)
            if info.tag and not info.array_like:
                self.lines.append(f"{place}.{info.tag_field}: {info.tag!r}")
            for position, field in enumerate(info.fields):
                name = f"{place}.{position if info.array_like else field.encode_name}"
                meaning = f"{field.name} " if info.array_like else ""
                kind = self._describe(field.type, name)
                self.lines.append(f"{name}: {meaning}{kind}{_default(field)}")
        return self._places[info.cls]


def _default(field):
    if field.default is not msgspec.NODEFAULT:
        return f" = {msgspec.json.encode(field.default).decode()}"
    return "" if field.required else " (optional)"


def test_no_stored_tag_or_field_changes():
    pinned = Path(__file__).with_name("schema.txt").read_text().splitlines()
    assert sorted(Schema().lines) == pinned


def test_nothing_stored_refuses_an_unknown_key():
    assert [info.cls for info in Schema().structs if info.forbid_unknown_fields] == []


if __name__ == "__main__":
    print(*sorted(Schema().lines), sep="\n")
