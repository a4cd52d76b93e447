"""`run.json`: all that was fixed when a run was created."""

from msgspec import Struct

from roost.config import ContainerRuntime
from roost.expressions.values import Object
from roost.planning.adaptations import Adaptations
from roost.planning.conditions import Conclusion
from roost.planning.event import Event, RunNumbers
from roost.planning.runners import BackendName, Placement

FORMAT = 1
CODE = "code"  # the folder in which a command's run keeps what its code was at submission
REQUEUE_REQUEST = "requeue"  # the file by which its step asks for a new allocation


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """The repository as it was when the run began."""

    objects: str  # a git object folder that holds all of it
    commit: str  # what a checkout gives: for a pull request, the merge commit
    head: str
    refs: dict[str, str]
    shallow: tuple[str, ...] = ()
    origin: str = ""  # a local clone, where submodules may be found without the network

    @property
    def is_of_a_forge(self) -> bool:
        """Whether it is of a served repository's commit, as opposed to a user's own checkout."""
        return not self.origin


class ChosenWorkflow(Struct, frozen=True, omit_defaults=True):
    """A workflow that was considered for a run, with its inputs."""

    path: str
    name: str
    title: str = ""  # run-name
    inputs: Object = {}
    numbers: RunNumbers = RunNumbers()
    not_triggered: str = ""  # why


class DirectCommand(Struct, frozen=True):
    """Marks a run that stands for one command, in the user's own folder and environment."""

    runner: Placement  # with the names in its `env`, but not their values
    requeues: int = 0  # its `--requeue`
    image: str = ""  # a container's, to run it in
    folders: tuple[str, ...] = ()  # the user's, which that container sees


class RunOptions(Struct, frozen=True, omit_defaults=True):
    """What the user or the site chose for a run."""

    vars: dict[str, str] = {}
    env: dict[str, str] = {}
    secret_names: tuple[str, ...] = ()
    secret_files: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    matrix: dict[str, tuple[str, ...]] = {}
    parallel: int | None = None
    backend: BackendName | None = None
    containers: ContainerRuntime | None = None
    no_gpu: bool = False
    trusted: bool = True
    max_gpus: int | None = None  # for each job, over all its nodes
    max_minutes: int | None = None
    direct: DirectCommand | None = None
    overtaken: bool = False  # Its event came after its branch had moved on, so it cancels no run.
    adaptations: Adaptations = Adaptations()
    hold_seconds: float = 0  # how long a failed job keeps its resources


class Asked(Struct, frozen=True):
    """What was asked of a working tree, so that the same can be asked once it has been edited."""

    event: Object  # the fields of an `EventRequest`
    inputs: dict[str, str]


class KeptWorkspace(Struct, frozen=True, omit_defaults=True):
    """The workspace of a failed attempt, for the job with the same key to take over."""

    run_id: str
    attempt: int
    from_step: int | None = None  # the place, among the job's steps, of the user's --from
    has_new_actions: bool = False


class Resumption(Struct, frozen=True, omit_defaults=True):
    """Marks a run whose results rest on steps that ran on earlier code."""

    earlier: tuple[str, ...]  # the ids of the runs that it goes on from, newest first
    workspaces: dict[str, KeptWorkspace] = {}  # by key
    left: dict[str, Conclusion] = {}  # the jobs that did not succeed and were not asked for


class RunRecord(Struct, frozen=True, kw_only=True):
    """What a run is of: its event, its workflows and its source."""

    format: int = FORMAT
    id: str
    created: float
    directory: str
    event: Event
    workflows: tuple[ChosenWorkflow, ...]
    texts: dict[str, str]  # of those workflows and all that they call, by path
    unreachable: dict[str, str] = {}
    origins: dict[str, tuple[str, str]] = {}  # full ref and commit of other repositories' texts
    options: RunOptions = RunOptions()
    snapshot: Snapshot | None = None
    scratch: str  # holds this run's workspaces
    sbatch_defaults: dict[str, str] = {}  # from the SBATCH_ variables of whoever started it
    rerun_of: str = ""
    served: bool = False  # A server started it, so its local jobs take that server's slots.
    kept: dict[str, dict[str, str]] = {}  # outputs, by key, of jobs that need not run again
    asked: Asked | None = None
    resumption: Resumption | None = None
    approved_by: str = ""  # who allowed this commit of a fork to run

    @property
    def is_of_a_forge(self) -> bool:
        """Whether it is a served repository's run, or a rerun of one, whoever started that."""
        return bool(self.snapshot and self.snapshot.is_of_a_forge)

    @property
    def resumes(self) -> tuple[str, ...]:
        """The runs that it goes on from, newest first."""
        return self.resumption.earlier if self.resumption else ()

    @property
    def resumed_from(self) -> str | None:
        return self.resumes[0] if self.resumes else None

    @property
    def title(self) -> str:
        chosen = [w for w in self.workflows if not w.not_triggered] or self.workflows
        return ", ".join(workflow.title or workflow.name for workflow in chosen)
