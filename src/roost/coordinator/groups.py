"""A run's places in concurrency groups, and what has become of them."""

import time
from collections import OrderedDict
from collections.abc import Iterator

from msgspec import Struct, field

from roost.admission.groups import Group, run_of
from roost.coordinator.absent_runs import AbsentRuns, displacement, keys_above
from roost.planning.legs import Concurrency
from roost.store.home import Home
from roost.store.journal import CancelAsked, GroupEntered, JobWaiting
from roost.store.record import RunRecord

# Between two looks at all of a run's groups, so that many groups take no larger share of a core.
_SECONDS_FOR_EACH_GROUP = 0.004


class _Places(Struct):
    """The run's places in one group, by the key of the job or workflow."""

    group: Group
    joining: dict[str, Concurrency] = {}
    tickets: dict[str, str] = {}
    in_line: OrderedDict[str, str] = field(default_factory=OrderedDict)  # not displaced
    held: str = ""  # the key whose ticket is the group's lowest
    behind: str = ""  # the run that the waiting keys were last told of

    def is_held_by(self, key: str) -> bool:
        return self.held == key and self.group.has(self.tickets[key])


class RunGroups:
    """Joins and leaves groups for one run.

    A key that has entered a group loses it if others pass this run while it has no coordinator at
    work. It then waits again, and until its turn nothing under it starts or has a ticket: the new
    holder may need those groups too.
    """

    def __init__(self, home: Home, record: RunRecord, absent: AbsentRuns) -> None:
        self._home, self._run_id, self._absent = home, record.id, absent
        self._repository = record.event.repository
        if not record.options.trusted:  # A fork must not cancel others' runs.
            self._repository += f":{record.event.ref}"
        self._is_overtaken = record.options.overtaken
        self._by_name: dict[str, _Places] = {}
        self._by_key: dict[str, _Places] = {}
        self._changed: dict[str, None] = {}  # the groups joined or left since `follow`, in order
        self._next_look = 0.0
        self._lost: set[str] = set()
        self.entered: set[str] = set()

    def join(self, key: str, concurrency: Concurrency, displaces: bool = True) -> None:
        """Ask for a place, which the next `follow` takes."""
        name = concurrency.group
        if name.lower() not in self._by_name:
            self._by_name[name.lower()] = _Places(Group(self._home, self._repository, name))
        places = self._by_key[key] = self._by_name[name.lower()]
        displaces = displaces and not self._is_overtaken
        places.joining[key] = concurrency if displaces else _last_in_line(name)
        self._changed[name.lower()] = None

    def leave(self, key: str) -> None:
        self.entered.discard(key)
        self._lost.discard(key)
        if not (places := self._by_key.pop(key, None)):
            return
        places.joining.pop(key, None)
        places.in_line.pop(key, None)
        if ticket := places.tickets.pop(key, None):
            places.group.remove(ticket)
            if key == places.held and not places.tickets:
                self._absent.call_next(places.group, self._run_id)
        self._changed[places.group.name.lower()] = None
        if not (places.tickets or places.joining):
            del self._by_name[places.group.name.lower()]

    @property
    def any_waits(self) -> bool:
        return bool(self._lost) or not self.entered.issuperset(self._by_key)

    def is_barred(self, key: str) -> bool:
        """Whether a job must not start. This looks afresh: the process may just have resumed."""
        return any(
            not places.is_held_by(entrant)
            for entrant in (key, *keys_above(key))
            if entrant in self.entered and (places := self._by_key.get(entrant))
        )

    def follow(self) -> list[CancelAsked | GroupEntered | JobWaiting]:
        """What is new in the groups just joined or left, and from time to time in all."""
        names = [name for name in self._changed if name in self._by_name]
        self._changed.clear()
        if time.monotonic() >= self._next_look:
            names = list(self._by_name)
            self._next_look = time.monotonic() + _SECONDS_FOR_EACH_GROUP * len(names)
        return [news for name in names for news in self._follow(self._by_name[name])]

    def _follow(self, places: _Places) -> Iterator[CancelAsked | GroupEntered | JobWaiting]:
        group = places.group
        joined = self._take_tickets(places)
        tickets = group.tickets()
        yield from self._displaced(places)
        self._rejoin_if_passed(places, tickets)
        keys = {ticket: key for key, ticket in places.tickets.items()}
        first = next((t for t in tickets if t in keys or not self._clear_away(group, t)), "")
        places.held, behind = keys.get(first, ""), run_of(first) if first else ""
        self._lost |= self.entered.intersection([*places.tickets, *places.joining])
        self._lost.discard(places.held)
        if places.held in places.in_line and places.held not in self.entered:
            self.entered.add(places.held)
            yield JobWaiting(places.held, "")
            yield GroupEntered(places.held)
        reason = f'waiting for the concurrency group "{group.name}", which run {behind} holds'
        for key in joined if behind == places.behind else places.in_line:
            if behind and key != places.held and key in places.in_line:
                yield JobWaiting(key, reason, cause="group")
        places.behind = behind

    def _take_tickets(self, places: _Places) -> dict[str, str]:
        group = places.group
        entrants = {k: c for k, c in places.joining.items() if not self._is_under_lost(k)}
        if not entrants:
            return {}
        if not any(concurrency.cancel_in_progress for concurrency in entrants.values()):
            for ticket in group.tickets():  # Who is displaced depends on who really holds it.
                if run_of(ticket) == self._run_id or not self._absent.clear_away(group, ticket):
                    break
        joined = group.join(self._run_id, entrants)
        places.tickets |= joined
        places.in_line |= joined
        for key in joined:
            del places.joining[key]
        return joined

    def _displaced(self, places: _Places) -> list[CancelAsked]:
        """A newcomer displaces all before it, or all but the holder, so two that stand end this."""
        cancels, standing = [], 0
        for key, ticket in places.in_line.items():
            if run_id := places.group.displacer(ticket):
                cancels.append(CancelAsked(key, displacement(places.group, run_id)))
            elif (standing := standing + 1) == 2:
                break
        for cancel in cancels:
            del places.in_line[cancel.key]
        return cancels

    def _rejoin_if_passed(self, places: _Places, tickets: list[str]) -> None:
        present = set(tickets)
        for key, ticket in list(places.tickets.items()):
            if ticket not in present or self._is_under_lost(key):
                places.group.remove(places.tickets.pop(key))
                places.in_line.pop(key, None)
                places.joining[key] = _last_in_line(places.group.name)

    def _is_under_lost(self, key: str) -> bool:
        return bool(self._lost) and not self._lost.isdisjoint(keys_above(key))

    def _clear_away(self, group: Group, ticket: str) -> bool:
        if run_of(ticket) != self._run_id:
            return self._absent.clear_away(group, ticket)
        group.remove(ticket)  # An earlier coordinator died before it could.
        return True


def _last_in_line(group: str) -> Concurrency:
    """A way to join that cancels nobody, for a run that is older than those it finds there."""
    return Concurrency(group, cancel_in_progress=False, queue_all=True)
