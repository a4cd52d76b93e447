"""Turns a request into a stored run. Every run begins here."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import asdict, replace

from roost.config import Config, expand_path
from roost.coordinator.loading import choose, load_stored_workflows
from roost.errors import RoostError
from roost.executors.path_limits import fault_for_runs
from roost.planning.event import RunNumbers
from roost.planning.forewarnings import Forewarning
from roost.runs.checkpoints import inherited_checkpoints
from roost.runs.command import as_workflow, event_of_rerun
from roost.runs.lifecycle import OwnedRun, numbers_for, run_secrets
from roost.runs.request import Command, Frozen, Grant, Rerun, Resume, RunRequest, WorkingTree
from roost.runs.selection import Selection, select_workflows, with_replacements
from roost.slurm.options import sbatch_defaults
from roost.store.caches import link_caches
from roost.store.files import remove_tree, temporary_sibling
from roost.store.home import Home
from roost.store.lease import Lease
from roost.store.record import CODE, Asked, ChosenWorkflow, Resumption, RunOptions, RunRecord
from roost.store.reruns import note_rerun
from roost.store.run_folder import RunFolder, new_run_id
from roost.store.secrets import RunSecrets, save_run_secrets
from roost.store.view import RunView
from roost.user import login_name
from roost.utf8 import is_utf8

Warn = Callable[[Sequence[Forewarning]], None]


def start(
    home: Home,
    config: Config,
    request: RunRequest,
    obtain_grant: Callable[[RunOptions], Grant],
    warn: Warn = lambda _: None,
    say: Callable[[str], None] = lambda _: None,
) -> OwnedRun:
    """Store the run, for the caller to coordinate or detach. `warn` hears what may go wrong.

    `say` hears what may take a while.
    The grant is obtained once the request has proved valid, since that may mean asking the user.
    """
    _refuse_unusable_paths(home, config)
    home.prepare()
    with ExitStack() as until_stored:
        return _start(home, config, request, obtain_grant, warn, say, until_stored)


def _refuse_unusable_paths(home: Home, config: Config) -> None:
    if fault := fault_for_runs(home.root):
        raise RoostError(f"{fault}; set ROOST_HOME to another folder")
    if config.storage.scratch and (fault := fault_for_runs(expand_path(config.storage.scratch))):
        raise RoostError(f"{fault}; set scratch under [storage] to another folder")


def _refuse_unless_utf8(folder: Path) -> None:
    if not is_utf8(str(folder)):
        hint = "Roost needs one in any locale, so rename the folder, or work in a copy elsewhere"
        raise RoostError(f"{fault_for_runs(folder)}; {hint}")


def _start(
    home: Home,
    config: Config,
    request: RunRequest,
    obtain_grant: Callable[[RunOptions], Grant],
    warn: Warn,
    say: Callable[[str], None],
    until_stored: ExitStack,
) -> OwnedRun:
    subject, loaded, grant, inherited = request.subject, None, None, list[Path]()
    asked = earlier = resumed = None
    if isinstance(subject, Resume):
        from roost.runs.resuming import Resumer, tree_to_resume

        earlier, resume = RunView.read(home.run(subject.run_id)), subject
        subject = tree_to_resume(earlier, resume)
    if isinstance(subject, WorkingTree):
        selection = select_workflows(home, config, subject)
        _refuse_unless_utf8(selection.repository.root)
        resumed = Resumer(home, earlier, resume, selection).decide() if earlier else None
        loaded, grant = selection.loaded, obtain_grant(subject.options)
        asked = Asked(asdict(selection.request), subject.inputs)
        _hold(home, selection.pool(home), until_stored)
        subject = _freeze(home, config, selection, subject.inputs, grant, warn, earlier)
    elif isinstance(subject, Command):
        _refuse_unless_utf8(Path(subject.folder))
        inherited = [Path(subject.code)] if subject.code else []
        subject = as_workflow(home, subject)
    elif isinstance(subject, Frozen):
        options = with_replacements(subject.options, config, subject.directory)
        subject = replace(subject, options=options)
    run_id = request.run_id or new_run_id()
    scratch = expand_path(config.storage.scratch) if config.storage.scratch else home.work
    if earlier:  # A workspace moves by a rename, which stays on its file system.
        scratch = Path(earlier.record.scratch).parent
    if isinstance(subject, Rerun):
        record, inherited = _next_attempt(RunView.read(home.run(subject.run_id)), subject)
        record = replace(record, id=run_id, created=time.time(), scratch=str(scratch / run_id))
    else:
        record = RunRecord(
            id=run_id,
            created=time.time(),
            scratch=str(scratch / run_id),
            asked=asked,
            **asdict(subject),
        )
    if earlier and resumed:
        record = replace(record, kept=resumed.kept, resumption=resumed.resumption)
        for giver in {home.run(kept.run_id) for kept in resumed.resumption.workspaces.values()}:
            giver.resumed_by.mkdir(exist_ok=True)  # No prune takes it while this run waits.
            (giver.resumed_by / run_id).touch()
        inherited = [earlier.folder.pins, earlier.folder.artifacts, earlier.folder.metrics]
    record = replace(record, sbatch_defaults=sbatch_defaults(os.environ), served=request.served)
    grant = grant or obtain_grant(record.options)
    if isinstance(subject, Rerun) and record.snapshot:
        _hold(home, Path(record.snapshot.objects).parent, until_stored)
    loaded = loaded or load_stored_workflows(record)
    secrets = run_secrets(grant.secrets, config, record.options)
    if (cache := Home(home.root, scratch).cache) != home.own_cache and not record.options.direct:
        link_caches(home.own_cache, cache)
    resumes = isinstance(subject, Rerun) and subject.failed_only
    note_rerun(home, record)
    with inherited_checkpoints(home, record, say) if resumes else nullcontext():
        lease = _store(home, record, secrets, grant.job_tokens, inherited)
    return OwnedRun(home, lease, record, loaded, secrets, config)


def _hold(home: Home, pool: Path | None, until_stored: ExitStack) -> None:
    """Keep a prune from sweeping the snapshot's pool. A forge's mirror is never swept."""
    if pool and (own := home.sources / pool.name).resolve() == pool.resolve():
        from roost.sources.pool import in_use

        until_stored.enter_context(in_use(own))


def _freeze(
    home: Home,
    config: Config,
    selection: Selection,
    inputs: dict[str, str],
    grant: Grant,
    warn: Warn,
    resumed: RunView | None,
) -> Frozen:
    event, snapshot = selection.freeze(home, warn)
    loaded = selection.loaded
    numbers = {w.path: _next_numbers(w) for w in resumed.record.workflows} if resumed else {}
    chosen = [
        choose(
            workflow,
            event,
            selection.options,
            inputs,
            numbers.get(path) or numbers_for(home, event, path),
        )
        for path, workflow in loaded.workflows.items()
    ]
    previews = [job for workflow in chosen for job in selection.preview(workflow, config)]
    known = resumed.record.options.adaptations.skip_steps if resumed else ()
    selection.check_skipped_steps(previews, known)
    warn(selection.forewarnings(previews, grant.secrets, config))
    return Frozen(
        directory=str(selection.repository.root),
        event=event,
        workflows=(*chosen, *selection.left_out),
        texts=loaded.texts(),
        unreachable=loaded.callees.unreachable,
        options=selection.options,
        snapshot=snapshot,
        origins=loaded.origins(),
    )


def _next_attempt(earlier: RunView, rerun: Rerun) -> tuple[RunRecord, list[Path]]:
    """The earlier run's record one attempt on, and the folders that go with it."""
    if not earlier.conclusion:
        raise RoostError(f"run {rerun.run_id} has not ended; attach to it, or cancel it first")
    succeeded = [job for job in earlier.jobs if rerun.failed_only and job.status == "success"]
    record = replace(
        earlier.record,
        workflows=tuple(replace(w, numbers=_next_numbers(w)) for w in earlier.record.workflows),
        event=replace(event_of_rerun(earlier), triggering_actor=rerun.actor or login_name()),
        rerun_of=earlier.record.id,
        kept={job.key: job.conclusion.outputs for job in succeeded if job.conclusion},
        # The results that it keeps are still those of resumed jobs.
        resumption=Resumption(earlier.record.resumes)
        if succeeded and earlier.record.resumes
        else None,
    )
    folder = earlier.folder
    always = [folder.pins, folder.path / CODE]
    return record, [*always, folder.artifacts, folder.metrics] if rerun.failed_only else always


