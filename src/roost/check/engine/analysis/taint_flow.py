"""Follows tainted text through env, step outputs, job outputs and matrices."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from roost.check.engine.analysis.forks import past_gates
from roost.check.engine.analysis.scripts import Script, steps_with_scripts
from roost.check.engine.analysis.shell_taint import ScriptTaints
from roost.check.engine.analysis.taint import Taint, is_free_text, pasted_into, reads, worst
from roost.check.engine.parsed_file import ParsedFile, cached_per_file
from roost.errors import nearest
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
from roost.workflow.nodes import Expression, Mapping, Node, entries, expressions_in, fields, items

_Path = tuple[str, ...]


class TaintScope(Struct, frozen=True):
    """The tainted values that expressions can read at one place, by lower-case path."""

    values: dict[_Path, Taint]
    env: dict[str, Taint] = {}  # by exact name, as a shell sees them

    def of(self, expr: Expr, whole: bool = False) -> Taint | None:
        """The taint of the expression's value. With `whole`, that of any of its members counts."""
        if path := access_path(expr):
            return self._read(tuple(part.lower() for part in path), whole)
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

    def _read(self, path: _Path, whole: bool) -> Taint | None:
        if path == ("github", "head_ref") or (whole and path == ("github",)):
            return Taint("outsider", (".".join(path),))
        if path[:2] == ("github", "event") and is_free_text(path[2:], whole):
            return Taint("outsider", (".".join(path),))
        if path[0] == "env" and len(path) == 2:
            return worst([taint for name, taint in self.env.items() if name.lower() == path[1]])
        return worst([taint for known, taint in self.values.items() if reads(path, known, whole)])

    def with_env(self, node: Node | None) -> "TaintScope":
        env = dict(self.env)
        for key, value in entries(node):
            env.pop(key.text, None)
            if taint := self.of_node(value):
                env[key.text] = _stored(taint, value).through(_hop(f"env.{key.text}", key))
        return TaintScope(self.values, env)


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
    workflow = file.workflow
    found = FileTaints(TaintScope(dict(_inputs(file))).with_env(workflow.env if workflow else None))
    outputs: dict[str, dict[str, Taint]] = {}
    for job in [*(workflow.in_order() if workflow else ()), *file.jobs]:
        if job.id in found.jobs:
            continue
        values = dict(found.top.values)
        for need in (need.text.lower() for need in job.needs):
            # A misspelt need is reported elsewhere, and must not hide what lies behind it.
            meant = need if workflow and need in workflow.jobs else nearest(need, outputs)
            for name, taint in outputs.get(meant or "", {}).items():
                values["needs", need, "outputs", name] = taint
        values |= _matrix(job, TaintScope(values))
        scope = _follow_steps(file, job, TaintScope(values, found.top.env).with_env(job.env), found)
        found.jobs[job.id] = scope
        outputs[job.id.lower()] = dict(_outputs(job, scope))
    return found


def _outputs(job: Job, scope: TaintScope) -> Iterator[tuple[str, Taint]]:
    for key, value in entries(job.outputs):
        if taint := scope.of_node(value):
            hop = _hop(f"jobs.{job.id}.outputs.{key.text}", key)
            yield key.text.lower(), _stored(taint, value).through(hop)


def _hop(name: str, node: Node) -> str:
    return f"{name} (line {node.span.line})"


def _stored(taint: Taint, node: Node) -> Taint:
    return replace(taint, stored_at=taint.stored_at or node.span) if taint.is_pasted else taint


def _inputs(file: ParsedFile) -> Iterator[tuple[_Path, Taint]]:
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


def _matrix(job: Job, scope: TaintScope) -> dict[_Path, Taint]:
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


def _leaves(path: _Path, node: Node) -> Iterator[tuple[_Path, Expression]]:
    """The expressions in a matrix value, each with the path by which it is read."""
    for item in items(node):
        if isinstance(item, Mapping):
            for key, value in item.entries:
                yield from _leaves((*path, key.text.lower()), value)
        else:
            yield from ((path, expression) for expression in expressions_in(item))


def _follow_steps(file: ParsedFile, job: Job, scope: TaintScope, into: FileTaints) -> TaintScope:
    for step, script in steps_with_scripts(file, job):
        own = into.steps[id(step)] = scope.with_env(step.env)
        if script and ("GITHUB_" in script.text or "::set-" in script.text):
            scope = _after(file, job, script, own, scope)
    return scope


def _after(
    file: ParsedFile, job: Job, script: Script, own: TaintScope, scope: TaintScope
) -> TaintScope:
    values, env, step = dict(scope.values), dict(scope.env), script.step
    for stored in ScriptTaints(script, own.env, own.of).stored():
        taint = stored.taint and past_gates(file, job, step, stored.taint)
        if taint and stored.file == "ENV":
            env[stored.name] = taint.through(_hop(f"env.{stored.name}", script.node))
        elif taint:
            hop = _hop(f"steps.{step.id}.outputs.{stored.name}", script.node)
            path = ("steps", step.id.lower(), "outputs", stored.name.lower())
            values[path] = taint.through(hop)
    return TaintScope(values, env)
