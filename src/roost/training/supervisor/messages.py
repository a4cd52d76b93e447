"""What the supervisor and the nodes' agents say to each other."""

import json
from functools import reduce
from operator import or_
from typing import Literal

import msgspec
from msgspec import Struct


class Order(Struct, frozen=True, tag=True):
    """From the supervisor. `node/agent.py` carries it out."""


class SetVariables(Order, frozen=True):
    env: dict[str, str]


class Inherit(Order, frozen=True):
    """Variables that the agent could not be started with. A launcher's options may change them."""

    env: dict[str, str]


class UseCheckpoints(Order, frozen=True):
    """Makes the folder, and names it to hooks and ranks from now on."""

    folder: str


class RefreshCheckpoints(Order, frozen=True):
    """Has the node see what others have saved in the folder since it last looked."""

    folder: str


class Survey(Order, frozen=True):
    file: str
    last_hooks: tuple[str, ...]  # to run if the supervisor dies


class FindMpirun(Order, frozen=True):
    named: str


class Listen(Order, frozen=True):
    """Holds a free port until the next launch."""


class Reach(Order, frozen=True):
    host: str
    port: int


class RunHook(Order, frozen=True):
    command: str
    env: dict[str, str]


class Expect(Order, frozen=True):
    """What to have each shim start."""

    arguments: tuple[str, ...]
    env: dict[str, str]
    defaults: dict[str, str]  # variables that give way to the user's own
    warn_signal: int


class StartShims(Order, frozen=True):
    ranks: tuple[int, ...]
    arguments: tuple[str, ...]


class StartLauncher(Order, frozen=True):
    argv: tuple[str, ...]
    env: dict[str, str]


class StartDaemon(Order, frozen=True):
    """Runs what mpirun asked `node/remote_shell.py` to run on this node."""

    host: str
    command: str


class AnswerCall(Order, frozen=True):
    host: str
    code: int


class Warn(Order, frozen=True): ...


class Terminate(Order, frozen=True): ...


class DumpStacks(Order, frozen=True): ...


class ReportStacks(Order, frozen=True): ...


class ReportCheckpoints(Order, frozen=True): ...


class KillRanks(Order, frozen=True):
    """Kills the launcher, the ranks and all that they started."""


class Dismiss(Order, frozen=True): ...


class Report(Struct, frozen=True, tag=True):
    """From an agent."""


class Hello(Report, frozen=True):
    node: int
    name: str
    token: str


class Node(Report, frozen=True):
    python: str
    version: str
    packages: dict[str, str]
    cpu: str
    cores: int
    gpus: tuple[str, ...]
    gpu_fault: str
    missing: bool  # the program's file
    imports: frozenset[str]


class Mpirun(Report, frozen=True):
    path: str
    banner: str


class Listening(Report, frozen=True):
    port: int


class Done(Report, frozen=True):
    fault: str = ""


class RanksKilled(Report, frozen=True): ...


class Said(Report, frozen=True):
    source: Literal["hook", "launcher"]
    data: str  # bytes, as Latin-1


class Started(Report, frozen=True):
    rank: int
    node: int


class Output(Report, frozen=True):
    rank: int
    data: str  # bytes, as Latin-1


class Warned(Report, frozen=True):
    rank: int
    handled: bool


class Leaving(Report, frozen=True):
    """The rank's program is over, though its process is not."""

    rank: int
    failed: bool = False
    reason: str = ""  # a traceback
    handles_warning: bool = False
    handles_sigterm: bool = False
    unheeded: bool = False  # If the warning came, the program never learnt of it.
    finished: bool = False  # The program says that no training is left to do.


class ShuttingDown(Report, frozen=True):
    """The rank left without an error, and its threads have ended. Python shuts down."""

    rank: int
    unheeded: bool


class Stage(Report, frozen=True):
    """How far a rank is from handling the warning. One that is "preparing" has `roost_stop`."""

    rank: int
    stage: Literal["importing", "preparing", "running", "handles"]


class Checkpoints(Report, frozen=True):
    are_new: bool  # since the agent started


class Exited(Report, frozen=True):
    rank: int
    code: int | None  # negative for a signal; None if its shim was killed with it


class Stack(Report, frozen=True):
    rank: int
    text: str


class LauncherExited(Report, frozen=True):
    code: int


class RemoteCall(Report, frozen=True):
    host: str
    command: str


class DaemonExited(Report, frozen=True):
    host: str
    code: int


class Signalled(Report, frozen=True):
    number: int


class Lost(Report, frozen=True):
    """The agent's connection has closed."""

    node: int


_ANY_REPORT = reduce(or_, Report.__subclasses__())


# Unlike msgspec's, Python's JSON carries the surrogates that stand for bytes which are not UTF-8.
def encode(order: Order) -> bytes:
    return json.dumps(msgspec.to_builtins(order)).encode() + b"\n"


def decode(line: bytes) -> Report:
    report: Report = msgspec.convert(json.loads(line), _ANY_REPORT)
    return report
