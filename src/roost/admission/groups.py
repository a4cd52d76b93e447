"""Concurrency groups. A group is a folder of numbered tickets, and the lowest one holds it.

A ticket is named NUMBER_RUN_KEY. It is empty until a run that displaces it writes its id there.
"""

from collections.abc import Mapping
from contextlib import suppress

from roost.planning.legs import Concurrency
from roost.store.files import fresh, list_folder, safe_name
from roost.store.home import Home
from roost.store.lock import folder_lock


def run_of(ticket: str) -> str:
    return ticket.split("_")[1]


def is_for(ticket: str, key: str) -> bool:
    """Whether the ticket is that of the job or workflow with this key."""
    return ticket.split("_", 2)[2] == safe_name(key)


class Group:
    """The tickets of one concurrency group."""

    def __init__(self, home: Home, repository: str, name: str) -> None:
        self.name = name
        self._folder = home.root / "groups" / safe_name(f"{repository}/{name}".lower())

    def tickets(self) -> list[str]:
        """All its tickets, in order of arrival."""
        return list_folder(self._folder)

    def join(self, run_id: str, entrants: Mapping[str, Concurrency]) -> dict[str, str]:
        """Take a ticket for each key in turn, or find the one that was taken before a crash."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with folder_lock(self._folder / ".locked-by"):
            tickets = self.tickets()
            earlier = {ticket.partition("_")[2]: ticket for ticket in tickets}
            number = int(tickets[-1].partition("_")[0]) if tickets else 0
            holder, waiting, taken = tickets[:1], tickets[1:], {}
            for key, concurrency in entrants.items():
                owner = f"{run_id}_{safe_name(key)}"
                if owner in earlier:
                    taken[key] = earlier[owner]
                    continue
                if concurrency.cancel_in_progress:
                    self._displace(holder, run_id)
                if concurrency.cancel_in_progress or not concurrency.queue_all:
                    self._displace(waiting, run_id)
                    waiting.clear()
                number += 1
                taken[key] = f"{number:09}_{owner}"
                (self._folder / taken[key]).touch()
                (waiting if holder else holder).append(taken[key])
        return taken

    def has(self, ticket: str) -> bool:
        return fresh(self._folder / ticket).exists()

    def displacer(self, ticket: str) -> str:
        """The run that has taken the ticket's place. Empty if none has."""
        try:
            return fresh(self._folder / ticket).read_text()
        except FileNotFoundError:
            return ""

    def remove(self, ticket: str) -> None:
        (self._folder / ticket).unlink(missing_ok=True)

    def _displace(self, tickets: list[str], run_id: str) -> None:
        for ticket in tickets:
            # Not created: its owner takes no lock to leave.
            with suppress(FileNotFoundError), open(self._folder / ticket, "r+b") as file:
                if not file.read():
                    file.write(run_id.encode())
