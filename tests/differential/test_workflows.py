"""Damaged workflows, beside @actions/workflow-parser. ROOST_TEST_WORKFLOWS sets how many."""

import copy
import json
import os
import random
import re

from roost.workflow.loader import load_workflow
from roost.workflow.source import Source

STEP = {"id": "s", "name": "n", "if": "true", "env": {"A": "b"}, "continue-on-error": True}
WORKFLOW = {
    "name": "n",
    "run-name": "r",
    "on": {"workflow_call": {"inputs": {"i": {"type": "string", "default": "d"}}}},
    "env": {"A": "b"},
    "permissions": {"contents": "read"},
    "concurrency": {"group": "g", "cancel-in-progress": True},
    "defaults": {"run": {"shell": "sh", "working-directory": "w"}},
    "jobs": {
        "a": {
            "name": "n",
            "if": "true",
            "runs-on": ["x"],
            "timeout-minutes": 5,
            "continue-on-error": False,
            "environment": {"name": "e", "url": "u"},
            "strategy": {"fail-fast": False, "max-parallel": 1, "matrix": {"k": [1]}},
            "container": {"image": "i", "env": {"A": "b"}, "ports": ["1"], "options": "o"},
            "outputs": {"o": "v"},
            "env": {"A": "b"},
            "steps": [{**STEP, "run": "r", "shell": "sh"}, {"uses": "a/b@v", "with": {"x": "y"}}],
        },
        "b": {"needs": "a", "runs-on": {"group": "g", "labels": "l"}, "steps": [{"run": "r"}]},
    },
}
READS = "github.a inputs.a vars.a secrets.a env.a needs.a matrix.a steps.a job.a runner.a always()"
VALUES = [None, "", "text", 3, True, [], ["x"], {}, {"x": "y"}, "${{ 1 == }}", "${{ 'x' }}"]
VALUES += [f"${{{{ {read} }}}}" for read in [*READS.split(), "hashFiles('a')"]]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged(rng):
    workflow = copy.deepcopy(WORKFLOW)
    parent, key = rng.choice(list(places(workflow)))
    if (chance := rng.random()) < 0.8:
        parent[key] = rng.choice(VALUES)
    elif chance < 0.9 or isinstance(parent, list):
        del parent[key]
    else:
        parent[rng.choice([key.upper(), "other"])] = parent[key]
    return json.dumps(workflow, indent=1)


def is_explained(message, text):
    """Where the package is not GitHub's last word."""
    line = re.search(r"Line: (\d+)", message)
    written = text.splitlines()[int(line[1]) - 1].strip() if line else ""
    return any(
        (
            # Its own test data refuses these, in cases that it marks as skipped for TypeScript.
            "does not name an action" in message or "the matrix has no values" in message,
            # Its schema allows these, and then its converter trips over them.
            re.search(r"while reading '(job env|step env|input default)'", message),
            # Roost takes an empty image for no container, and empty inputs for none.
            re.fullmatch(r'"(image|inputs)": (""|null),?', written),
        )
    )


def test_damaged_workflows_are_refused_as_by_githubs_package(oracle):
    rng = random.Random(1)
    texts = [damaged(rng) for _ in range(int(os.environ.get("ROOST_TEST_WORKFLOWS", "1000")))]
    unexplained = set()
    for text, theirs in zip(texts, oracle(workflows=texts)["workflows"], strict=True):
        problems = load_workflow(Source("w.yml", text))[1]
        ours = [problem.render() for problem in problems if problem.severity == "error"]
        if bool(ours) != bool(theirs) and not is_explained((ours or theirs)[0], text):
            unexplained.add((ours or theirs)[0])
    assert not unexplained, "\n".join(sorted(unexplained))
