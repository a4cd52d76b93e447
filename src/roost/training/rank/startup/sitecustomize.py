"""Loaded by a rank's Python before the user's program. Its children do not load it."""

from __future__ import annotations

import _thread
import atexit
import faulthandler
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import wraps
from types import FrameType, TracebackType
from typing import NoReturn

# How long the node's agent may take to hear of a SIGTERM that was sent to the whole job.
_NOTICE_DELAY = 3.0
_LOOK_SECONDS = 0.5
_USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
_absorbed = False


def _hide_from_children() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(folder for folder in folders if folder != here)


def _handles(number: int) -> bool:
    handler = signal.getsignal(number)
    return callable(handler) and handler is not _absorb_sigterm


def _tell_agent(kind: str, **fields: object) -> None:
    from json import dumps

    with suppress(OSError), open(_notices, "w", closefd=False) as file:
        file.write(dumps({"type": kind, **fields}) + "\n")


def _what_it_heard() -> dict[str, bool]:
    """What the supervisor needs to tell a program that finished from one that was stopped."""
    on_warning = signal.getsignal(_warning)
    stop = getattr(on_warning, "__self__", None)
    absorbed = on_warning is _absorb_sigterm and _absorbed
    return {
        "handles_warning": _handles(_warning),
        "handles_sigterm": _handles(signal.SIGTERM),
        "unheeded": absorbed or getattr(stop, "roost_unheeded", False) is True,
        "finished": os.path.exists(f"{_folder}/finished"),
    }


def _announce_leaving() -> None:
    """Tells the agent as soon as the program is over, which can be long before it exits.

    Frameworks shut down in between, and that makes the other ranks fail first, or never ends.
    """
    pid, show_exception, plain_exit = os.getpid(), sys.excepthook, sys.exit
    exits: list[tuple[FrameType, int]] = []
    announced = False

    def announce(failed: bool, reason: str) -> None:
        nonlocal announced
        if os.getpid() == pid and not announced:
            announced = True
            _tell_agent("Leaving", failed=failed, reason=reason, **_what_it_heard())
            if not (failed or reason):  # Registered last, it runs first, once threads have ended.
                atexit.register(_shut_down_undisturbed)

    def describe(error: BaseException) -> str:
        from traceback import format_exception

        return "".join(format_exception(type(error), error, error.__traceback__))

    def on_exception(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        show_exception(kind, error, trace)
        if getattr(sys, "last_value", None) is error:  # Some libraries merely log through the hook.
            announce(True, describe(error))

    @wraps(plain_exit)
    def exit_noted(status: str | int | None = None, /) -> NoReturn:
        if threading.current_thread() is threading.main_thread():
            outermost = sys._getframe()
            while outermost.f_back:
                outermost = outermost.f_back
            exits[:] = [(outermost, outermost.f_lasti)] if status else []
        plain_exit(status)

    def on_shutdown() -> None:
        # `sys.last_value` covers a program that has replaced the exception hook.
        if error := getattr(sys, "last_value", None):
            announce(False, describe(error))
        else:
            # Had the exit been caught, the outermost frame would have moved on.
            announce(any(frame.f_lasti == place for frame, place in exits), "")

    sys.excepthook, sys.exit = on_exception, exit_noted
    # Unlike `atexit`, this runs before any handler that a framework registers.
    if register := getattr(threading, "_register_atexit", None):
        register(on_shutdown)


def _shut_down_undisturbed() -> None:
    """Python is about to drop its handlers, and a signal would then kill a finished program."""
    heard = _what_it_heard()
    for number in (_warning, signal.SIGTERM, *_USER_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    _tell_agent("ShuttingDown", unheeded=heard["unheeded"])


def _stage(main_thread: int) -> str:
    if _handles(_warning):
        return "handles"
    frame = sys._current_frames().get(main_thread)
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame:
        return "importing"
    return "preparing" if "roost_stop" in sys.modules else "running"


def _report_stages(main_thread: int) -> None:
    """Tell the agent how far the program has come, until it handles the warning."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are the program's.
    told = ""
    while told != "handles":
        time.sleep(_LOOK_SECONDS)
        if (stage := _stage(main_thread)) != told:
            told = stage
            with suppress(
                OSError
            ):  # Without `json`: a fork during its import would hang the child.
                os.write(_notices, b'{"type": "Stage", "stage": "%s"}\n' % stage.encode())


def _absorb_sigterm(*_: object) -> None:
    """Outlast a SIGTERM that the cluster sent to every process. The usual warning follows it."""
    global _absorbed
    deadline = time.monotonic() + _NOTICE_DELAY
    while not os.path.exists(f"{_folder}/ending"):
        if os.path.exists(f"{_folder}/warned"):
            _absorbed = True
            return
        if time.monotonic() > deadline:
            break
        time.sleep(0.02)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def _outlast_preemption_notice() -> None:
    def restore_default() -> None:
        if signal.getsignal(signal.SIGTERM) is _absorb_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, _absorb_sigterm)
    signal.siginterrupt(signal.SIGTERM, False)
    os.register_at_fork(after_in_child=restore_default)


def _load_the_usual_one() -> None:
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_hide_from_children()
if _pipe := os.environ.pop("ROOST_TRAIN_NOTICES", None):
    _notices, _folder = int(_pipe), os.environ["ROOST_TRAIN_NODE"]
    os.set_inheritable(_notices, False)
    _warning = signal.Signals[os.environ["ROOST_WARN_SIGNAL"]]
    _stack = os.open(f"{_folder}/stack-{os.environ['RANK']}", os.O_WRONLY | os.O_CREAT)
    faulthandler.enable()
    faulthandler.register(signal.SIGURG, _stack)
    for _number in _USER_SIGNALS:  # `scancel --signal` reaches the ranks too.
        signal.signal(_number, signal.SIG_IGN)
    _outlast_preemption_notice()
    _announce_leaving()
    if os.environ.get("ROOST_TRAIN_REQUEUES"):
        _thread.start_new_thread(_report_stages, (_thread.get_ident(),))
_load_the_usual_one()
