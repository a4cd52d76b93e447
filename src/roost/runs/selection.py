"""Finds the workflows of a working tree that are to run, and their event."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.config import Config
from roost.coordinator import loading
from roost.coordinator.loading import LoadedWorkflows, Parsed
from roost.coordinator.specs import environment_secrets, placer_for
from roost.errors import RoostError, suggest
from roost.expressions.values import Object
from roost.planning.adaptations import Adaptations, check_patterns
from roost.planning.event import Event, runs_on_default_branch
from roost.planning.forewarnings import Forewarning, forewarnings
from roost.planning.preview import JobPreview, Previewer
from roost.runs.checkouts import checkouts_of
from roost.runs.private_paths import private_paths
from roost.runs.request import WorkingTree
from roost.runs.workflow_files import WorkflowFiles, root_for
from roost.sources.actions import actions_url
from roost.sources.changes import Changes, PrivatePaths, RunningStatus
from roost.sources.events.comparison import Comparison, compare, default_commit, place
from roost.sources.events.request import EventRequest, overlay
from roost.sources.events.simulation import simulate_event
from roost.sources.remotes import without_password
from roost.sources.repository import (
    WORKFLOWS,
    Repository,
    start_reading,
)
from roost.store.home import Home
from roost.store.record import ChosenWorkflow, RunOptions, Snapshot
from roost.workflow.events import ACTIVITY_TYPES
from roost.workflow.model import Workflow
from roost.workflow.problems import Problem, raise_errors


class Selection(Struct, frozen=True):
    """The workflows of a working tree that an event triggers. `run` and `plan` both start here."""

    repository: Repository
    request: EventRequest
    options: RunOptions
    base: Comparison
    event: Event  # before the working tree is frozen
    loaded: LoadedWorkflows  # those that are to run
    left_out: list[ChosenWorkflow]
    errors: list[Problem]
    ignored_errors: list[Problem]  # in workflows that the event does not trigger anyway

    def pool(self, home: Home) -> Path | None:
        """Where the snapshot goes. There is none without actions, since only they can read it."""
        return self._own_pool(home) if self.loaded.uses_actions() else None

    def _own_pool(self, home: Home) -> Path:
        from roost.sources.pool import pool_of

        if home.root.resolve() == self.repository.root:
            raise RoostError(f"ROOST_HOME is the checkout itself, {home.root}; name another folder")
        return pool_of(home, self.repository.root, self.repository.object_format)

    def freeze(
        self, home: Home, warn: Callable[[Sequence[Forewarning]], None]
    ) -> tuple[Event, Snapshot | None]:
        """Settle the commit, and take any snapshot. `warn` hears of a slow one before it begins."""
        warn(self.source_warnings())
        repository, request, base = self.repository, self.request, self.base
        is_head = not repository.needs_commit and request.pull is None
        if not self.loaded.workflows or (is_head and not self.loaded.uses_actions()):
            return self.event, None
        from roost.sources.snapshot import Wanted, freeze, name_commits

        steps, placing = checkouts_of(self.loaded), place(repository, request, base)
        wanted = Wanted(placing, base, request.pull, steps.all_files, steps.history)
        if pool := self.pool(home):
            snapshot, tips = freeze(
                pool,
                repository,
                wanted,
                lambda message: warn([Forewarning(steps.path, steps.line, message)]),
            )
        else:
            snapshot, tips = None, name_commits(self._own_pool(home), repository, wanted)
        return simulate_event(repository, request, base, tips), snapshot

    def source_warnings(self) -> list[Forewarning]:
        """What the user should know of the working tree, and can know without copying it."""
        repository, name = self.repository, self.event.name
        of_trigger, of_files = [], []
        if cause := self.base.why_unknown:
            message = f"this partial clone cannot list its changes, so path filters pass ({cause})"
            of_trigger.append(without_password(message))
        if commit := default_commit(repository, self.request):
            branch = repository.default_branch
            hint = "" if name == "delete" else f"; to try the working tree, pass --ref {branch}"
            of_trigger.append(f"as on GitHub, {name} runs on {branch} ({commit[:12]}){hint}")
        if uses_actions := self.loaded.uses_actions():
            of_files += [
                f"cannot read the folder {folder}; jobs get only what git has"
                for folder in repository.changes.unreadable_folders
            ] + [
                f"the secret file {path} is left out, but it is committed, so git's history has it"
                for path in repository.changes.committed_secrets
            ]
        if repository.changes.included and self.loaded.workflows:
            from roost.sources.untracked_data import large_untracked

            of_files += filter(None, [large_untracked(repository, uses_actions)])
        triggers = [
            (path, trigger.span.line)
            for path, workflow in self.loaded.workflows.items()
            if (trigger := workflow.triggers.get(name))
        ]
        found = [Forewarning(*at, message) for at in triggers[:1] for message in of_trigger]
        if not of_files:
            return found
        steps = checkouts_of(self.loaded)
        return found + [Forewarning(steps.path, steps.line, message) for message in of_files]

    def preview(self, chosen: ChosenWorkflow, config: Config) -> list[JobPreview]:
        """What can be known of one workflow's jobs before they run."""
        workflow, options = self.loaded.workflows[chosen.path], self.options
        placer, environments = placer_for(config, options), config.environments_by_name
        previewer = Previewer(self.loaded.callees, placer, options.matrix, environments)
        contexts = loading.contexts_of(chosen, workflow, self.event, options)
        previews = previewer.preview(workflow, contexts, options.jobs)
        if options.adaptations == Adaptations():
            return previews
        return [
            replace(p, job=options.adaptations.of_job(p.job, p.steps_resolver())) for p in previews
        ]

    def check_skipped_steps(
        self, previews: Sequence[JobPreview], known: Sequence[str] = ()
    ) -> None:
        """Refuse a `--skip-step` that matches no step, unless an earlier run has `known` it."""
        patterns = [one for one in self.options.adaptations.skip_steps if one not in known]
        if self.loaded.workflows and patterns:
            written = [(job, None) for one in self.loaded.all() for job in one.jobs.values()]
            check_patterns(patterns, [*((p.job, p.steps_resolver()) for p in previews), *written])

    def forewarnings(
        self, previews: Sequence[JobPreview], secrets: Collection[str], config: Config
    ) -> list[Forewarning]:
        """What is likely to go wrong, such as a secret that a job reads and was not given."""
        used = {preview.plan.environment.lower() for preview in previews if preview.plan}
        by_environment = {
            name: environment_secrets(environment)
            for name, environment in config.environments_by_name.items()
            if name in used and environment.allows(self.event.ref)
        }
        broken = [
            Forewarning(p.source.path, p.span.line, f"GitHub would refuse this file: {p.message}")
            for p in self.ignored_errors
        ]
        accepted = [
            Forewarning(p.source.path, p.span.line, p.message) for p in self.loaded.accepted_keys()
        ]
        return [*broken, *accepted, *forewarnings(previews, secrets, by_environment)]


