"""The record of what pruning deleted, and the news of it that nobody has been told yet."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roost.store.files import write_whole

_MOST_LINES = 10_000
_MOST_NEWS = 20


class PruneLog:
    """Two text files in ROOST_HOME. Neither is worth failing for, least of all on a full disk."""

    def __init__(self, root: Path) -> None:
        self.file = root / "prune.log"
        self._news = root / "prune.news"

    def add(self, text: str) -> None:
        with suppress(OSError), open(self.file, "ab") as file:
            file.write(_encoded([f"{time.strftime('%Y-%m-%d %H:%M')} {text}"]))

    def trim(self) -> None:
        if len(lines := _lines(self.file)) > _MOST_LINES:
            with suppress(OSError):
                write_whole(self.file, _encoded(lines[-_MOST_LINES:]))

    def latest(self, count: int) -> list[str]:
        return _lines(self.file)[-count:]

    def about_run(self, run_id: str) -> str | None:
        return next((line for line in _lines(self.file) if f" deleted run {run_id} " in line), None)

    def leave_news(self, lines: Sequence[str]) -> None:
        news = dict.fromkeys([*_lines(self._news), *lines])
        with suppress(OSError):
            write_whole(self._news, _encoded(list(news)[-_MOST_NEWS:]))

    def take_news(self) -> list[str]:
        if lines := _lines(self._news):
            with suppress(OSError):
                self._news.unlink()
        return lines


def _encoded(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="replace").splitlines()
    return []
