import pytest

from roost.workflow.action import load_action
from roost.workflow.source import Source


def load(text):
    return load_action(Source("action.yml", text))


def test_a_node_action_has_its_inputs_and_hooks():
    action, problems = load(
        "inputs:\n  token: {required: 'true', default: '${{ github.token }}'}\n"
        "runs: {using: Node24, main: a.js, post: b.js, post-if: success()}"
    )
    (token,) = action.inputs
    assert problems == []
    assert (token.required, token.default.text) == (True, "${{ github.token }}")
    assert (action.using, action.main, action.pre) == ("node24", "a.js", None)
    assert (action.post.entry, action.post.condition.text) == ("b.js", "success()")


def test_a_container_action_has_its_entrypoints():
    action, _ = load("runs: {using: docker, image: Dockerfile, entrypoint: a, pre-entrypoint: b}")
    assert (action.image, action.main, action.pre.entry) == ("Dockerfile", "a", "b")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: a", 'lacks "runs"'),
        ("runs: {using: python, main: a.py}", "not a kind of action"),
        ("runs: {using: node24}", 'lacks "main"'),
        ("runs: {using: composite, steps: [run: a]}", 'lacks "shell"'),
        ("runs: {using: composite, steps: [{run: '${{ secrets.A }}', shell: sh}]}", "secrets"),
    ],
)
def test_what_github_refuses_is_an_error(text, words):
    _, (problem,) = load(text)
    assert problem.severity == "error" and words in problem.message
