"""`python -m roost_resume FILE ARGS...` runs a program as if it imported this package first."""

import os
import runpy
import sys

if len(sys.argv) < 2:
    sys.exit("roost_resume needs a file: roost train script -m roost_resume FILE [ARGS...]")
del sys.argv[0]
if not os.path.isfile(sys.argv[0]):
    sys.exit(f"roost_resume: there is no file {sys.argv[0]}")
sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
