"""Replaces secrets, and the forms that programs commonly put them in, with `***`."""

import json
import re
from binascii import b2a_base64
from collections.abc import Iterable, Iterator

from roost.expressions.values import Value

_SHORTEST_FRAGMENT = 8  # Shorter pieces of an encoding would turn up in innocent text.
_BASE64_LINE = 76
_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"})
_NOT_URL_SAFE = re.compile(rb"[^A-Za-z0-9_.~-]")


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, out of JSON
        return text.encode(errors="replace")


class Masker:
    """Knows a job's secrets, and hides them in whatever is to be stored."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: frozenset[bytes] = frozenset()  # replaced whole, since threads read it
        self.longest = 0
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        pieces = {secret, *map(str.strip, re.split(r"[\r\n]", secret))}
        forms = {form for piece in pieces if piece.strip() for form in _forms(piece) if form}
        self.longest = max([self.longest, *map(len, forms)])
        self._forms |= forms

    def ranges(self, data: bytes) -> list[tuple[int, int]]:
        """Where secrets are, in order. Those that overlap or touch are joined."""
        found = []
        for form in self._forms:
            start = data.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = data.find(form, start + 1)
        joined: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if joined and start <= joined[-1][1]:
                start, end = joined[-1][0], max(end, joined.pop()[1])
            joined.append((start, end))
        return joined

    def mask(self, data: bytes) -> bytes:
        kept, done = [], 0
        for start, end in self.ranges(data):
            kept.append(data[done:start])
            done = end
        return b"***".join([*kept, data[done:]]) if kept else data

    def mask_text(self, text: str) -> str:
        return self.mask(encode(text)).decode(errors="replace")

    def mask_value(self, value: Value) -> Value:
        if isinstance(value, list):
            return [self.mask_value(item) for item in value]
        if isinstance(value, dict):
            return {self.mask_text(key): self.mask_value(item) for key, item in value.items()}
        return self.mask_text(value) if isinstance(value, str) else value

    def disguise(self, name: str) -> str:
        """Turns each secret into its digest, in a name that is stored and later looked up."""
        if not self.finds(name):
            return name.encode(errors="replace").decode()
        longest_first = b"|".join(map(re.escape, sorted(self._forms, key=len, reverse=True)))
        data = re.sub(longest_first, lambda match: _stand_in(match[0]), encode(name))
        return data.decode(errors="replace")

    def reveal(self, name: str) -> str:
        """Undoes `disguise`, for the secrets that this job knows."""
        data = encode(name)
        for form in self._forms if b"(secret-" in data else ():
            data = data.replace(_stand_in(form), form)
        return data.decode(errors="replace")

    def finds(self, text: str) -> bool:
        return bool(self.ranges(encode(text)))


def _stand_in(form: bytes) -> bytes:
    from hashlib import sha256

    return f"(secret-{sha256(form).hexdigest()[:8]})".encode()


def _forms(secret: str) -> Iterator[bytes]:
    plain = encode(secret)
    yield plain
    yield from _base64_forms(plain)
    in_url = _NOT_URL_SAFE.sub(lambda match: b"%%%02X" % match[0][0], plain)
    yield from (in_url, in_url.replace(b"%20", b"+"), in_url.replace(b"%2F", b"/"))
    for text in (
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        secret.translate(_XML),
        secret.replace('"', '\\"'),
        secret.replace("'", "''"),
        secret.replace("'", "'\\''"),  # as `set -x` prints it
        secret[1:-1] if len(secret) > _SHORTEST_FRAGMENT and secret[0] == secret[-1] == '"' else "",
    ):
        yield encode(text)


def _base64_forms(plain: bytes) -> Iterator[bytes]:
    yield b2a_base64(plain, newline=False)
    fragments = []
    for skipped in range(3):  # What comes before a secret shifts it against the groups of three.
        rest = plain[skipped:]
        whole = b2a_base64(rest, newline=False)
        # What comes after it changes only the last group.
        stable = whole[: len(rest) * 8 // 6]
        fragments += [whole, stable, stable.translate(bytes.maketrans(b"+/", b"-_"))]
        if not skipped:
            fragments += [stable[i : i + _BASE64_LINE] for i in range(0, len(stable), _BASE64_LINE)]
    yield from (fragment for fragment in fragments if len(fragment) >= _SHORTEST_FRAGMENT)
