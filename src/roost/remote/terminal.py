"""The user's terminal, while a far command uses it."""

import os
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from roost.remote.greeting import Wiring


def read_wiring(has_input: bool) -> Wiring:
    is_merged = os.path.samestat(os.fstat(1), os.fstat(2))
    terminal = [fd for fd in (1, 2) if os.isatty(fd)][: 2 if is_merged else 1]
    if has_input and 1 in terminal and os.isatty(0):
        terminal.append(0)
    return Wiring(tuple(terminal), is_merged, has_input, size())


def size() -> tuple[int, int]:
    """The rows and columns, or zeros if there is no terminal."""
    for fd in (1, 2):
        with suppress(termios.error):
            return termios.tcgetwinsize(fd)
    return 0, 0


@contextmanager
def modes_restored(makes_raw: bool = False) -> Iterator[None]:
    """Undo any change of modes, such as by a prompt that was interrupted.

    A raw terminal passes on every key, Ctrl-C included.
    """
    if not os.isatty(0):
        yield
        return
    modes = termios.tcgetattr(0)
    is_foreground = False
    with suppress(OSError):
        is_foreground = os.tcgetpgrp(0) == os.getpgrp()
    try:
        if makes_raw:
            tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with suppress(termios.error):
            echo_is_lost = modes[3] & ~termios.tcgetattr(0)[3] & termios.ECHO
            if makes_raw or (is_foreground and echo_is_lost):
                termios.tcsetattr(0, termios.TCSADRAIN, modes)
