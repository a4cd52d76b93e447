"""An `action.yml` names a file that is missing, or has keys that do nothing.

All other rules apply to a composite action's steps as they do to a job's. This one covers
the rest of the file: `main`, `pre`, `post` and `image`, outputs without a value, and metadata.
"""

import posixpath

from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.errors import suggest
from roost.workflow.action import Action
from roost.workflow.nodes import START, Scalar, entries, fields, written

_KEYS = ("name", "description", "author", "branding", "inputs", "outputs", "runs")
_INPUT_KEYS = ("description", "required", "default", "deprecationMessage")
_COLORS = ("white", "black", "yellow", "blue", "green", "orange", "red", "purple", "gray-dark")


def check(file: ParsedFile) -> Findings:
    if action := file.action:
        yield from _check_metadata(action)
        yield from _check_files(file, action)


def _check_metadata(action: Action) -> Findings:
    root = action.root
    for name in ("name", "description"):
        if not written(root.get(name)):
            yield Finding(START, f'the action has no "{name}"', "add one", "note")
    for key, _ in root.entries:
        if key.text not in _KEYS:
            message = f'GitHub ignores "{key.text}" in an action'
            yield Finding(key.span, message, suggest(key.text, _KEYS))
    for _, settings in entries(root.get("inputs")):
        for key, _ in entries(settings):
            if key.text == "type":
                message = "an action's inputs are always text"
                yield Finding(key.span, message, 'remove "type"', "note")
            elif key.text not in _INPUT_KEYS:
                message = f'GitHub ignores "{key.text}" in an input'
                yield Finding(key.span, message, suggest(key.text, _INPUT_KEYS))
    for key, settings in entries(root.get("outputs")):
        if action.using == "composite" and "value" not in fields(settings):
            yield Finding(key.span, f'the output "{key.text}" is always empty', 'give it a "value"')
    color = fields(root.get("branding")).get("color")
    if color and written(color).lower() not in _COLORS:
        hint = suggest(written(color), _COLORS)
        yield Finding(color.span, "the Marketplace has no such color", hint, "note")


def _check_files(file: ParsedFile, action: Action) -> Findings:
    runs, folder = fields(action.root.get("runs")), posixpath.dirname(file.source.path)
    for key in ("image",) if action.using == "docker" else ("main", "pre", "post"):
        node = runs.get(key)
        if not isinstance(node, Scalar) or node.text.startswith("docker://"):
            continue
        if key == "image" and "dockerfile" not in node.text.lower():
            message = "this is neither a Dockerfile nor an image"
            yield Finding(node.span, message, f"write docker://{node.text}")
        elif not file.repository.kind(posixpath.join(folder, node.text)):
            message = f"the action has no {node.text}"
            yield Finding(node.span, message, "correct the path, or commit the file")
