"""The lock that gives a home one server. A second would poll and report everything twice."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from roost.ci.state.json_store import JsonStore
from roost.errors import RoostError
from roost.processes import ProcessId
from roost.store.lease import HEARTBEAT_SECONDS, seems_alive


class ServerLock:
    """Held from when it is made. Each holder writes the next numbered file, like a run's lease."""

    def __init__(self, folder: Path) -> None:
        owners = JsonStore(folder, ProcessId)
        newest = max(owners.names(), default="0")
        name = f"{int(newest) + 1:09}"
        holder = owners.get(newest)
        if holder and not seems_alive(holder, folder / newest):
            holder = None
        if holder or not owners.add(name, ProcessId.current()):
            where = f" (process {holder.pid} on {holder.host})" if holder else ""
            raise RoostError(f"another roost serve is serving these repositories{where}")
        self._file = folder / name
        self._released = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def release(self) -> None:
        self._released.set()
        self._file.unlink(missing_ok=True)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._file)
