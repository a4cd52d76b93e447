"""All that a worker is told about its job."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.config import ContainerSettings, HostSettings
from roost.executors.base import JobFolders
from roost.expressions.values import Object, lookup, to_string
from roost.planning.adaptations import Adaptations
from roost.planning.legs import LegPlan
from roost.planning.preparation import PREPARATION
from roost.planning.runners import Placement
from roost.store.home import Home
from roost.store.record import CODE, KeptWorkspace, Snapshot
from roost.store.run_folder import AttemptFolder, RunFolder, job_folder_name
from roost.workflow.model import Job
from roost.workflow.nodes import Node
from roost.workflow.pins import Pins
from roost.workflow.source import Source


def attempt_marker(run_id: str, key: str, attempt: int) -> str:
    """A text unique to an attempt, which marks its processes and names its Slurm job."""
    return f"roost-{run_id}-{job_folder_name(key)}-{attempt}"


class JobMode(Struct, frozen=True, kw_only=True):
    """What differs between a workflow's job and one command that runs in the user's own folder."""

    workspace: Path  # on the host
    inherits_environment: bool  # the user's whole one, with any Slurm allocation that they are in
    default_image: str  # for a job that names none
    own_folders: tuple[str, ...] = ()  # what its container sees at the host's paths
    keeps_failed_workspace: bool  # for `roost shell`
    ends_with_coordinator: bool
    is_sized_by_flags: bool  # and not by `runs-on` and `timeout-minutes`


class JobSpec(Struct, frozen=True, kw_only=True, dict=True):
    """One attempt at a job. It is stored with the run, so it holds no secret."""

    home_root: str
    run_id: str
    key: str
    attempt: int = 1
    source: Source
    job: Job
    workflow_env: Node | None
    workflow_run_defaults: Node | None
    pins: Pins = Pins()  # from actions.lock
    accept_keys: tuple[str, ...] = ()  # as under [workflows], for its actions
    adaptations: Adaptations = Adaptations()  # `job` has them already, and its actions do not
    warnings: tuple[str, ...] = ()  # about its workflow, where no terminal has shown them
    contexts: Object  # github, inputs, matrix, needs, strategy and vars
    extra_env: dict[str, str]
    plan: LegPlan
    runner: Placement
    gpus: tuple[str, ...] | None = None  # None where Slurm allots them
    shares_gpus: bool = False
    snapshot: Snapshot | None
    scratch: str
    directory: str  # the user's
    host: HostSettings
    containers: ContainerSettings
    trusted: bool
    requeues: int = 0  # the --requeue of a `roost train` outside a workflow
    retries: int = 0  # as under [slurm]
    fixed_path: str = ""  # of the job's folder, once its worker has put it there
    # Going on from another attempt.
    resumes: tuple[str, ...] = ()  # the runs that its run goes on from
    is_resumable: bool = False  # `roost resume` could take it over.
    takes_over: KeptWorkspace | None = None
    hold_seconds: float = 0  # how long it keeps its resources if it fails
    hold: str = ""  # the marker of the hold that it runs in
    prepared_steps: int = 0  # how many of its steps run on another runner first
    logged_before: int = 0  # the number of steps in its preparation's log, set-up included
    seconds_spent: float = 0  # by its preparation
    # Only `mode` reads these.
    direct: bool
    direct_image: str = ""
    direct_folders: tuple[str, ...] = ()

    @cached_property
    def mode(self) -> JobMode:
        if self.direct:
            return JobMode(
                workspace=Path(self.directory),
                inherits_environment=True,
                default_image=self.direct_image,
                own_folders=(*self.direct_folders, str(self.run.path / CODE)),
                keeps_failed_workspace=False,
                ends_with_coordinator=True,
                is_sized_by_flags=True,
            )
        return JobMode(
            workspace=self.folders.workspace,
            inherits_environment=False,
            default_image=self.runner.image or ("" if self.trusted else self.containers.fork_image),
            keeps_failed_workspace=True,
            ends_with_coordinator=False,
            is_sized_by_flags=False,
        )

    @property
    def has_containers(self) -> bool:
        """Whether the job has a container of its own or services. Actions' do not count."""
        return bool(self.plan.image or self.mode.default_image or self.plan.has_services)

    @cached_property
    def home(self) -> Home:
        return Home(Path(self.home_root), Path(self.scratch).parent)

    @cached_property
    def run(self) -> RunFolder:
        return self.home.run(self.run_id)

    @cached_property
    def record_folder(self) -> AttemptFolder:
        return self.run.attempt(self.key, self.attempt)

    @cached_property
    def origin(self) -> Path:
        """The attempt's own place in the scratch space: its folder, or a link to its slot."""
        return Path(self.scratch, job_folder_name(self.key), str(self.attempt))

    @cached_property
    def folders(self) -> JobFolders:
        return JobFolders.under(self.origin, self.github("repository"), self.fixed_path)

    @cached_property
    def marker(self) -> str:
        return attempt_marker(self.run_id, self.key, self.attempt)

    @property
    def is_preparation(self) -> bool:
        return self.attempt == PREPARATION

    @cached_property
    def predecessor(self) -> "JobSpec":
        """This spec with the folders and the marker of the attempt that it takes over."""
        kept = self.takes_over
        assert kept
        scratch = str(Path(self.scratch).with_name(kept.run_id))
        return replace(self, run_id=kept.run_id, attempt=kept.attempt, scratch=scratch)

    def github(self, *keys: str) -> str:
        return to_string(lookup(self.contexts, "github", *keys))


class JobSecrets(Struct, frozen=True):
    """What a job needs that no run stores. It travels in memory, or in a private file."""

    secrets: dict[str, str]
    masks: tuple[str, ...]  # also the run's secrets that this job is not given
    environ: dict[str, str]
    runner_env: dict[str, str]  # A proxy's address may hold a password.
    actions_url: str

    @property
    def github_token(self) -> str:
        return self.secrets.get("GITHUB_TOKEN", "")
