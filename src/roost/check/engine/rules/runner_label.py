import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from roost.check.engine.analysis.legs import Placement, label_span, placements, system_of
from roost.check.engine.analysis.machines import HOSTED, RETIRED
from roost.check.engine.analysis.spelling import slip_for
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.errors import nearest
from roost.workflow.model import Job

_STANDARD = re.compile(
    r"self-hosted|linux|macos|windows|x64|arm|arm64|group:.*|(gpus|gpu-type|nodes|cpus|mem)=.*"
)
_LOOKS_HOSTED = re.compile(r"(ubuntu|windows|macos|linux)-([\d.]+|\w*est)")


def check(subject: Subject) -> Iterator[Finding]:
    around = subject.surroundings
    configured = [label for runner in around.runners for label in runner.labels if label != "*"]
    patterns = [pattern.lower() for pattern in (*around.labels, *configured)]
    for job in subject.jobs:
        for placement in placements(subject)[job.id]:
            yield from _conflicts(job, placement)
            is_in_group = any(label.startswith("group:") for label in placement.labels)
            if is_in_group or "self-hosted" in placement.labels:
                continue
            for label in placement.labels:
                is_known = label in HOSTED or _STANDARD.fullmatch(label)
                if not is_known and not any(fnmatchcase(label, pattern) for pattern in patterns):
                    yield _unknown(job, label)


def _conflicts(job: Job, placement: Placement) -> Iterator[Finding]:
    labels = placement.labels
    named = [label for label in labels if label in HOSTED or label in ("linux", "macos", "windows")]
    hosted = {label for label in labels if label in HOSTED}
    if len(set(map(system_of, named))) > 1 or len(hosted) > 1:
        message = f"a runner must have all the labels, and none is both {named[0]} and {named[-1]}"
        yield Finding(label_span(job, named[-1]), message, "use a matrix to run on each")


def _unknown(job: Job, label: str) -> Finding:
    span = label_span(job, label)
    if RETIRED.fullmatch(label):
        return Finding(span, f"GitHub has retired {label}", f"use {label.partition('-')[0]}-latest")
    match = nearest(label, sorted(HOSTED))
    message = f'GitHub has no runner "{label}"'
    is_variant = label.rpartition("-")[0] in HOSTED  # as larger runners tend to be named
    if match and not is_variant and (slip_for(label, [match]) or _LOOKS_HOSTED.fullmatch(label)):
        return Finding(span, message, f'did you mean "{match}"?')
    hint = "if it is your own, list it under [check] labels in roost.toml"
    return Finding(span, message, hint, "note")


RULE = Rule(
    "runner-label",
    "`runs-on` has a label that is retired, misspelt or at odds with another.",
    """A job whose labels no runner has waits for a day and then fails. Labels are resolved for each
leg of the matrix. Those of the runners in `roost.toml`, those under `[check] labels`, and any
beside `self-hosted` are taken as yours. Another unknown label is a note, unless it looks like a
slip for one of GitHub's.""",
    check,
)
