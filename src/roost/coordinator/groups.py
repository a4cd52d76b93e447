"""A run's places in concurrency groups, and what has become of them."""

from collections import OrderedDict
from collections.abc import Iterator

from msgspec import Struct, field

from roost.admission.groups import Group, run_of
from roost.coordinator.absent_runs import AbsentRuns, displacement
from roost.planning.legs import Concurrency
from roost.store.home import Home
from roost.store.journal import CancelAsked, GroupEntered, JobWaiting
from roost.store.record import RunRecord


class _Places(Struct):
    """The run's places in one group, by the key of the job or workflow."""

    group: Group
    joining: dict[str, Concurrency] = {}
    tickets: dict[str, str] = {}
    in_line: OrderedDict[str, str] = field(default_factory=OrderedDict)  # not displaced
    held: str = ""  # the key whose ticket is the group's lowest
    behind: str = ""  # the run that the waiting keys were last told of


class RunGroups:
    """Joins and leaves groups for one run. Each `follow` lists a group's folder once."""

    def __init__(self, home: Home, record: RunRecord, absent: AbsentRuns) -> None:
        self._home, self._run_id, self._absent = home, record.id, absent
        self._repository = record.event.repository
        if not record.options.trusted:  # A fork must not cancel others' runs.
            self._repository += f":{record.event.ref}"
        self._is_overtaken = record.options.overtaken
        self._by_name: dict[str, _Places] = {}
        self._by_key: dict[str, _Places] = {}
        self.entered: set[str] = set()

    def join(self, key: str, concurrency: Concurrency, displaces: bool = True) -> None:
        """Ask for a place, which the next `follow` takes."""
        name = concurrency.group
        if name.lower() not in self._by_name:
            self._by_name[name.lower()] = _Places(Group(self._home, self._repository, name))
        places = self._by_key[key] = self._by_name[name.lower()]
        displaces = displaces and not self._is_overtaken
        places.joining[key] = concurrency if displaces else _last_in_line(name)

    def leave(self, key: str) -> None:
        self.entered.discard(key)
        if not (places := self._by_key.pop(key, None)):
            return
        places.joining.pop(key, None)
        places.in_line.pop(key, None)
        if ticket := places.tickets.pop(key, None):
            places.group.remove(ticket)
        if not (places.tickets or places.joining):
            del self._by_name[places.group.name.lower()]

    def barred(self) -> list[str]:
        """The keys that entered a group, and lost it while this run had no coordinator at work."""
        return [key for key in self.entered if (p := self._by_key.get(key)) and p.held != key]

    def follow(self) -> list[CancelAsked | GroupEntered | JobWaiting]:
        return [news for places in self._by_name.values() for news in self._follow(places)]

    def _follow(self, places: _Places) -> Iterator[CancelAsked | GroupEntered | JobWaiting]:
        group = places.group
        joined = group.join(self._run_id, places.joining) if places.joining else {}
        places.tickets |= joined
        places.in_line |= joined
        places.joining.clear()
        tickets = group.tickets()
        yield from self._displaced(places)
        self._rejoin_if_removed(places, tickets)
        keys = {ticket: key for key, ticket in places.tickets.items()}
        first = next((t for t in tickets if t in keys or not self._clear_away(group, t)), "")
        places.held, behind = keys.get(first, ""), run_of(first) if first else ""
        if places.held in places.in_line and places.held not in self.entered:
            self.entered.add(places.held)
            yield JobWaiting(places.held, "")
            yield GroupEntered(places.held)
        reason = f'waiting for the concurrency group "{group.name}", which run {behind} holds'
        for key in joined if behind == places.behind else places.in_line:
            if behind and key != places.held and key in places.in_line:
                yield JobWaiting(key, reason)
        places.behind = behind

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

    def _rejoin_if_removed(self, places: _Places, tickets: list[str]) -> None:
        present = set(tickets)
        for key in [key for key, ticket in places.tickets.items() if ticket not in present]:
            del places.tickets[key]
            places.in_line.pop(key, None)
            places.joining[key] = _last_in_line(places.group.name)

    def _clear_away(self, group: Group, ticket: str) -> bool:
        if run_of(ticket) != self._run_id:
            return self._absent.clear_away(group, ticket)
        group.remove(ticket)  # An earlier coordinator died before it could.
        return True


def _last_in_line(group: str) -> Concurrency:
    """A way to join that cancels nobody, for a run that is older than those it finds there."""
    return Concurrency(group, cancel_in_progress=False, queue_all=True)
