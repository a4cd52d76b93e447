"""Renders jobs' Markdown in a child process that has little time and memory, and caches it."""

import hashlib
import subprocess
import sys
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from roost.utf8 import UTF8_MODE

_CACHED_CHARACTERS = 50_000_000
_OVERHEAD = 200  # of an entry, so that empty ones count too


class Source(NamedTuple):
    """The arguments of `markdown.to_html`."""

    markdown: str
    prefix: str
    step: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:32]


class Renderer:
    """Keeps the HTML that was last asked for. Threads may share one."""

    def __init__(self) -> None:
        self._cache: OrderedDict[str, Markup | None] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def render(self, sources: Sequence[Source]) -> dict[str, Markup | None]:
        """The HTML by digest, or None for a text that is too costly.

        One call takes a few seconds at most. Texts that it did not reach are left for the next.
        """
        wanted = {source.digest: source for source in sources}
        with self._lock:
            found = {digest: self._cache[digest] for digest in wanted if digest in self._cache}
        if new := {digest: source for digest, source in wanted.items() if digest not in found}:
            found.update(zip(new, _render_in_child(list(new.values())), strict=False))
        with self._lock:
            self._remember(found)
        return found

    def _remember(self, found: dict[str, Markup | None]) -> None:
        for digest, html in found.items():
            if digest not in self._cache:
                self._cache[digest] = html
                self._size += _OVERHEAD + len(html or "")
            self._cache.move_to_end(digest)
        while self._size > _CACHED_CHARACTERS and len(self._cache) > len(found):
            self._size -= _OVERHEAD + len(self._cache.popitem(last=False)[1] or "")


def _render_in_child(sources: list[Source]) -> list[Markup | None]:
    done = subprocess.run(
        [sys.executable, *UTF8_MODE, "-P", "-m", "roost.server.markdown"],
        input=msgspec.json.encode(sources),
        capture_output=True,
        start_new_session=True,
    )
    results = [msgspec.json.decode(line) for line in done.stdout.split(b"\n")[:-1]]
    if done.returncode:  # It died of the next text.
        results.append(None)
    return [None if html is None else Markup(html) for html in results]
