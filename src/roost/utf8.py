"""Makes Python take arguments, variables, paths and files as UTF-8, whatever the locale says."""

import os
import sys

# An option, since steps would inherit a variable.
UTF8_MODE = ("-X", "utf8")


def restart_in_utf8() -> None:
    """Start this program again in Python's UTF-8 mode, unless it uses UTF-8 already."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, *UTF8_MODE, *sys.orig_argv[1:]])


def is_utf8(text: str) -> bool:
    """False for an argument, variable or path that the system gave in other bytes."""
    return text == text.encode(errors="replace").decode()


def legacy_encoding() -> str:
    """The locale's encoding, such as ISO-8859-1, if it is neither UTF-8 nor C's plain ASCII."""
    if not sys.flags.utf8_mode:
        return ""
    import locale

    name = locale.getencoding()
    return "" if name in ("UTF-8", "ANSI_X3.4-1968", "ASCII", "US-ASCII") else name
