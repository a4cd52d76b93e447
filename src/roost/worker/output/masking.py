"""Replaces secrets, and the forms that programs commonly put them in, with `***`."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from threading import Lock

from roost.expressions.values import Value
from roost.substrings import SubstringSet
from roost.worker.output.secret_forms import encode, forms_of

_STAND_IN = rb"\(secret-[0-9a-f]{8}\)"


class Masker:
    """Knows a job's secrets, and hides them in whatever is to be stored."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.longest = 0
        self._secrets: set[str] = set()
        self._forms = SubstringSet()
        self._in_order: list[bytes] = []  # the forms, sorted on demand
        self._unsorted: list[bytes] = []
        self._by_stand_in: dict[bytes, bytes] = {}
        self._without_stand_in: list[bytes] = []  # Few jobs need the digests.
        self._revealing, self._sorting = Lock(), Lock()
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        if secret in self._secrets:
            return
        for form in forms_of(secret):
            self.longest = max(self.longest, len(form))
            self._forms.add(form)
            self._unsorted.append(form)
            self._without_stand_in.append(form)
        self._secrets.add(secret)

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(self._secrets)

    def ranges(self, data: bytes) -> list[tuple[int, int]]:
        """Where secrets are, in order. Those that overlap or touch are joined."""
        joined: list[tuple[int, int]] = []
        for start, end in sorted(self._forms.occurrences(data)):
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

    def may_end_in_secret(self, data: bytes) -> bool:
        """Whether what follows the data could make a secret of its end."""
        with self._sorting:
            if added := len(self._unsorted):
                self._in_order = sorted(self._in_order + self._unsorted[:added])
                del self._unsorted[:added]
            forms = self._in_order
        for start in range(max(0, len(data) - self.longest), len(data)):
            place = bisect_left(forms, data[start:])
            if place < len(forms) and forms[place].startswith(data[start:]):
                return True
        return False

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
        data, pieces, done = encode(name), [], 0
        # Of those that start at one place, the dictionary keeps the longest.
        for start, end in dict(sorted(self._forms.occurrences(data))).items():
            if start >= done:
                pieces += [data[done:start], _stand_in(data[start:end])]
                done = end
        return b"".join([*pieces, data[done:]]).decode(errors="replace")

    def reveal(self, name: str) -> str:
        """Undoes `disguise`, for the secrets that this job knows."""
        if "(" not in name:
            return name
        return re.sub(_STAND_IN, self._form_behind, encode(name)).decode(errors="replace")

    def finds(self, text: str) -> bool:
        return bool(self._forms.occurrences(encode(text)))

    def _form_behind(self, stand_in: re.Match[bytes]) -> bytes:
        with self._revealing:
            while self._without_stand_in:
                form = self._without_stand_in.pop()
                self._by_stand_in[_stand_in(form)] = form
        return self._by_stand_in.get(stand_in[0], stand_in[0])


def is_disguised(text: str) -> bool:
    return bool(re.search(_STAND_IN, encode(text)))


def _stand_in(form: bytes) -> bytes:
    from hashlib import sha256

    return f"(secret-{sha256(form).hexdigest()[:8]})".encode()
