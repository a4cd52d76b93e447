"""Runs a module of this package where Roost is not installed: `python start.py node.agent ...`."""

import os
import sys

_OLDEST = (3, 9)

if __name__ == "__main__":
    if sys.version_info < _OLDEST:  # This file alone must parse on any Python.
        sys.exit(sys.executable + " is Python " + sys.version.split()[0] + "; 3.9 is needed")
    if sys.argv[1].startswith("node.") and sys.getfilesystemencoding() != "utf-8":
        # Arguments and variables reach a rank as UTF-8, whatever the locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8"] + sys.argv)  # noqa: RUF005
    from importlib import import_module

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # Under another name, since the user's Python may have a Roost of its own.
    package = sys.modules["roost_by_path"] = type(sys)("roost_by_path")
    package.__path__ = [os.path.dirname(here)]
    sys.exit(import_module("roost_by_path.training." + sys.argv[1]).main(sys.argv[2:]))
