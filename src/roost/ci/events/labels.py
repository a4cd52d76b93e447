"""Makes an event for each label added or removed, where Gitea says only that labels changed."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository
from roost.expressions.values import Object, lookup, to_string


class _Labels(Struct, frozen=True):
    names: tuple[str, ...] = ()


def label_changes(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, Object]]:
    """Each activity type, with its own part of the payload."""
    for action, one, other in (("labeled", new, old), ("unlabeled", old, new)):
        for name in (name for name in one if name not in other):
            yield action, {"label": {"name": name}}


def names_no_label(delivery: Delivery) -> bool:
    is_about_labels = delivery.read("action") in ("labeled", "unlabeled")
    has_labels = delivery.event in ("issues", "pull_request", "pull_request_target")
    return has_labels and is_about_labels and "label" not in delivery.payload


def store_an_event_for_each_label(repo: ServedRepository, delivery: Delivery) -> None:
    if delivery.event == "pull_request_target":  # Each new event gets a twin of its own.
        return
    kind = "issue" if delivery.event == "issues" else "pull_request"
    labels, number = lookup(delivery.payload, kind, "labels"), delivery.read(kind, "number")
    listed = labels if isinstance(labels, list) and delivery.read("action") == "labeled" else ()
    now = tuple(to_string(lookup(label, "name")) for label in listed)
    known = JsonStore(repo.folder / "labels", _Labels)
    for action, extra in label_changes((known.get(number) or _Labels()).names, now):
        payload = delivery.payload | extra | {"action": action}
        repo.receive(replace(delivery, key=event_key(delivery.key, extra), payload=payload))
    known.put(number, _Labels(now))
