"""Matches a path against many patterns at once, one name at a time.

The patterns are a tree of segments, in which those that start alike share nodes. A path's progress
is the nodes that it has reached, so a name is compared only with the segments that could come next.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct

from roost.substrings import PatternIndex

_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")
_NO_RULE = -1, False

_Rule = tuple[int, bool]  # a pattern's place among the lines, and whether it includes


class Pattern(Struct, frozen=True):
    negated: bool
    start: tuple[str, ...]  # the leading segments, which have no wildcard
    rest: tuple[str, ...]
    only_folders: bool


class _Node:
    def __init__(self, is_globstar: bool = False) -> None:
        self.is_globstar = is_globstar
        self.names: defaultdict[str, _Node] = defaultdict(_Node)
        self.wildcards: defaultdict[str, _Node] = defaultdict(_Node)
        self.globstar: _Node | None = None
        self.for_file: _Rule = _NO_RULE  # the last pattern that ends here
        self.for_folder: _Rule = _NO_RULE
        self.includes_below = False

    def branch(self, segment: str, is_literal: bool) -> "_Node":
        if is_literal or not _WILDCARD.search(segment):
            return self.names[segment]
        if segment != "**":
            return self.wildcards[segment]
        self.globstar = self.globstar or _Node(is_globstar=True)
        return self.globstar

    def following(self, name: str) -> Iterator["_Node"]:
        if self.is_globstar:
            yield self
        if name in self.names:
            yield self.names[name]
        if self.wildcards:
            segments, index = self._index
            likely = (segments[place] for place in index.candidates(name))
            yield from (self.wildcards[s] for s in likely if fnmatchcase(name, s))

    @cached_property
    def _index(self) -> tuple[list[str], PatternIndex]:
        return list(self.wildcards), PatternIndex(list(map(_WILDCARD.split, self.wildcards)))


class Progress(Struct, frozen=True):
    """How far one path has come in the patterns. Of those that match it, the last decides."""

    nodes: set[_Node]
    descendants: bool  # whether a pattern that matches a folder also matches all in it
    inherited: _Rule = _NO_RULE

    def below(self, name: str) -> "Progress":
        nodes = _past_globstars(after for node in self.nodes for after in node.following(name))
        return Progress(nodes, self.descendants, self._rule(True) if self.descendants else _NO_RULE)

    def includes(self, is_folder: bool) -> bool:
        return self._rule(is_folder)[1]

    def may_include_below(self) -> bool:
        is_inherited = self.descendants and self.includes(True)
        return is_inherited or any(node.includes_below for node in self.nodes)

    def _rule(self, is_folder: bool) -> _Rule:
        own = (node.for_folder if is_folder else node.for_file for node in self.nodes)
        return max([self.inherited, *own])


def begin(patterns: Iterable[Pattern], descendants: bool) -> Progress:
    """The progress of the empty path."""
    top = _Node()
    for place, pattern in enumerate(patterns):
        node, includes = top, not pattern.negated
        for depth, segment in enumerate((*pattern.start, *pattern.rest)):
            node.includes_below |= includes
            node = node.branch(segment, is_literal=depth < len(pattern.start))
        node.includes_below |= includes and node.is_globstar
        node.for_folder = place, includes
        if not pattern.only_folders:
            node.for_file = place, includes
    return Progress({top}, descendants)


def _past_globstars(nodes: Iterable[_Node]) -> set[_Node]:
    """Adds the nodes that are reached where `**` stands for no folder at all."""
    reached = set()
    for node in nodes:
        reached.add(node)
        while node.globstar and node.globstar not in reached:
            reached.add(node := node.globstar)
    return reached
