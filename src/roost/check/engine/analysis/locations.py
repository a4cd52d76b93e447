"""Every node of a file, with the keys that lead to it and what the schema wants there."""

from msgspec import Struct

from roost.check.engine.parsed_file import ParsedFile, cached_per_file, cached_per_job
from roost.workflow import shapes
from roost.workflow.action import action_shape
from roost.workflow.model import Job, Step, flatten
from roost.workflow.nodes import (
    START,
    Expression,
    Mapping,
    Node,
    Scalar,
    Sequence,
    Span,
    is_insertion,
)
from roost.workflow.schema import WORKFLOW
from roost.workflow.shapes import Shape


class NodeLocation(Struct, frozen=True):
    """A node, and where it stands in its file."""

    node: Node
    keys: tuple[str, ...]  # an item of a list adds "-"
    wanted: tuple[Shape, ...]  # any one of these
    job: Job | None
    step: Step | None
    key_span: Span = START


@cached_per_file
def all_locations(file: ParsedFile) -> list[NodeLocation]:
    shape = action_shape(file.action.using) if file.action else WORKFLOW
    job = file.jobs[0] if file.action else None
    found: list[NodeLocation] = []
    _walk(file, NodeLocation(file.root, (), (shape,), job, None), found)
    return found


def locations_of(file: ParsedFile, key: str) -> list[NodeLocation]:
    """The values of this key, wherever it stands."""
    return [location for location in all_locations(file)[1:] if location.keys[-1] == key]


@cached_per_file
def expression_locations(file: ParsedFile) -> list[tuple[Expression, NodeLocation]]:
    return [
        (location.node, location)
        for location in all_locations(file)
        if type(location.node) is Expression
    ]


def _options(shape: Shape) -> tuple[Shape, ...]:
    while type(shape) is shapes.Offering or type(shape) is shapes.Named:
        shape = shape.shape
    return shape.options if type(shape) is shapes.OneOf else (shape,)


def _walk(file: ParsedFile, location: NodeLocation, into: list[NodeLocation]) -> None:
    """Adds the location, and all below it."""
    into.append(location)
    node, job, step = location.node, location.job, location.step
    if type(node) is Sequence:
        shape = next(
            (s.item for s in location.wanted if isinstance(s, shapes.ListOf)), shapes.ANYTHING
        )
        holds_steps = job and location.keys[-1:] in (("steps",), ("parallel",))
        steps = _steps_by_span(file, job) if job and holds_steps else {}
        for item in node.items:
            inner = NodeLocation(
                item, (*location.keys, "-"), _options(shape), job, steps.get(item.span, step)
            )
            _walk(file, inner, into)
    elif type(node) is Mapping:
        fields = _fields(node, location.wanted)
        for key, value in node.entries:
            name = key.text
            keys = (*location.keys, name)
            if file.workflow and location.keys == ("jobs",):
                job = file.workflow.jobs.get(name.lower())
            shape = fields.known.get(name) or fields.others or shapes.ANYTHING
            if type(key) is Expression:
                shape = shapes.ANYTHING
                if not is_insertion(key):
                    into.append(NodeLocation(key, keys, (shapes.STRING,), job, step))
            inner = NodeLocation(value, keys, _options(shape), job, step, key.span)
            if type(value) is Scalar:
                into.append(inner)
            else:
                _walk(file, inner, into)


@cached_per_job
def _steps_by_span(file: ParsedFile, job: Job) -> dict[Span, Step]:
    return {step.span: step for step in flatten(job.steps)}


def _fields(node: Mapping, wanted: tuple[Shape, ...]) -> shapes.Fields:
    for shape in wanted:
        if isinstance(shape, shapes.ByKeys):
            return shape.choose([key.text for key, _ in node.entries])
        if isinstance(shape, shapes.Fields):
            return shape
    return shapes.Fields()
