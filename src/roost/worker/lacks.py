"""The Nodes, Pythons and uv that a plan's steps will ask for, and that this machine lacks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from roost.config import Config
from roost.errors import RoostError
from roost.executors.installed import (
    SETUP_ACTIONS,
    SETUP_NODE,
    SETUP_UV,
    nodejs,
    pythons,
    requests,
    uv,
)
from roost.executors.installed.places import Places
from roost.expressions.values import Object
from roost.planning.forewarnings import Forewarning
from roost.planning.planned_steps import action_steps, composite_resolver
from roost.planning.preview import JobPreview
from roost.sources.actions import actions_url, cached_tree, fetch_tree
from roost.sources.remotes import Access, is_folder
from roost.store.home import Home
from roost.worker.actions.builtins import is_built_in
from roost.worker.actions.resolver import MAX_NESTING
from roost.workflow.action import FILE_NAMES, Action, load_action
from roost.workflow.model import Step
from roost.workflow.nodes import written
from roost.workflow.references import LocalReference, Reference, RemoteReference, SiblingReference
from roost.workflow.resolver import Resolver
from roost.workflow.source import Source

_MOST_STEPS = 1000  # of one job, since composite actions can multiply them


class _Machine:
    """What a runner's jobs find installed here. Each kind is looked for when it is first needed."""

    def __init__(self, places: Places, container_node: str) -> None:
        self.places, self._container_node = places, container_node

    @cached_property
    def nodes(self) -> list[nodejs.Node]:
        return list(nodejs.find_nodes(self.places))

    @cached_property
    def lent_nodes(self) -> list[nodejs.Node]:
        named = nodejs.configured_node(self._container_node, self.places)
        return [*filter(None, [named]), *self.nodes]

    @cached_property
    def pythons(self) -> list[pythons.Python]:
        return pythons.find_pythons(self.places)

    @cached_property
    def uvs(self) -> list[uv.Uv]:
        return list(uv.find_uvs(self.places))


class Lacks:
    """Holds a plan's steps against this machine. `root` is the working tree."""

    def __init__(self, home: Home, config: Config, root: Path, uses_containers: bool) -> None:
        self._home, self._config, self._root = home, config, root
        self._uses_containers = uses_containers
        self._machines: dict[str, _Machine] = {}  # by runner
        self._actions: dict[Reference, Action | None] = {}
        self._may_fetch = True

    def warnings(self, previews: Sequence[JobPreview]) -> list[Forewarning]:
        found: dict[Forewarning, None] = {}
        for job in previews:
            if job.verdict not in ("run", "maybe") or not job.runner:
                continue
            if job.runner.name not in self._machines:
                places = Places({**os.environ, **job.runner.env}, self._home.tools)
                self._machines[job.runner.name] = _Machine(places, self._config.containers.node)
            machine, doubt = self._machines[job.runner.name], ""
            if job.runner.setup or job.runner.backend == "slurm":
                doubt = f'unless the runner "{job.runner.name}" has more than this shell, '
            for line, lack in self._of_job(job, machine):
                found[Forewarning(job.workflow.path, line, f"{doubt}{lack}")] = None
        return list(found)

    def _of_job(self, job: JobPreview, machine: _Machine) -> Iterator[tuple[int, str]]:
        image = (job.plan and job.plan.image) or (job.runner and job.runner.image)
        is_boxed = bool(image) and self._uses_containers
        steps = self._walk(job, machine, job.job.steps, job.steps_resolver(), ())
        for line, step, given, action in islice(steps, _MOST_STEPS):
            lacks = []
            if action and (major := nodejs.named_major(action.using)):
                node = nodejs.choose_node(machine.lent_nodes if is_boxed else machine.nodes, major)
                lacks.append(nodejs.shortfall(node, major, machine.places))
            # A container is offered no tools, and a job without a plan may yet name one.
            if job.plan and not is_boxed and isinstance(step.action, RemoteReference):
                lacks += self._of_setup(step.action.repository.lower(), given, job, machine)
            yield from ((line, f"{written(step.uses)} {lack}") for lack in lacks if lack)

    def _of_setup(
        self, action: str, given: Object, job: JobPreview, machine: _Machine
    ) -> Iterator[str]:
        inputs = {name: value for name, value in given.items() if isinstance(value, str)}
        is_open = any("version" in name for name in given.keys() - inputs.keys())
        if action not in SETUP_ACTIONS or is_open:
            return

        def read(path: str) -> str:
            return requests.read_plain_file(os.path.join(self._root, path))

        if action == SETUP_NODE:
            asked = requests.node_request(inputs, read)
            yield nodejs.setup_shortfall(asked, machine.nodes, machine.places)
        for text, request in requests.python_requests(action, inputs, read):
            yield pythons.shortfall(text, request, machine.pythons, machine.places)
        # A local job gets a missing uv from PyPI, which a compute node may not reach.
        if action == SETUP_UV and job.runner and job.runner.backend == "slurm":
            wanted = requests.uv_request(inputs, read)
            if wanted is not None and not uv.choose_uv(machine.uvs, wanted):
                yield uv.shortfall(wanted, machine.places)

    def _walk(
        self,
        job: JobPreview,
        machine: _Machine,
        steps: tuple[Step, ...],
        resolver: Resolver,
        callers: tuple[Step, ...],
    ) -> Iterator[tuple[int, Step, Object, Action | None]]:
        """Yields each `uses:` step under the workflow's line, with those inside its action."""
        for step, given, scope in action_steps(steps, resolver):
            reference = step.action
            origins = [c.action for c in callers if isinstance(c.action, RemoteReference)]
            if isinstance(reference, SiblingReference) and origins:
                reference = replace(origins[-1], path=reference.path)
            if isinstance(reference, RemoteReference):
                reference = job.workflow.pins.locked(reference)
            action = self._action(reference, machine) if reference else None
            yield (*callers, step)[0].span.line, step, given, action
            if action and len(callers) < MAX_NESTING:
                inner = composite_resolver(action, given, scope)
                yield from self._walk(job, machine, action.steps, inner, (*callers, step))

    def _action(self, reference: Reference, machine: _Machine) -> Action | None:
        """None if it cannot be read now. The job reports that, should it still be so."""
        if reference not in self._actions:
            self._actions[reference] = None
            with suppress(RoostError, OSError, ValueError):
                self._actions[reference] = self._read(reference, machine)
        return self._actions[reference]

    def _read(self, reference: Reference, machine: _Machine) -> Action | None:
        if isinstance(reference, LocalReference | SiblingReference):
            return _action_in(self._root / reference.path)
        if not isinstance(reference, RemoteReference) or is_built_in(reference):
            return None
        if reference.folder:
            return _action_in(Path(reference.folder, reference.path))
        tree = cached_tree(self._home, reference)
        # Fetching takes time, and is worth it only where some actions would lack their Node.
        is_current = any(node.major >= nodejs.GITHUB_MAJORS[-1] for node in machine.nodes)
        if not is_current and self._may_fetch:
            # A server that fails once may be out of reach, and would make each action wait.
            self._may_fetch = is_folder(actions_url())
            self._home.prepare()
            remotes = Access(actions_url()).for_action(reference.repository)
            tree = fetch_tree(self._home, reference, remotes)
            self._may_fetch = True
        return _action_in(tree / reference.path) if tree else None


def _action_in(folder: Path) -> Action | None:
    texts = filter(None, (requests.read_plain_file(f"{folder}/{name}") for name in FILE_NAMES))
    return next((load_action(Source(str(folder), text))[0] for text in texts), None)
