"""Follows tainted text through env, step outputs, job outputs and matrices."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from roost.check.engine.analysis.forks import past_gates
from roost.check.engine.analysis.scripts import Script, steps_with_scripts
from roost.check.engine.analysis.shell_taint import ScriptTaints
from roost.check.engine.analysis.taint import Taint, is_free_text, pasted_into, worst
from roost.check.engine.analysis.taint_history import Path, TaintHistory
from roost.check.engine.parsed_file import ParsedFile, cached_per_file
from roost.expressions.tree import (
    Call,
    Expr,
    Index,
    Interpolation,
    Literal,
    Logical,
    access_path,
    children,
)
from roost.workflow.model import Job, Step
from roost.workflow.nodes import (
    Expression,
    Mapping,
    Node,
    Scalar,
    entries,
    expressions_in,
    fields,
    items,
)

# Variables are kept as (_ENV, lower-case name, exact name): a shell minds the case, and `env` not.
_ENV = "$"


class TaintScope(Struct, frozen=True):
    """The tainted values that expressions can read at one place, by lower-case path."""

    history: TaintHistory
    moment: int

    @classmethod
    def current(cls, history: TaintHistory) -> "TaintScope":
        return cls(history, history.now)

    def of(self, expr: Expr, whole: bool = False) -> Taint | None:
        """The taint of the expression's value. With `whole`, that of any of its members counts."""
        if path := access_path(expr):
            return self._read(tuple(map(str.lower, path)), whole)
        match expr:
            case Index():
                return self.of(expr.target, whole)
            case Logical():
                # What && passes on from its earlier operands is empty or false.
                operands = expr.operands if expr.operator == "||" else expr.operands[-1:]
                return worst([self.of(operand, whole) for operand in operands])
            case Interpolation():
                taint = worst([self.of(part) for part in children(expr)])
                constant = "".join(part for part in expr.parts if isinstance(part, str))
                return taint and pasted_into(constant, taint)
            case Call() if expr.arguments:
                return self._result(expr)
        return None

    def of_node(self, node: Node | None) -> Taint | None:
        if type(node) is Scalar:
            return None
        return worst([self.of(expression.tree) for expression in expressions_in(node)])

    def _result(self, call: Call) -> Taint | None:
        first = call.arguments[0]
        if call.name == "tojson":
            taint = self.of(first, True)
            return taint and replace(taint, is_json=True, is_pasted=False)
        if call.name == "fromjson":
            taint = self.of(first)
            return taint and Taint(taint.author, taint.trail)
        if call.name == "case":
            return worst([self.of(a) for a in (*call.arguments[1::2], call.arguments[-1])])
        if call.name not in ("format", "join"):
            return None
        taint = worst([self.of(argument) for argument in call.arguments])
        if taint and call.name == "format" and isinstance(first, Literal):
            template = str(first.value)
            return pasted_into("[" if "[" in template or "{{" in template else "", taint)
        return taint

    def _read(self, path: Path, whole: bool) -> Taint | None:
        if path == ("github", "head_ref") or (whole and path == ("github",)):
            return Taint("outsider", (".".join(path),))
        if path[:2] == ("github", "event") and is_free_text(path[2:], whole):
            return Taint("outsider", (".".join(path),))
        if not self.moment:  # Nothing has been stored.
            return None
        if path[0] == "env" and len(path) == 2 and path[1] != "*":
            return self.history.read((_ENV, path[1]), True, self.moment)
        return self.history.read(path, whole, self.moment)

    def variables_in(self, text: str) -> dict[str, Taint]:
        """The tainted variables that a script with this text can name."""
        names = set(re.findall(r"\w+", text, re.ASCII)) if self.moment else ()
        return {name: t for name in names if (t := self.history.at(_variable(name), self.moment))}


def _variable(name: str) -> Path:
    return _ENV, name.lower(), name


def _set_env(history: TaintHistory, node: Node | None) -> TaintScope:
    """Applies an `env` key, and returns the scope after it."""
    before = TaintScope.current(history)
    for key, value in entries(node):
        if taint := before.of_node(value):
            taint = _stored(taint, value).through(_hop(f"env.{key.text}", key))
        history.change(_variable(key.text), taint)
    return TaintScope.current(history)


class FileTaints(Struct, frozen=True):
    """What is tainted at the top of the file, in each job and in each step."""

    top: TaintScope
    jobs: dict[str, TaintScope] = {}
    steps: dict[int, TaintScope] = {}  # by id() of the step

    def at(self, job: Job | None, step: Step | None) -> TaintScope:
        if step:
            return self.steps[id(step)]
        return self.jobs[job.id] if job else self.top


