"""Tells an attempt's reader which of their files have changed since they submitted it."""

import os
from pathlib import Path

from roost.ansi import printable
from roost.sources.code_stamps import changed_files
from roost.sources.frozen_view import COPIES
from roost.training.supervisor import console

_MOST_NAMED = 5


def report_changes(code: Path) -> None:
    """`code` is the run's note of its code. A workflow's run has none."""
    changed = changed_files(code)
    copied = (name for name, path in changed.items() if os.path.exists(f"{code}/{COPIES}{path}"))
    frozen = [name for name in copied if not name.endswith(".sh")]  # A shell reads the user's.
    if frozen:
        console.say(f"roost train: frozen, so Python does not see the edits to {_some(frozen)}")
    if live := [name for name in changed if name not in frozen]:
        hint = "" if (code / COPIES).exists() else "; --freeze would run it as it was"
        fact = f"The code has changed since submission: {_some(live)}"
        console.command("warning", f"{fact}. This attempt runs it as it is now{hint}")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return printable(", ".join(names[:_MOST_NAMED])) + more
