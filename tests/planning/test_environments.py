"""Which refs an environment allows, how its rules are read, and what a preview makes of them."""

import pytest

from roost.config import Config, load_section
from roost.errors import RoostError
from roost.planning.environments import Protection
from roost.planning.preview import Previewer
from roost.planning.runners import Placer
from roost.workflow.calls import Callees
from roost.workflow.loader import load_workflow
from roost.workflow.source import Source
from tests.project import write


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        ("main", ["heads/main"], ["tags/main", "heads/Main", "heads/main2", "heads/a/main"]),
        ("*", ["heads/a"], ["heads/a/b", "tags/a", "pull/1/merge"]),
        ("**", ["heads/a"], ["heads/a/b"]),
        ("**/*", ["heads/a", "heads/a/b/c"], ["pull/1/merge", "tags/v1"]),
        ("release/*", ["heads/release/1.0"], ["heads/release", "heads/release/1/2"]),
        ("release/*/*", ["heads/release/1/2"], ["heads/release/1"]),
        ("a/**/z", ["heads/a/z", "heads/a/b/c/z"], ["heads/a", "heads/b/z", "heads/a/z/y"]),
        ("v?.[0-3]", ["heads/v1.2"], ["heads/v1.4", "heads/v.2", "heads/v1x2"]),
        ("[^a]+", ["heads/b+"], ["heads/a+", "heads/bb"]),
        ("refs/pull/*/merge", ["pull/12/merge"], ["pull/12/head", "heads/refs/pull/1/merge"]),
        ("refs/heads/main", ["heads/main"], ["tags/main"]),
    ],
)
def test_a_branch_pattern_matches_as_on_github(pattern, allowed, refused):
    rules = Protection(branches=(pattern,))
    assert [ref for ref in allowed + refused if rules.allows(f"refs/{ref}")] == allowed


def test_tags_and_branches_are_named_apart():
    rules = Protection(tags=("v*",))
    assert rules.allows("refs/tags/v1") and not rules.allows("refs/heads/v1")
    assert rules.refusal("live", "refs/heads/v1").endswith('"live", which allows the tags v*')
    assert Protection().allows("refs/pull/1/merge")


def settings(folder, *texts):
    files = [write(folder / f"{number}.toml", text) for number, text in enumerate(texts)]
    return load_section(None, Config, files).environments_by_name


SITE = '[environments.Live]\nreviewers = ["alice"]\nbranches = ["main"]\nprevent-self-review = true'


@pytest.mark.parametrize(
    "rule", ["reviewers = []", 'reviewers = ["me"]', 'tags = ["*"]', "prevent-self-review = false"]
)
def test_a_user_cannot_change_a_rule_of_the_sites(tmp_path, rule):
    with pytest.raises(RoostError, match=r'1\.toml:3: the environment "Live" has its .* already'):
        settings(tmp_path, SITE, f"# Mine\n[environments.LIVE]\n{rule}")


def test_a_user_adds_to_the_sites_environment_in_any_case(tmp_path):
    own = '[environments.live]\nvars = {A = "1"}\nreviewers = ["me"]'
    live = settings(tmp_path, '[environments.Live]\nbranches = ["main"]', own)["live"]
    assert (live.vars, live.reviewers, live.branches) == ({"A": "1"}, ("me",), ("main",))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('reviewers = "alice"', "expected `array`"),
        ('reviewers = ["@alice"]', "without @"),
        ('reviewers = ["acme/admins"]', "teams cannot review"),
        ("branches = []", "allow nothing"),
        ('reviewer = ["alice"]', 'did you mean "reviewers"'),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(tmp_path, rule, message):
    with pytest.raises(RoostError, match=rf"0\.toml:[23]: .*{message}"):
        settings(tmp_path, f"# Site\n[environments.live]\n{rule}")


def test_a_preview_foretells_the_wait_and_the_refusal():
    text = """
        on: push
        jobs:
          a: {X, environment: Live, outputs: {to: x}}
          b: {X, environment: {name: tagged}}
          c: {X, needs: b}
          d: {X, needs: a, environment: "${{ needs.a.outputs.to }}"}
    """.replace("X", "runs-on: linux, steps: [run: x]")
    workflow, _ = load_workflow(Source("w", text))
    rules = {"live": Protection(reviewers=("alice", "bob")), "tagged": Protection(tags=("v*",))}
    contexts = {"github": {"ref": "refs/heads/main"}, "vars": {}, "inputs": {}}
    previews = Previewer(Callees(), Placer((), "linux"), {}, rules).preview(workflow, contexts, ())
    a, b, c, d = sorted(previews, key=lambda job: job.id)
    assert [job.verdict for job in (a, b, c, d)] == ["run", "fail", "skip", "run"]
    assert a.review == 'it waits for a review of the environment "Live" by alice or bob'
    assert b.reason.startswith('refs/heads/main may not deploy to the environment "tagged"')
    assert "may be a protected one" in d.review
