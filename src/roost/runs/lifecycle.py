"""Puts a coordinator on a run: a new run's first, or one that takes over."""

import os
import signal
import time
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from roost.backends.forking import fork_detached
from roost.config import Config
from roost.coordinator.loading import LoadedWorkflows, load_stored_workflows
from roost.coordinator.loop import Coordinator
from roost.coordinator.outlook import look_ahead
from roost.coordinator.specs import SpecWriter, runner_env
from roost.errors import RoostError
from roost.executors.environment import for_workers
from roost.executors.host import modules
from roost.planning.event import Event, RunNumbers
from roost.runs.request import Grant
from roost.sources.actions import actions_url
from roost.storage.pruning import prune_to_budget
from roost.store.home import Home
from roost.store.lease import Lease
from roost.store.record import RunOptions, RunRecord
from roost.store.run_folder import RunFolder
from roost.store.secrets import RunSecrets, load_run_secrets, save_run_secrets
from roost.store.view import RunView
from roost.utf8 import is_utf8
from roost.worker.spec import JobSecrets, JobSpec


class OwnedRun(Struct, frozen=True):
    """A run whose lease this process holds."""

    home: Home
    lease: Lease
    record: RunRecord
    loaded: LoadedWorkflows
    secrets: RunSecrets
    config: Config

    def coordinator(self, may_go_on_alone: bool = True) -> Coordinator:
        home, config = self.home, self.config
        revive_other = partial(revive, home, config)
        may_go_on_alone &= not self.record.served  # A server replaces its runs' coordinators.
        return Coordinator(
            home,
            self.lease,
            self.record,
            self.loaded,
            self.secrets,
            config,
            revive_other,
            may_go_on_alone,
        )

    def uses_slurm(self) -> bool:
        """Whether any of its jobs may go to Slurm."""
        specs = SpecWriter(self.home, self.record, self.secrets, self.config)
        return look_ahead(specs, self.loaded) is not None

    def detach(self) -> None:
        """Hand the run to a process that outlives this one and its terminal."""
        taken, taken_signal = os.pipe()

        def work() -> None:
            lease = self.lease.inherit()
            os.close(taken_signal)
            if lease:
                os.chdir("/")
                # Killing a coordinator is not cancelling its run: `attach` can take it over.
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_DFL)
                replace(self, lease=lease).coordinator().drive()
                prune_to_budget(self.home, self.config.storage)

        fork_detached(work, self.lease.run.coordinator_output, [taken_signal])
        os.close(taken_signal)
        os.read(taken, 1)
        os.close(taken)


def run_secrets(
    secrets: dict[str, str], config: Config, options: RunOptions | None = None
) -> RunSecrets:
    """The secrets, with as much of this process's environment as the run's workers may have."""
    if options and options.direct:
        environ = dict(os.environ)
    else:
        environ = for_workers(os.environ, config.host.pass_env) | modules.for_workers(os.environ)
    for kind, values in (("secret", secrets), ("variable", environ)):
        for name in (name for name, value in values.items() if not is_utf8(name + value)):
            fault = f"the {kind} {name} is not UTF-8 text, so the run cannot be stored"
            hint = "; give it another value, such as a link in place of a path"
            raise RoostError(fault + hint if kind == "variable" else fault)
    return RunSecrets(secrets, environ, actions_url())


def secrets_after_run(spec: JobSpec, secrets: dict[str, str], config: Config) -> JobSecrets:
    """What a job of an ended run is given, with this process's environment and settings."""
    own, env = run_secrets(secrets, config), runner_env(config, spec.runner)
    return JobSecrets(secrets, tuple(secrets.values()), own.environ, env, own.actions_url)


def numbers_for(home: Home, event: Event, path: str) -> RunNumbers:
    """Take the next `github.run_id` and `github.run_number` for a workflow."""
    return RunNumbers(time.time_ns() // 1000 % 10**15, home.next_run_number(event.repository, path))


def take_over(
    home: Home, config: Config, run: RunFolder, obtain_grant: Callable[[RunOptions], Grant] | None
) -> OwnedRun | None:
    """Take a run whose coordinator has died. None if it has ended, or has a coordinator.

    The grant is obtained if the run's secrets are gone and a job may need them. A caller that
    only means to cancel the run passes None, and then no job starts without them.
    """
    view = RunView.read(run)
    if not view.lacks_coordinator:
        return None
    options, secrets = view.record.options, load_run_secrets(home, run.id)
    grant = None
    if secrets is None and view.may_start_jobs and obtain_grant:
        grant = obtain_grant(options)
    loaded = load_stored_workflows(view.record)
    if not (lease := Lease.take(run)):
        return None
    if grant:
        secrets = run_secrets(grant.secrets, config, options)
        save_run_secrets(home, run.id, secrets, grant.job_tokens)
    elif secrets is None:
        secrets = run_secrets({}, config, options)
        if view.may_start_jobs:
            run.ask_to_cancel("the run was cancelled", force=True)
    return OwnedRun(home, lease, view.record, loaded, secrets, config)


def revive(home: Home, config: Config, run: RunFolder) -> None:
    """Give a run that is to be cancelled a detached coordinator, if its own has died."""

    def work() -> None:
        if owned := take_over(home, config, run, None):
            owned.detach()

    os.waitpid(fork_detached(work, run.coordinator_output), 0)
