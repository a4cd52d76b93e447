"""Claims make sure that an event gets one run, however often a run is asked for.

The process that makes a run outlives a server that is killed, and the next server asks for the same
event's run again. So that process first writes the event's next numbered file, with the run's id. A
claim is final if its run exists, and void if its process has died without making the run.
"""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.processes import ProcessId
from roost.store.files import safe_name, write_once
from roost.store.home import Home
from roost.store.lease import seems_alive


class Claim(Struct, frozen=True):
    process: ProcessId
    run_id: str


def claim(home: Home, event: Path, run_id: str) -> str:
    """The id of the event's run: an existing one, or `run_id`, which the caller must then make.

    `event` is the path that the event's claims start with.
    """
    event.parent.mkdir(parents=True, exist_ok=True)
    own = msgspec.json.encode(Claim(ProcessId.current(), run_id))
    for number in count(1):
        file = event.with_name(safe_name(f"{event.name}.{number}"))
        if write_once(file, own, durable=True):
            break
        if earlier := _run_made_under(home, file):
            return earlier
    return run_id


def _run_made_under(home: Home, file: Path) -> str | None:
    """Wait until another process's claim is final or void."""
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        earlier, is_alive = msgspec.json.decode(file.read_bytes(), type=Claim), True
        while is_alive:
            # Asked first: it may make the run, and then exit.
            is_alive = seems_alive(earlier.process, file)
            if home.run(earlier.run_id).path.exists():
                return earlier.run_id
            time.sleep(0.05)
    return None
