"""What a user should know before a run starts: what a job will lack, and its outside effects."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from roost.expressions.tree import access_path, walk
from roost.planning.preview import JobPreview
from roost.planning.step_names import step_name
from roost.workflow.model import Step, flatten
from roost.workflow.nodes import Node, Span, expressions_in, fields, written
from roost.workflow.references import RemoteReference

_COMMAND = r"(?:^|[;&|(`]|\b(?:then|do|else|if|time|xargs|env)\s|-m\s|=\S*\s|\brun\s)\s*"
_PUBLISHERS = r"""(?:twine|hf|huggingface-cli|anaconda)\ upload
    | (?:npm|yarn|pnpm|cargo|poetry|uv|hatch|flit|pdm)\ publish
    | gh\ (?:release|pr|issue)\ (?:create|upload|edit|merge|comment|close|delete)
    | (?:docker|podman|helm|gem)\ push | mkdocs\ gh-deploy | aws\ s3\ (?:cp|sync)"""
_USES_SSH = "uses ssh or scp to reach another machine"
# rsync uses ssh for an argument such as host:path, but not for host::module or rsync://host.
_SSH = r"""(?:(?:sudo|exec|nohup|timeout\s+\S+)\s+)?(?:/usr/bin/)?
    (?: (?:ssh|scp|sftp|sshpass|autossh|ssh-copy-id)\s
      | rsync\b(?:\\\n|[^;&|\n]){0,1000}?\s(?!-)[^\s/:]{1,300}:(?!:|//) )"""
# Each pattern has words without which it cannot match: compiling it would slow a short run.
_IN_SCRIPTS = {
    "uses sudo": (["sudo"], r"sudo\b"),
    "uses Docker": (["docker"], r"(?:sudo\s+)?docker(?:-compose)?\s"),
    "pushes": (["push"], r"git\s(?:[^;&|\n]*\s)?push\b"),
    "publishes": (["upload", "publish", "gh ", "push", "deploy", "aws "], f"(?:{_PUBLISHERS})"),
    _USES_SSH: (["ssh", "scp", "sftp", "rsync"], _SSH),
}
_IN_ACTION_NAMES = {
    "uses Docker": r"^docker/(?!metadata)",
    "pushes": r"git-auto-commit|github-push|add-and-commit|create-pull-request|gh-pages",
    "publishes": r"publish|deploy|-release\b|release-(?:please|action|drafter)|build-push|codecov",
    _USES_SSH: r"/.*\b(?:ssh|scp|sftp|rsync)\b",
}


class Forewarning(Struct, frozen=True):
    path: str
    line: int
    message: str


def forewarnings(
    previews: Sequence[JobPreview],
    secrets: Collection[str],
    environment_secrets: Mapping[str, Collection[str]],
) -> list[Forewarning]:
    """Lists the warnings. Secrets are given by upper-case name, also for each environment."""
    missing: dict[str, Forewarning] = {}
    with_effects: dict[Forewarning, None] = {}
    seen = set()
    workflows = {preview.workflow.path: preview.workflow for preview in previews}
    job_nodes = {path: fields(workflow.root.get("jobs")) for path, workflow in workflows.items()}
    for preview in previews:
        job, path = preview.job, preview.workflow.path
        # A pattern may match a step's name in only some legs.
        leg = path, preview.id, tuple(step.adaptation for step in flatten(job.steps))
        if preview.verdict in ("skip", "fail") or leg in seen:
            continue
        seen.add(leg)
        environment = preview.plan.environment.lower() if preview.plan else ""
        held = {*secrets, *environment_secrets.get(environment, ())}
        for name, span in _secrets_read(preview.workflow.env, job_nodes[path].get(job.id)):
            is_passed = preview.passed_secrets is None or name in preview.passed_secrets
            if is_passed and name not in held:
                message = f"the secret {name} is not set, so it is empty; pass --secret {name}"
                missing.setdefault(name, Forewarning(path, span.line, message))
        if asked := _asks_for_id_token(preview):
            with_effects[asked] = None
        for step in flatten(job.steps):
            if step.adaptation:
                message = f'"{step_name(step)}" {step.adaptation}'
                with_effects[Forewarning(path, step.span.line, message)] = None
            if not step.is_skipped and (effects := _effects(step)):
                message = f"this step {' and '.join(effects)}"
                with_effects[Forewarning(path, step.span.line, message)] = None
    return [*missing.values(), *with_effects]


def _asks_for_id_token(preview: JobPreview) -> Forewarning | None:
    """The warning for the `permissions` that hold for the job, if they have `id-token: write`."""
    permissions = preview.job.permissions or preview.workflow.permissions
    if permissions is None and preview.caller:
        return _asks_for_id_token(preview.caller)
    level = fields(permissions).get("id-token")
    if level is None or written(level) != "write":
        return None
    message = "id-token: write has no effect here; a step that asks for an OIDC token will fail"
    return Forewarning(preview.workflow.path, level.span.line, message)


def _secrets_read(*nodes: Node | None) -> Iterator[tuple[str, Span]]:
    for expression in (found for node in nodes for found in expressions_in(node)):
        for path in filter(None, map(access_path, walk(expression.tree))):
            if path[0] == "secrets" and len(path) == 2 and path[1] != "*":
                yield path[1].upper(), expression.span


def _effects(step: Step) -> list[str]:
    if isinstance(step.action, RemoteReference) and not step.action.folder:
        name = step.action.repository.lower()
        return [effect for effect, pattern in _IN_ACTION_NAMES.items() if re.search(pattern, name)]
    script = written(step.run)
    return [
        effect
        for effect, (words, pattern) in _IN_SCRIPTS.items()
        if any(word in script for word in words)
        and re.search(_COMMAND + pattern, re.sub(r"(?m)^\s*#.*", "", script), re.M | re.X)
    ]
