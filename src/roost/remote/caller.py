"""The client, as its far command sees it."""

import os
from collections.abc import Callable
from contextlib import suppress

from roost.remote.dialogue import (
    Dialogue,
    DialogueEndedError,
    LookUp,
    ReadSecretFile,
    Request,
    RunBegins,
)


class FarCaller:
    """A `store.secrets.Caller` that asks through the dialogue for what the request lacks."""

    def __init__(self, request: Request, dialogue: Dialogue, release: Callable[[], None]) -> None:
        self._dialogue, self._release, self._pid = dialogue, release, os.getpid()
        self._values = request.secrets
        self._files: dict[str, dict[str, str] | None] = dict(request.secret_files)

    def look_up(self, name: str, may_ask: bool) -> str | None:
        if name in self._values:
            return self._values[name]
        self._dialogue.say(LookUp(name, may_ask))
        return self._dialogue.hear_optional(str)

    def read_file(self, path: str) -> dict[str, str] | None:
        if path not in self._files:
            self._dialogue.say(ReadSecretFile(path))
            self._files[path] = self._dialogue.hear_optional(dict[str, str])
        return self._files[path]

    def hear_of_run(self, run_id: str) -> None:
        if os.getpid() == self._pid:  # A detached coordinator has no dialogue.
            self._release()
            with suppress(DialogueEndedError):
                self._dialogue.say(RunBegins(run_id))
