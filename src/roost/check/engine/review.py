"""Loads one file and applies every rule to it."""

import posixpath

from msgspec import Struct
from msgspec.structs import replace

from roost.check.engine.catalog import RULES
from roost.check.engine.rule import Edit, Finding
from roost.check.engine.subject import Subject, Surroundings
from roost.workflow.action import FILE_NAMES, load_action
from roost.workflow.calls import Callees, link_calls
from roost.workflow.loader import load_workflow
from roost.workflow.nodes import START
from roost.workflow.problems import Problem
from roost.workflow.source import Source


class Defect(Struct, frozen=True):
    problem: Problem
    edits: tuple[Edit, ...] = ()


def is_action_file(path: str) -> bool:
    folder, name = posixpath.split(path)
    return name in FILE_NAMES and posixpath.basename(folder) != "workflows"


def load(source: Source, surroundings: Surroundings) -> tuple[Subject | None, list[Defect]]:
    """`source.path` is relative to the repository's root."""
    callees = Callees()
    model, problems = (load_action if is_action_file(source.path) else load_workflow)(source)
    if model is None:
        return None, list(map(Defect, problems))
    subject = Subject(model, surroundings, callees.workflows)
    if subject.workflow:
        linked = link_calls(subject.workflow, surroundings.repository.workflow, callees)
        # A callee's own problems are reported when it is checked, and an unfetched one has none.
        own = (p for p in linked if p.source.path == source.path and p.severity != "note")
        problems += map(_soften_if_computed, own)
    return subject, list(map(Defect, problems))


def _soften_if_computed(problem: Problem) -> Problem:
    """GitHub does not document what it makes of `uses: ${{ 'text' }}`, so nothing is certain."""
    line = problem.source.lines()[problem.span.line - 1]
    is_computed = "uses:" in line and line.startswith("${{", problem.span.column - 1)
    return replace(problem, severity="warning") if is_computed else problem


def apply_rules(subject: Subject) -> list[Defect]:
    defects: list[Defect] = []
    for rule in RULES.values():
        findings: list[Finding] = []
        try:
            findings.extend(rule.check(subject) if rule.check else ())
        except Exception as error:  # One rule's bug must not hide what the others find.
            message = f"Roost failed while applying this rule: {error!r}"
            findings.append(Finding(START, message, "please report this, with the file"))
        defects += (as_defect(subject.source, rule.name, finding) for finding in findings)
    return defects


def as_defect(source: Source, rule: str, finding: Finding) -> Defect:
    problem = Problem(source, finding.span, rule, finding.message, finding.hint, finding.severity)
    return Defect(problem, finding.edits)


def in_order(defects: list[Defect]) -> list[Defect]:
    """By position, and each once: an alias or a matrix can lead to the same one many times."""
    unique = {(d.problem.span, d.problem.rule, d.problem.message): d for d in defects}
    return sorted(unique.values(), key=lambda d: (d.problem.span.line, d.problem.span.column))
