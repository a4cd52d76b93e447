"""An environment's protection rules: which refs may deploy to it, and who must agree."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct


class Protection(
    Struct,
    frozen=True,
    kw_only=True,
    rename="kebab",
    forbid_unknown_fields=True,
    omit_defaults=True,
):
    """The rules of one `[environments.NAME]`. Without any, every job may use the environment."""

    reviewers: tuple[str, ...] = ()
    prevent_self_review: bool = False
    branches: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for name in self.reviewers:
            if not re.fullmatch(r"[^\s@/,][^\s/,]*", name):
                hint = "write each person's login or token's name, without @; teams cannot review"
                raise ValueError(f'"{name}" cannot be one of the reviewers; {hint}')
        if not (self.branches or self.tags) and self._names_refs:
            raise ValueError("branches and tags allow nothing; name a pattern, or leave both out")

    @property
    def _names_refs(self) -> bool:
        return self.branches is not None or self.tags is not None

    def allows(self, ref: str) -> bool:
        """Whether a run with this `GITHUB_REF` may deploy."""
        if not self._names_refs:
            return True
        is_tag = ref.startswith("refs/tags/")
        name = ref.removeprefix("refs/tags/" if is_tag else "refs/heads/")
        return any(
            _matches(pattern, ref)
            if pattern.startswith("refs/")
            else name != ref and _matches(pattern, name)
            for pattern in (self.tags if is_tag else self.branches) or ()
        )

    def refusal(self, environment: str, ref: str) -> str:
        """Why the ref may not deploy. Empty if it may."""
        if self.allows(ref):
            return ""
        kinds = (("branches", self.branches), ("tags", self.tags))
        allowed = " and ".join(f"the {kind} {', '.join(names)}" for kind, names in kinds if names)
        return f'{ref} may not deploy to the environment "{environment}", which allows {allowed}'

    def is_open_to(self, ref: str) -> bool:
        """Whether a job of this ref may use the environment without asking anybody."""
        return not self.reviewers and self.allows(ref)


def awaited_review(environment: str, reviewers: Sequence[str]) -> str:
    """What a job waits for, to follow the words "waits for"."""
    if not reviewers:
        return f'a bypass of the environment "{environment}", whose only reviewer started the run'
    return f'a review of the environment "{environment}" by {" or ".join(reviewers)}'


def _matches(pattern: str, name: str) -> bool:
    """Ruby's `File.fnmatch`, as GitHub uses it: only `**/` matches a slash."""
    parts, places = name.split("/"), {0}
    *folders, last = map(_for_python, pattern.split("/"))
    for folder in folders:
        if folder == "**" and places:
            places = set(range(min(places), len(parts)))
        else:
            places = {at + 1 for at in places if at < len(parts) and fnmatchcase(parts[at], folder)}
    return len(parts) - 1 in places and fnmatchcase(parts[-1], last)


def _for_python(pattern: str) -> str:
    """Python lacks `[^...]` and the backslash. No ref has a `*`, `?` or `[` that needs one."""
    return pattern.replace("[^", "[!").replace("\\", "")
