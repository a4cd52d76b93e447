"""The first lines of a connection, after which it belongs to the link.

The far side greets, the client says `Hello`, and the far side answers `FOUND` or `GONE`. Its lines
begin with a mark, by which the client finds them among whatever a login script prints.
"""

from msgspec import Struct

MARK = b"\0roost-remote\0"
PROTOCOL = "1"  # The greeting is this, a space and the release. It changes with any message.
FOUND, GONE = "found", "gone"
PULSE_SECONDS = 2  # how often the far side shows that it is there


class Wiring(Struct, frozen=True):
    """How the user's standard streams are connected. The far command's are made alike."""

    terminal: tuple[int, ...]  # the descriptors that are one terminal
    is_merged: bool  # Standard error goes where standard output does.
    has_input: bool
    size: tuple[int, int]


class Hello(Struct, frozen=True):
    """Names the holder that a connection is for."""

    holder: str
    is_new: bool  # It is to be started, unless a connection that broke at once has done that.
    wiring: Wiring
    patience: float  # the seconds for which it waits for a client that has lost its connection
