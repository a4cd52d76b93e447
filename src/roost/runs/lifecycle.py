"""Creates runs, and puts a coordinator on them: a new run's first, or one that takes over."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.backends.forking import fork_detached
from roost.config import Config, expand_path
from roost.coordinator.loading import LoadedWorkflows, load_stored_workflows
from roost.coordinator.loop import Coordinator
from roost.executors.environment import for_workers
from roost.planning.event import Event, RunNumbers
from roost.sources.actions import actions_url
from roost.store.files import remove_tree, temporary_sibling
from roost.store.home import Home
from roost.store.lease import Lease
from roost.store.pruning import prune_to_budget
from roost.store.record import ChosenWorkflow, RunOptions, RunRecord, Snapshot
from roost.store.run_folder import RunFolder, new_run_id
from roost.store.secrets import RunSecrets, load_run_secrets, obtain_secrets, save_run_secrets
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

    def detach(self) -> int:
        """Hands the run to a process that outlives this one and its terminal. Returns its pid."""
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

        pid = fork_detached(work, self.lease.run.coordinator_output, [taken_signal])
        os.close(taken_signal)
        os.read(taken, 1)
        os.close(taken)
        return pid


def run_secrets(secrets: dict[str, str], config: Config, direct: bool = False) -> RunSecrets:
    """With what of this process's environment the run's workers may have."""
    environ = dict(os.environ) if direct else for_workers(os.environ, config.host.pass_env)
    return RunSecrets(secrets, environ, actions_url())


def numbers_for(home: Home, event: Event, path: str) -> RunNumbers:
    return RunNumbers(time.time_ns() // 1000 % 10**15, home.next_run_number(event.repository, path))


def new_record(
    home: Home,
    config: Config,
    directory: Path,
    event: Event,
    workflows: Sequence[ChosenWorkflow],
    loaded: LoadedWorkflows,
    options: RunOptions,
    snapshot: Snapshot | None,
) -> RunRecord:
    run_id = new_run_id()
    return RunRecord(
        id=run_id,
        created=time.time(),
        directory=str(directory),
        event=event,
        workflows=tuple(workflows),
        texts={workflow.path: workflow.source.text for workflow in loaded.all()},
        unreachable=loaded.callees.unreachable,
        options=options,
        snapshot=snapshot,
        scratch=_scratch(home, config, run_id),
    )


def _scratch(home: Home, config: Config, run_id: str) -> str:
    root = expand_path(config.storage.scratch) if config.storage.scratch else home.root / "work"
    return str(root / run_id)


def create_run(
    home: Home,
    config: Config,
    record: RunRecord,
    loaded: LoadedWorkflows,
    secrets: RunSecrets,
    fill: Callable[[RunFolder], None] = lambda folder: None,
) -> OwnedRun:
    """The run appears whole, and already owned."""
    home.prepare()
    run = home.run(record.id)
    draft = RunFolder(temporary_sibling(run.path))
    draft.path.mkdir()
    try:
        draft.write_record(record)
        if record.snapshot:
            from roost.sources.snapshot import publish

            publish(
                record.snapshot, record.event.read("repository", "default_branch"), draft.source
            )
        fill(draft)
        lease = Lease.take(draft)
        assert lease
        save_run_secrets(home, record.id, secrets)
        draft.path.rename(run.path)
    except BaseException:
        remove_tree(draft.path)
        remove_tree(home.secrets_of(record.id))
        raise
    return OwnedRun(home, lease.moved_to(run), record, loaded, secrets, config)


def take_over(
    home: Home, config: Config, run: RunFolder, needs_secrets: bool = True
) -> OwnedRun | None:
    """None if the run has ended, or its coordinator is alive."""
    view = RunView.read(run)
    if view.status != "interrupted":
        return None
    options, secrets = view.record.options, load_run_secrets(home, run.id)
    if secrets is None:
        again = obtain_secrets(options.secret_names, options.secret_files) if needs_secrets else {}
        secrets = run_secrets(again, config, options.direct is not None)
    loaded = load_stored_workflows(view.record)
    lease = Lease.take(run)
    return OwnedRun(home, lease, view.record, loaded, secrets, config) if lease else None


def repeat(
    home: Home, config: Config, earlier: RunView, secrets: RunSecrets, failed_only: bool
) -> OwnedRun:
    """A new run of the same source, workflows, event and action commits."""
    import shutil

    old, run_id = earlier.record, new_run_id()
    succeeded = [job for job in earlier.jobs if failed_only and job.status == "success"]
    record = replace(
        old,
        id=run_id,
        created=time.time(),
        workflows=tuple(
            replace(w, numbers=replace(w.numbers, attempt=w.numbers.attempt + 1))
            for w in old.workflows
        ),
        scratch=_scratch(home, config, run_id),
        rerun_of=old.id,
        kept={job.key: job.conclusion.outputs for job in succeeded if job.conclusion},
    )

    def inherit(folder: RunFolder) -> None:
        wanted = [(earlier.folder.pins, folder.pins), (earlier.folder.artifacts, folder.artifacts)]
        for source, target in wanted if failed_only else wanted[:1]:
            if source.is_dir():
                shutil.copytree(source, target, copy_function=os.link)

    return create_run(home, config, record, load_stored_workflows(old), secrets, inherit)