def with_replacements(options: RunOptions, config: Config, directory: str) -> RunOptions:
    """The options, with the actions that roost.toml replaces now."""
    adaptations = replace(options.adaptations, replacements=config.actions.replacements(directory))
    return replace(options, adaptations=adaptations)


def select_workflows(
    home: Home, config: Config, tree: WorkingTree, keep_going: bool = False
) -> Selection:
    """Read the workflows, and find those that the event triggers.

    An invalid workflow raises, or with `keep_going` is left out and listed in `errors`.
    """
    folder, names, inputs, force = Path(tree.folder), tree.workflows, tree.inputs, tree.force
    if (name := tree.event.name) and name not in ACTIVITY_TYPES and not force:
        raise RoostError(f'GitHub has no event "{name}"; {suggest(name, ACTIVITY_TYPES)}')
    root = root_for(folder, names)
    finish_reading = start_reading(root)
    source = WorkflowFiles.of_working_tree(root)
    named = list(dict.fromkeys(source.find(folder, name) for name in names))

    def parse(source: WorkflowFiles, paths: Sequence[str]) -> list[Parsed]:
        return [loading.parse(source.read(path), config.workflows.accept_keys) for path in paths]

    if not (files := parse(source, named or source.paths())):
        hint = "name a file, or pass -C DIR"
        raise RoostError(f"there are no workflows in {root / WORKFLOWS}; {hint}")
    repository = finish_reading()
    changes = _changes_to_commit(repository, private_paths(home, config, tree.options, root))
    repository = replace(repository, changes=changes)
    request = tree.event if name else _likely_request(tree, files, repository)
    absent: list[ChosenWorkflow] = []
    if commit := default_commit(repository, request):
        source = WorkflowFiles.of_commit(repository, commit, or_disk=bool(names))
        absent = [] if names else _only_in_working_tree(files, source, request, repository)
        files = parse(source, named or source.paths())
    # As on GitHub, a broken file does not hold up the others, if it is not for this event.
    others_go_on = not (names or force) and any(_is_for(file, request.name) for file in files)
    bystanders = [f for f in files if others_go_on and f.errors and not _is_for(f, request.name)]
    errors = [error for file in files if file not in bystanders for error in file.errors]
    valid = [file.workflow for file in files if file.workflow and not file.errors]
    if not (keep_going and valid):
        raise_errors(errors)
    loading.check_names(valid, request.name, inputs, tree.options.jobs)

    if request.name == "workflow_run":
        from roost.runs.followed_runs import run_to_follow

        every = [file.workflow for file in parse(source, source.paths()) if file.workflow]
        followed: Object = {"workflow_run": run_to_follow(home, repository, request, valid, every)}
        request = replace(request, overrides=overlay(followed, request.overrides))
    base = compare(repository, request)
    event = simulate_event(repository, request, base)
    reasons = {w.path: loading.why_left_out(w, event, tree.options, force) for w in valid}
    for workflow in (w for w in valid if not (names or reasons[w.path])):
        reasons[workflow.path] = _lacking_input(workflow, request.name, inputs)
    read = loading.with_other_repositories(source.read, home, actions_url())
    triggered = [w for w in valid if not reasons[w.path]]
    loaded = loading.link(triggered, read, config.workflows.accept_keys)
    left_out = [ChosenWorkflow(w.path, w.name, not_triggered=reasons[w.path]) for w in valid]
    return Selection(
        repository=repository,
        request=request,
        options=with_replacements(tree.options, config, str(root)),
        base=base,
        event=event,
        loaded=loaded,
        left_out=[workflow for workflow in left_out if workflow.not_triggered] + absent,
        errors=errors,
        ignored_errors=[file.errors[0] for file in bystanders],
    )


