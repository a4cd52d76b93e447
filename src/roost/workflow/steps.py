"""Builds the steps of a job or composite action from their validated nodes."""

import re
from collections import Counter
from functools import lru_cache
from typing import get_args

from msgspec.structs import replace

from roost.workflow.model import Step, StepKind
from roost.workflow.nodes import Expression, Node, Scalar, as_text, fields, items, scalars
from roost.workflow.problems import Report
from roost.workflow.references import ImageReference, Reference, RemoteReference, parse_reference

_KINDS: tuple[StepKind, ...] = get_args(StepKind)
_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,99}")


def check_id(node: Scalar | Expression, report: Report) -> None:
    if node.text.startswith("__"):
        report.add(node.span, "invalid-id", 'ids that start with "__" are reserved', "rename it")
    elif not _ID.fullmatch(node.text):
        hint = "use up to 100 letters, digits, - and _, starting with a letter or _"
        report.add(node.span, "invalid-id", f'"{node.text}" is not a valid id', hint)


def build_steps(node: Node | None, report: Report) -> tuple[Step, ...]:
    return _Builder(report).steps(node)


class _Builder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._ids: dict[str, Scalar] = {}
        self._spellings: list[str] = []  # of the ids
        self._generated: Counter[str] = Counter()

    def steps(self, node: Node | None) -> tuple[Step, ...]:
        return tuple(map(self._step, items(node)))

    def _step(self, node: Node) -> Step:
        keys = fields(node)
        kind: StepKind = next(filter(keys.get, _KINDS), "run")
        written_uses = keys.get("uses")
        uses = written_uses if type(written_uses) is Scalar else None
        action = self._action(uses) if uses else None
        targets = scalars(keys.get("wait") or keys.get("cancel"))
        for target in targets:
            self._check_target(target)
        if isinstance(wait_all := keys.get("wait-all"), Scalar) and wait_all.value is False:
            self._report.add(
                wait_all.span, "syntax", '"wait-all" cannot be false', "remove the step"
            )
        condition, background = keys.get("if"), keys.get("background")
        return Step(
            span=node.span,
            kind=kind,
            id=self._id(keys.get("id"), _id_stem(kind, action)),
            name=as_text(keys.get("name")),
            condition=condition if isinstance(condition, Expression) else None,
            env=keys.get("env"),
            continue_on_error=keys.get("continue-on-error"),
            timeout_minutes=keys.get("timeout-minutes"),
            background=isinstance(background, Scalar) and background.value is True,
            run=as_text(keys.get("run")),
            shell=as_text(keys.get("shell")),
            working_directory=as_text(keys.get("working-directory")),
            uses=uses,
            action=action,
            inputs=keys.get("with"),
            targets=targets,
            members=self._members(keys["parallel"]) if "parallel" in keys else (),
        )

    def _members(self, node: Node) -> tuple[Step, ...]:
        members = self.steps(node)
        for member in members:
            if member.kind not in ("run", "uses") or member.background:
                key = "background" if member.background else member.kind
                message = f'"{key}" is not allowed inside "parallel"'
                self._report.add(member.span, "syntax", message, "move it out of the group")
        return tuple(replace(member, background=True) for member in members)

    def _action(self, uses: Scalar) -> Reference | None:
        reference = parse_reference(uses.text)
        if reference is None:
            hint = "write owner/repo@ref, owner/repo/path@ref, ./path or docker://image"
            self._report.add(uses.span, "action", f'"{uses.text}" does not name an action', hint)
        return reference

    def _check_target(self, target: Scalar) -> None:
        if target.text.lower() not in self._ids:
            hint = self._report.hints.suggest(target.text, self._spellings)
            message = f'no earlier step has the id "{target.text}"'
            self._report.add(target.span, "unknown-step", message, hint or "give that step an id")

    def _id(self, node: Node | None, stem: str) -> str:
        if not isinstance(node, Scalar):
            self._generated[stem] += 1
            count = self._generated[stem]
            return f"__{stem}" if count == 1 else f"__{stem}_{count}"
        check_id(node, self._report)
        if first := self._ids.get(node.text.lower()):
            message = f'the step id "{node.text}" is already used on line {first.span.line}'
            self._report.add(node.span, "duplicate-id", message, "rename one; ids ignore case")
        else:
            self._ids[node.text.lower()] = node
            self._spellings.append(node.text)
        return node.text


@lru_cache(maxsize=256)
def _id_stem(kind: str, action: Reference | None) -> str:
    if isinstance(action, RemoteReference | ImageReference):
        name = action.repository if isinstance(action, RemoteReference) else action.image
        return re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return "self" if action else kind
