"""Makes Python take arguments, variables, paths and files as UTF-8, whatever the locale says."""

import os
import sys

# An option, since steps would inherit a variable.
UTF8_MODE = ("-X", "utf8")


def restart_in_utf8() -> None:
    """Start this program again in Python's UTF-8 mode, unless it uses UTF-8 already."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, *UTF8_MODE, *sys.orig_argv[1:]])