def _only_in_working_tree(
    files: Sequence[Parsed], default: WorkflowFiles, request: EventRequest, repository: Repository
) -> list[ChosenWorkflow]:
    """The workflows for the event that cannot run, since the default branch lacks them."""
    branch = repository.default_branch
    reason = f"{request.name} takes workflows from {branch}, which lacks it; name it to run it"
    return [
        ChosenWorkflow(file.path, file.workflow.name, not_triggered=reason)
        for file in files
        if file.workflow and _is_for(file, request.name) and file.path not in default.in_git
    ]


def _changes_to_commit(repository: Repository, private: PrivatePaths) -> Changes:
    if repository.git_dir:
        committed = repository.committed_among(private.secret_files)
        changes = private.sort_out(repository.root, repository.changes)
        return replace(changes, committed_secrets=committed)
    with repository.as_work_tree() as env:
        return private.sort_out(repository.root, RunningStatus(repository.root, env).changes())


def _lacking_input(workflow: Workflow, event: str, inputs: dict[str, str]) -> str:
    """Inputs tell which workflow a dispatch is meant for."""
    trigger = workflow.triggers.get(event)
    declared = {parameter.name.lower() for parameter in trigger.inputs} if trigger else set()
    return next(
        (f'it has no input "{name}"' for name in inputs if name.lower() not in declared), ""
    )


def _is_for(file: Parsed, event: str) -> bool:
    """True also where the file is too broken to tell."""
    if file.workflow and file.workflow.triggers:
        return event in file.workflow.triggers
    # Projects switch a workflow off by commenting its triggers out.
    return bool(re.search(r"""(?m)^[\s{]*["']?on\b""", file.source.text))


def _likely_request(tree: WorkingTree, files: list[Parsed], repository: Repository) -> EventRequest:
    """Whoever names no event means to try the working tree, whatever GitHub would run it on."""
    name = _likely_event(files, bool(tree.workflows), bool(tree.inputs))
    if runs_on_default_branch(name) and name != "pull_request_target":
        return replace(tree.event, name=name, ref=tree.event.ref or repository.branch)
    return replace(tree.event, name=name)


def _likely_event(files: list[Parsed], named: bool, has_inputs: bool) -> str:
    events = [event for file in files if file.workflow for event in file.workflow.triggers]
    if has_inputs:
        only_callable = "workflow_call" in events and "workflow_dispatch" not in events
        return "workflow_call" if only_callable else "workflow_dispatch"
    return events[0] if named and events and "push" not in events else "push"
