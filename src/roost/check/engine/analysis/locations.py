"""Every node of a file, with the keys that lead to it and what the schema wants there."""

from collections.abc import Iterator

from msgspec import Struct

from roost.check.engine.subject import Subject, once
from roost.workflow import shapes
from roost.workflow.action import action_shape
from roost.workflow.model import Job, Step, flatten
from roost.workflow.nodes import START, Expression, Mapping, Node, Sequence, Span, is_insertion
from roost.workflow.schema import WORKFLOW
from roost.workflow.shapes import Shape


class NodeLocation(Struct, frozen=True):
    node: Node
    keys: tuple[str, ...]  # an item of a list adds "-"
    wanted: tuple[Shape, ...]  # any one of these
    job: Job | None
    step: Step | None
    key_span: Span = START


@once
def all_locations(subject: Subject) -> list[NodeLocation]:
    shape = action_shape(subject.action.using) if subject.action else WORKFLOW
    job = subject.jobs[0] if subject.action else None
    return list(_walk(subject, NodeLocation(subject.root, (), (shape,), job, None)))


@once
def expression_sites(subject: Subject) -> list[tuple[Expression, NodeLocation]]:
    return [
        (site.node, site) for site in all_locations(subject) if isinstance(site.node, Expression)
    ]


def _options(shape: Shape) -> tuple[Shape, ...]:
    while isinstance(shape, shapes.Offering | shapes.Named):
        shape = shape.shape
    return shape.options if isinstance(shape, shapes.OneOf) else (shape,)


def _walk(subject: Subject, site: NodeLocation) -> Iterator[NodeLocation]:
    yield site
    node, job, step = site.node, site.job, site.step
    if isinstance(node, Sequence):
        shape = next((s.item for s in site.wanted if isinstance(s, shapes.ListOf)), shapes.ANYTHING)
        holds_steps = job and site.keys[-1:] in (("steps",), ("parallel",))
        steps = {step.span: step for step in flatten(job.steps)} if job and holds_steps else {}
        for item in node.items:
            inner = NodeLocation(
                item, (*site.keys, "-"), _options(shape), job, steps.get(item.span, step)
            )
            yield from _walk(subject, inner)
    elif isinstance(node, Mapping):
        fields = _fields(node, site.wanted)
        for key, value in node.entries:
            keys = (*site.keys, key.text)
            if subject.workflow and site.keys == ("jobs",):
                job = subject.workflow.jobs.get(key.text.lower())
            shape = fields.known.get(key.text) or fields.others or shapes.ANYTHING
            if isinstance(key, Expression):
                shape = shapes.ANYTHING
                if not is_insertion(key):
                    yield NodeLocation(key, keys, (shapes.STRING,), job, step)
            yield from _walk(
                subject, NodeLocation(value, keys, _options(shape), job, step, key.span)
            )


def _fields(node: Mapping, wanted: tuple[Shape, ...]) -> shapes.Fields:
    for shape in wanted:
        if isinstance(shape, shapes.ByKeys):
            return shape.choose([key.text for key, _ in node.entries])
        if isinstance(shape, shapes.Fields):
            return shape
    return shapes.Fields()
