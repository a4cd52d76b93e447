"""A rank that stands in for training. Its arguments are Python statements.

The first runs before the rank says that it is ready; the second on every turn of its loop.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
restarts = int(os.environ["ROOST_RESTART_COUNT"])


def note(name, text=""):
    Path(f"{name}.{rank}.new").write_text(str(text))
    os.replace(f"{name}.{rank}.new", f"{name}-{rank}")


def on(number, then=lambda: None):
    signal.signal(number, lambda *_: (note(signal.Signals(number).name), then()))


def everyone(name):
    return all(Path(f"{name}-{other}").exists() for other in range(ranks))


def start_daemon():
    """It leaves the rank's session, and carries none of its variables."""
    script = f"sleep 600 & echo $! > daemon-{rank}"
    subprocess.run(["sh", "-c", script], env={"PATH": os.defpath}, start_new_session=True)


before, each_turn = [*sys.argv[1:], "", ""][:2]
exec(before)
note("ready", os.getpid())
while True:
    exec(each_turn)
    time.sleep(0.05)
