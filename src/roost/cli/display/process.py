"""Shows a run from a child of its coordinator, which thus never waits for a reader.

The child reads the run's files at the reader's pace, so all that a slow one has yet to see is on
disk, not in memory.
"""

import gc
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn, Protocol

from roost import process_table
from roost.backends.forking import close_other_fds
from roost.cli import streams
from roost.errors import explain
from roost.pacing import pause_after
from roost.store.view import JobView, RunView, Status

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LOOK_SECONDS = 0.25
_SHORTEST_RUN_SECONDS = 0.04


class Display(Protocol):
    """A way to show a run while it goes."""

    def update(self, jobs: list[JobView]) -> None:
        """Show what is new. `jobs` are those that may have changed."""

    def close(self) -> None:
        """Leave the stream ready for other output."""


class DisplayProcess:
    """The coordinator's handle on the child, which the shortest runs do without."""

    def __init__(self, run: RunView, open_display: Callable[[], Display]) -> None:
        self.has_started = False
        self._run, self._open_display = run, open_display
        self._due = time.monotonic() + _SHORTEST_RUN_SECONDS
        self._pid = 0

    def _start(self) -> None:
        process_table.load_prctl()
        run_ended, self._end_run = os.pipe()
        self._exited, exiting = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            close_other_fds([run_ended, exiting])
            _show_and_exit(self._run, self._open_display, run_ended)
        self.has_started = True
        os.close(run_ended)
        os.close(exiting)
        streams.forget_backlog()

    def attend(self) -> None:
        """Start the child when it is due, and resume it if it is stopped.

        Ctrl-Z stops both processes, but whoever cancels the run wakes the coordinator alone.
        """
        if not self.has_started and time.monotonic() > self._due:
            self._start()
        if self._pid:
            changed, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
            if changed and os.WIFSTOPPED(status):
                os.kill(self._pid, signal.SIGCONT)
            elif changed:
                self._pid = 0

    def finish(self, is_urgent: Callable[[], bool]) -> bool:
        """Wait until all is shown. False if that was cut short, because `is_urgent` came true."""
        if not self.has_started:
            self._start()
        os.close(self._end_run)
        exited = select.poll()
        exited.register(self._exited, select.POLLIN)
        while not (is_done := bool(exited.poll(1000 * _LOOK_SECONDS))) and not is_urgent():
            self.attend()
        os.close(self._exited)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        return is_done


def _show_and_exit(run: RunView, open_display: Callable[[], Display], run_ended: int) -> NoReturn:
    try:
        gc.freeze()  # A collection would copy every page that the parent shares.
        process_table.signal_when_parent_dies(signal.SIGKILL)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        with streams.waiting_for_readers(), closing(open_display()) as display:
            _show(run, display, run_ended)
    except OSError as error:
        print(f"roost: cannot show the run: {explain(error)}", file=sys.stderr)
    except Exception:
        import traceback

        print(f"a bug in Roost:\n{traceback.format_exc()}", file=sys.stderr)
    finally:
        streams.finish()
        os._exit(0)


def _show(run: RunView, display: Display, run_ended: int) -> None:
    ended = select.poll()
    ended.register(run_ended, select.POLLIN)
    shown: list[tuple[str, Status]] = []
    changed, is_over = time.monotonic(), False
    while not is_over:
        is_over = bool(ended.poll(1000 * pause_after(time.monotonic() - changed)))
        display.update(jobs := run.refresh(wait=not is_over))
        if (standing := [(job.key, job.status) for job in jobs]) != shown:
            shown, changed = standing, time.monotonic()