def _next_numbers(workflow: ChosenWorkflow) -> RunNumbers:
    return replace(workflow.numbers, attempt=workflow.numbers.attempt + 1)


def _store(
    home: Home,
    record: RunRecord,
    secrets: RunSecrets,
    job_tokens: dict[str, str],
    inherited: Sequence[Path],
) -> Lease:
    """Write the run's folder so that it appears whole, and already owned."""
    run = home.run(record.id)
    draft = RunFolder(temporary_sibling(run.path))
    draft.path.mkdir()
    try:
        draft.write_record(record)
        if record.snapshot:
            from roost.sources.snapshot import publish

            default_branch = record.event.read("repository", "default_branch")
            publish(record.snapshot, default_branch, draft.source)
        for folder in filter(Path.is_dir, inherited):
            import shutil

            shutil.copytree(folder, draft.path / folder.name, copy_function=os.link)
        if record.rerun_of and not home.run(record.rerun_of).path.is_dir():
            raise RoostError(f"run {record.rerun_of} has just been pruned")
        lease = Lease.take(draft)
        assert lease
        save_run_secrets(home, record.id, secrets, job_tokens)
        draft.path.rename(run.path)
    except BaseException:
        remove_tree(draft.path)
        remove_tree(home.secrets_of(record.id))
        raise
    return lease.moved_to(run)
