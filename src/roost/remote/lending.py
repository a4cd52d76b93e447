"""The secrets that a far command gets from the client's machine.

A stored run names its secrets and their files, and the far side asks for them again. It must not
be able to read just any variable or file here. So the client notes which names and paths the user
has given to each host, never their values, and answers only for those.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from roost.store.files import list_folder, safe_name, write_whole
from roost.store.home import Home
from roost.store.secrets import obtain_secrets, read_secret_file


class Lender:
    """Reads secrets for one host."""

    def __init__(self, home: Home, host: str) -> None:
        self.values: dict[str, str] = {}
        self.files: dict[str, dict[str, str]] = {}
        self._notes = home.root / "lent"
        self._own = self._notes / safe_name(host)

    def lend(self, given: Sequence[str], files: Sequence[str]) -> None:
        """Read the secrets that a command's options name, and note that the host may have them."""
        for path in (str(Path(file).absolute()) for file in files):
            self.files[path] = read_secret_file(Path(path))
            self._note("files", path)
        for text in given:
            name = text.partition("=")[0]
            self.values[name] = obtain_secrets([text], [])[name.upper()]
            self._note("names", name)

    def look_up(self, name: str, may_ask: bool) -> str | None:
        if self._is_noted("names", name) and (may_ask or name in os.environ):
            self.lend([name], [])
        return self.values.get(name)

    def read_file(self, path: str) -> dict[str, str] | None:
        if self._is_noted("files", path) and os.path.exists(path):
            self.lend([], [path])
        return self.files.get(path)

    def files_ever_lent(self) -> list[Path]:
        """The secret files that any host was given, which no later command may send as source."""
        folders = [self._notes / host / "files" for host in list_folder(self._notes)]
        notes = (folder / name for folder in folders for name in list_folder(folder))
        return [Path(os.fsdecode(note.read_bytes())) for note in notes]

    def _is_noted(self, kind: str, text: str) -> bool:
        return (self._own / kind / safe_name(text)).exists()

    def _note(self, kind: str, text: str) -> None:
        if not self._is_noted(kind, text):
            (self._own / kind).mkdir(parents=True, exist_ok=True)
            write_whole(self._own / kind / safe_name(text), os.fsencode(text))
