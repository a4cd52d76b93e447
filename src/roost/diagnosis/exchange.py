"""The files by which `roost doctor` and a trial job's step talk, which also time the file system.

The step says that it is ready. The doctor sends its order, and the step a receipt. Each has looked
for the other's file before it was there, as a job and its coordinator do.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.diagnosis.machine import Finding
from roost.store.files import fresh, read_when_there, write_whole

_PLAIN_SECONDS = 5  # how long to wait for a file that is looked for as other programs do


class Order(Struct, frozen=True):
    """What the step must know."""

    spec: str  # the path of its job's JobSpec
    scratch_marker: str  # a file that the doctor has put in the scratch folder, if one is set
    image: str  # the runner's


class Exchange:
    """One trial job's folder, as either side sees it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.delay: float | None = None  # in seconds, one way
        self.plain_delay: float | None = None  # what other programs see on top of that
        # In a folder of its own, so that looking afresh for the others does not bring it to light.
        self._plain = folder / "plain" / "file"
        self._ordered: float | None = None
        self._received = 0.0

    def create(self) -> None:
        self._plain.parent.mkdir(parents=True)

    def step(self) -> dict[str, str]:
        """The trial job's step. It tries `module` itself, since that is its shell's function."""
        script = "if module list >/dev/null 2>&1; then : >module; fi\nroost doctor --on-node ."
        return {"run": script, "working-directory": str(self.folder)}

    def attend(self, order: Order) -> None:
        """The doctor's side. Call it often; it does not wait."""
        if self._ordered is None:
            if self._has("ready") and not self._has("receipt") and not self._plain.exists():
                write_whole(self.folder / "order", msgspec.json.encode(order))
                self._ordered = time.monotonic()
        elif self.delay is None and self._has("receipt"):
            self._received = time.monotonic()
            self.delay = (self._received - self._ordered) / 2
            self.plain_delay = 0 if self._plain.exists() else None
        elif self.is_timing and self._plain.exists():
            self.plain_delay = time.monotonic() - self._received

    @property
    def has_begun(self) -> bool:
        """Whether the doctor has heard from the step."""
        return self._ordered is not None

    @property
    def is_timing(self) -> bool:
        """Whether the doctor still waits for the file that it looks for plainly."""
        is_due = self.delay is not None and self.plain_delay is None
        return is_due and time.monotonic() - self._received < _PLAIN_SECONDS

    def describe_delay(self) -> Finding:
        found = f"Roost sees another node's new file within {self.delay or 0:.1f} s"
        if self.plain_delay is None:
            found += f"; other programs may take over {_PLAIN_SECONDS} s, since lookups are cached"
        elif self.plain_delay:
            found += f"; other programs take {self.plain_delay:.1f} s more"
        if (self.delay or 0) > _PLAIN_SECONDS:
            advice = "for prompt logs and results, set ROOST_HOME to another shared file system"
            return Finding("file system", "missing", f"{found}; {advice}")
        return Finding("file system", "ok", found)

    def answer(self) -> Order:
        """The step's side: it waits for the order."""
        self._has("order")
        write_whole(self.folder / "ready", b"")
        order = msgspec.json.decode(read_when_there(self.folder / "order"), type=Order)
        self._plain.touch()
        write_whole(self.folder / "receipt", b"")
        return order

    def has_module(self) -> bool:
        return self._has("module")

    def send(self, findings: Sequence[Finding]) -> None:
        write_whole(self.folder / "findings", msgspec.json.encode(findings))

    def findings(self) -> list[Finding]:
        return msgspec.json.decode(read_when_there(self.folder / "findings"), type=list[Finding])

    def _has(self, name: str) -> bool:
        return fresh(self.folder / name).exists()
