"""Puts a coordinator on a run: a new run's first, or one that takes over."""

import os
import signal
import time
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from roost.backends.forking import fork_detached
from roost.config import Config
from roost.coordinator.loading import LoadedWorkflows, load_stored_workflows
from roost.coordinator.loop import Coordinator
from roost.executors.environment import for_workers
from roost.planning.event import Event, RunNumbers
from roost.sources.actions import actions_url
from roost.storage.pruning import prune_to_budget
from roost.store.home import Home
from roost.store.lease import Lease
from roost.store.record import RunOptions, RunRecord
from roost.store.run_folder import RunFolder
from roost.store.secrets import RunSecrets, load_run_secrets, obtain_secrets
from roost.store.view import RunView


class OwnedRun(Struct, frozen=True):
    """A run whose lease this process holds."""

    home: Home
    lease: Lease
    record: RunRecord
    loaded: LoadedWorkflows
    secrets: RunSecrets
    config: Config

    def coordinator(self) -> Coordinator:
        return Coordinator(
            self.home, self.lease, self.record, self.loaded, self.secrets, self.config
        )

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
                prune_to_budget(self.home, self.config.storage, partial(print, flush=True))

        fork_detached(work, self.lease.run.coordinator_output, [taken_signal])
        os.close(taken_signal)
        os.read(taken, 1)
        os.close(taken)


def run_secrets(
    secrets: dict[str, str], config: Config, options: RunOptions | None = None
) -> RunSecrets:
    """The secrets, with as much of this process's environment as the run's workers may have."""
    is_command = options and options.direct
    environ = dict(os.environ) if is_command else for_workers(os.environ, config.host.pass_env)
    return RunSecrets(secrets, environ, actions_url())


def numbers_for(home: Home, event: Event, path: str) -> RunNumbers:
    """Take the next `github.run_id` and `github.run_number` for a workflow."""
    return RunNumbers(time.time_ns() // 1000 % 10**15, home.next_run_number(event.repository, path))


def take_over(
    home: Home, config: Config, run: RunFolder, needs_secrets: bool = True
) -> OwnedRun | None:
    """Take a run whose coordinator has died. None if it has ended, or has a coordinator."""
    view = RunView.read(run)
    if view.status != "interrupted":
        return None
    options, secrets = view.record.options, load_run_secrets(home, run.id)
    if secrets is None:
        again = obtain_secrets(options.secret_names, options.secret_files) if needs_secrets else {}
        secrets = run_secrets(again, config, options)
    loaded = load_stored_workflows(view.record)
    lease = Lease.take(run)
    return OwnedRun(home, lease, view.record, loaded, secrets, config) if lease else None
