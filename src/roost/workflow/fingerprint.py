"""A digest of what a part of a workflow says, wherever in its file it stands."""

import json
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import asdict


def fingerprint(*parts: object) -> str:
    """The parts are steps, jobs, nodes or plain values."""
    return sha256(json.dumps(parts, default=_content).encode()).hexdigest()


def _content(part: Struct) -> dict[str, object]:
    return {name: value for name, value in asdict(part).items() if name not in ("span", "style")}
