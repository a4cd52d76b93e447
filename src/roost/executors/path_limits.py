"""Which folders cannot hold runs or jobs, and why. Each function gives "" for one that can."""

import os
import re
from pathlib import Path

from roost.utf8 import is_utf8

_MOST_BYTES = 3072  # Linux takes 4,096, and a job's own files lie deep below.
_SPECIAL_TO_SHELLS = re.compile(r"""[\s"'`$\\*?[]""")


def fault_for_runs(folder: Path) -> str:
    """Why ROOST_HOME or the scratch folder cannot be here."""
    if not is_utf8(str(folder)):
        return f"{os.fsencode(folder).decode(errors='backslashreplace')} is not a UTF-8 path"
    if "\n" in str(folder):
        return f"{str(folder)!r} has a line break, which git cannot follow"
    if len(os.fsencode(folder)) > _MOST_BYTES:
        return f"{str(folder)[:60]}... is too long a path, at over {_MOST_BYTES} bytes"
    return ""


def fault_for_programs(folder: Path) -> str:
    """Why a search of PATH would pass over this folder, and go on to the user's own programs."""
    if ":" in str(folder):
        return f"{folder} has a colon, so it cannot be on PATH"
    if os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
        return f"{folder} is mounted noexec, so no program in it can run"
    return ""


def caveat_for_scripts(folder: Path) -> str:
    """Why a step that works on GitHub may fail below this folder."""
    if not (found := _SPECIAL_TO_SHELLS.search(str(folder))):
        return ""
    character = "a space" if found[0] == " " else f"the character {found[0]}"
    return f"{folder} has {character}, which breaks scripts that do not quote their paths"
