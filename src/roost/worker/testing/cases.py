"""The tests of one report or one call of pytest, and how their text is made fit to store."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from roost.ansi import printable
from roost.store.testing.results import Times
from roost.worker.output.masking import Masker

LONGEST_ID, LONGEST_MESSAGE = 1000, 1000
_LONGEST_MASKED = 16 * 1024  # so much of a text is searched for secrets, and the rest is dropped


class Cases(Struct):
    """Tests by result. One that is listed twice has failed if it failed once."""

    times: Times
    messages: dict[str, str] = {}
    repeated: set[str] = set()  # These were listed as passed more than once.
    retried: set[str] = set()  # These failed, and passed when the runner tried again.
    durations: dict[str, float] = {}  # seconds that were printed apart from any result
    is_cut_short: bool = False

    def add_pass(self, id: str, seconds: float | None = None) -> None:
        if id in self.times.passed:
            self.repeated.add(id)
        if id not in self.messages:
            self.times.passed[id] = seconds

    def add_failure(self, id: str, message: str, seconds: float | None = None) -> None:
        self.times.passed.pop(id, None)
        self.times.failed.setdefault(id, seconds)
        self.messages[id] = self.messages.get(id) or message

    def made_safe(self, masker: Masker, rename: Callable[[str], str] = str) -> "Cases":
        """The same without secrets or control characters, and with no text over its limit."""
        times = self.times
        ids = [*times.passed, *times.failed, *times.skipped, *self.durations]
        safe_ids = _safe(list(map(rename, ids)), masker, LONGEST_ID)
        if "\n" in "".join(safe_ids):
            safe_ids = [id.replace("\n", " ") for id in safe_ids]
        texts = _safe(list(self.messages.values()), masker, LONGEST_MESSAGE)
        messages = dict(zip(self.messages, map(str.strip, texts), strict=True))
        if safe_ids == ids and not self.durations:
            return replace(self, messages=messages, retried=self.retried & times.passed.keys())
        safe = dict(zip(ids, safe_ids, strict=True))
        cases = Cases(Times(), is_cut_short=self.is_cut_short)
        cases.times.passed = {safe[id]: seconds for id, seconds in times.passed.items()}
        cases.times.skipped = {safe[id]: seconds for id, seconds in times.skipped.items()}
        for id, message in messages.items():
            cases.add_failure(safe[id], message, times.failed[id])
        cases.durations = {safe[id]: seconds for id, seconds in self.durations.items()}
        for timed in (cases.times.passed, cases.times.failed):
            timed.update((id, seconds) for id, seconds in cases.durations.items() if id in timed)
        cases.retried = {safe[id] for id in self.retried if id in times.passed}
        return cases


def _safe(texts: list[str], masker: Masker, longest: int) -> list[str]:
    whole = " ".join(texts)  # Most need nothing, and one look at all of them is quicker.
    if not whole.replace("\n", " ").replace("\t", " ").isprintable() or masker.finds(whole):
        texts = [_masked(text, masker) for text in texts]
    return [text if len(text) <= longest else f"{text[: longest - 1]}…" for text in texts]


def _masked(text: str, masker: Masker) -> str:
    is_cut = len(text) > (end := _LONGEST_MASKED + masker.longest)
    text = masker.mask_text(text[:end])
    if not text.isprintable() and (plain := printable(text)) != text:
        text = masker.mask_text(plain)  # A colour may have hidden a secret.
    # A text that was cut may end in half a secret.
    return text[: max(0, len(text) - masker.longest)] if is_cut else text