@cached_per_file
def trace_taints(file: ParsedFile) -> FileTaints:
    workflow, history = file.workflow, TaintHistory()
    for path, taint in _inputs(file):
        history.change(path, taint)
    found = FileTaints(_set_env(history, workflow.env if workflow else None))
    outputs: dict[str, dict[str, Taint]] = {}
    for job in [*(workflow.in_order() if workflow else ()), *file.jobs]:
        if job.id in found.jobs:
            continue
        with history.block():
            for path, taint in _needed(file, job, outputs):
                history.change(path, taint)
            for path, taint in _matrix(job, TaintScope.current(history)).items():
                history.change(path, taint)
            _set_env(history, job.env)
            _follow_steps(file, job, history, found)
            scope = found.jobs[job.id] = TaintScope.current(history)
        outputs[job.id.lower()] = dict(_outputs(job, scope))
    return found


def _needed(
    file: ParsedFile, job: Job, outputs: dict[str, dict[str, Taint]]
) -> Iterator[tuple[Path, Taint]]:
    for need in (need.text.lower() for need in job.needs):
        # A misspelt need is reported elsewhere, and must not hide what lies behind it.
        exists = file.workflow and need in file.workflow.jobs
        meant = need if exists else file.hints.nearest(need, outputs)
        for name, taint in outputs.get(meant or "", {}).items():
            yield ("needs", need, "outputs", name), taint


def _outputs(job: Job, scope: TaintScope) -> Iterator[tuple[str, Taint]]:
    for key, value in entries(job.outputs):
        if taint := scope.of_node(value):
            hop = _hop(f"jobs.{job.id}.outputs.{key.text}", key)
            yield key.text.lower(), _stored(taint, value).through(hop)


def _hop(name: str, node: Node) -> str:
    return f"{name} (line {node.span.line})"


def _stored(taint: Taint, node: Node) -> Taint:
    return replace(taint, stored_at=taint.stored_at or node.span) if taint.is_pasted else taint


def _inputs(file: ParsedFile) -> Iterator[tuple[Path, Taint]]:
    call, dispatch = map(file.triggers.get, ("workflow_call", "workflow_dispatch"))
    callee = file.action or call
    for parameter in callee.inputs if callee else ():
        if parameter.type == "string":
            yield ("inputs", parameter.name.lower()), Taint("caller", (f"inputs.{parameter.name}",))
    for parameter in dispatch.inputs if dispatch else ():
        if parameter.type == "string":
            taint = Taint("dispatcher", (f"inputs.{parameter.name}",))
            yield ("inputs", parameter.name.lower()), taint
            yield ("github", "event", "inputs", parameter.name.lower()), taint


def _matrix(job: Job, scope: TaintScope) -> dict[Path, Taint]:
    matrix = fields(job.strategy).get("matrix")
    leaves = list(_leaves(("matrix", "*"), matrix)) if isinstance(matrix, Expression) else []
    for key, values in entries(matrix):
        path = ("matrix",) if key.text == "include" else ("matrix", key.text.lower())
        leaves += _leaves(path, values) if key.text != "exclude" else ()
    return {
        path: taint.through(_hop(".".join(path).removesuffix(".*"), node))
        for path, node in leaves
        if (taint := scope.of(node.tree))
    }


def _leaves(path: Path, node: Node) -> Iterator[tuple[Path, Expression]]:
    """The expressions in a matrix value, each with the path by which it is read."""
    for item in items(node):
        if isinstance(item, Mapping):
            for key, value in item.entries:
                yield from _leaves((*path, key.text.lower()), value)
        else:
            yield from ((path, expression) for expression in expressions_in(item))


def _follow_steps(file: ParsedFile, job: Job, history: TaintHistory, into: FileTaints) -> None:
    for step, script in steps_with_scripts(file, job):
        own = TaintScope.current(history)
        if step.env:
            with history.block():
                own = _set_env(history, step.env)
        into.steps[id(step)] = own
        may_hold_taint = script and (script.holes or history.now)
        if script and may_hold_taint and ("GITHUB_" in script.text or "::set-" in script.text):
            for path, taint in _left_behind(file, script, own):
                history.change(path, taint)


def _left_behind(file: ParsedFile, script: Script, own: TaintScope) -> Iterator[tuple[Path, Taint]]:
    """The tainted variables and outputs that a script stores for later steps."""
    step = script.step
    for stored in ScriptTaints(script, own.variables_in(script.text), own.of).stored():
        taint = stored.taint and past_gates(file, script.job, step, stored.taint)
        if taint and stored.file == "ENV":
            yield _variable(stored.name), taint.through(_hop(f"env.{stored.name}", script.node))
        elif taint:
            hop = _hop(f"steps.{step.id}.outputs.{stored.name}", script.node)
            yield ("steps", step.id.lower(), "outputs", stored.name.lower()), taint.through(hop)
