"""Concurrency groups. A group is a folder of numbered tickets, and the lowest one holds it."""

from contextlib import suppress

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.legs import Concurrency
from roost.store.files import list_folder, safe_name, write_whole
from roost.store.home import Home
from roost.store.lock import folder_lock
from roost.store.view import is_active


class Standing(Struct, frozen=True):
    behind: str = ""  # the run that holds the group; empty once the ticket's own turn has come
    displaced_by: str = ""  # the run that cancels this ticket


class GroupTicket:
    """A place in a group. Its file is empty until a run that displaces it writes its id there."""

    def __init__(
        self, home: Home, repository: str, concurrency: Concurrency, run_id: str, key: str
    ) -> None:
        """Join the group. After a crash, this finds the ticket that was taken before."""
        self.group = concurrency.group
        self._home = home
        self._folder = home.root / "groups" / safe_name(f"{repository}/{self.group}".lower())
        self._folder.mkdir(parents=True, exist_ok=True)
        owner = f"_{run_id}_{safe_name(key)}"
        with folder_lock(self._folder / ".locked-by"):
            tickets = self._live_tickets(run_id)
            if own := next((name for name in tickets if name.endswith(owner)), None):
                self._file = self._folder / own
                return
            waiting = [] if concurrency.queue_all else tickets[1:]
            for name in tickets if concurrency.cancel_in_progress else waiting:
                write_whole(self._folder / name, run_id.encode())
            number = int(tickets[-1].partition("_")[0]) + 1 if tickets else 1
            self._file = self._folder / f"{number:09}{owner}"
            self._file.touch()

    def standing(self) -> Standing:
        with suppress(FileNotFoundError):
            if displaced_by := self._file.read_text():
                return Standing(displaced_by=displaced_by)
        tickets = self._live_tickets(_run_of(self._file.name), before=self._file.name)
        return Standing(behind=_run_of(tickets[0]) if tickets else "")

    def leave(self) -> None:
        with folder_lock(self._folder / ".locked-by"):
            self._file.unlink(missing_ok=True)

    def _live_tickets(self, own_run: str, before: str = "~") -> list[str]:
        live = []
        for name in (name for name in list_folder(self._folder) if name < before):
            with suppress(RoostError):
                if _run_of(name) == own_run or is_active(self._home.run(_run_of(name))):
                    live.append(name)
                    continue
            (self._folder / name).unlink(missing_ok=True)
        return live


def _run_of(ticket: str) -> str:
    return ticket.split("_")[1]
