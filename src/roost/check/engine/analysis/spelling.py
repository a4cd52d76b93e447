"""Tells a slip of the keyboard from a name that is merely similar."""

from collections.abc import Iterable

from roost.errors import nearest


def typo_of(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is within a character or two of."""
    from difflib import SequenceMatcher

    match = nearest(word, candidates)
    if match is None:
        return None
    blocks = SequenceMatcher(None, word.lower(), match.lower()).get_matching_blocks()
    differing = len(word) + len(match) - 2 * sum(block.size for block in blocks)
    # Names that differ in a number, as py310 and py311 do, are siblings.
    has_same_digits = [c for c in word if c.isdigit()] == [c for c in match if c.isdigit()]
    return match if differing <= 2 and has_same_digits else None
