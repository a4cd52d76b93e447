"""What `uses:` can point at."""

import re
from functools import lru_cache

from msgspec import Struct


class LocalReference(Struct, frozen=True, tag="local"):
    """`./path`: in the workspace for an action, in the calling repository for a workflow."""

    path: str


class SiblingReference(Struct, frozen=True, tag="sibling"):
    """`$/path`: in the same repository and commit as the file that says it."""

    path: str


class RemoteReference(Struct, frozen=True, tag="remote", omit_defaults=True):
    repository: str
    path: str
    ref: str
    folder: str = ""  # of this machine, which stands in for the repository. No workflow can set it.

    def __str__(self) -> str:
        return f"{self.repository}/{self.path}".rstrip("/") + f"@{self.ref}"


class ImageReference(Struct, frozen=True, tag="image"):
    image: str


Reference = LocalReference | SiblingReference | RemoteReference | ImageReference

_REMOTE = r"([^/@]+/[^/@]+)(?:/([^@]*))?@([^@]+)"


@lru_cache(maxsize=1024)
def parse_reference(text: str) -> Reference | None:
    if text.startswith("docker://"):
        return ImageReference(text.removeprefix("docker://"))
    if text.startswith(("./", ".\\")):
        return LocalReference(text[2:].replace("\\", "/"))
    if text.startswith("$/") and "@" not in text:
        return SiblingReference(text[2:])
    if match := re.fullmatch(_REMOTE, text):
        return RemoteReference(match[1], (match[2] or "").strip("/"), match[3])
    return None
