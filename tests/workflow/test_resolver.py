import pytest

from roost.expressions.evaluator import Scope
from roost.expressions.values import UNKNOWN
from roost.workflow.loader import load_workflow
from roost.workflow.problems import InvalidFileError
from roost.workflow.resolver import NotYetKnownError, Resolver
from roost.workflow.schema import RUNS_ON
from roost.workflow.source import Source


def resolve(lines, success=True, **variables):
    source = Source("a.yml", f"on: push\njobs:\n  a:\n    steps: [run: a]\n    {lines}\n")
    workflow, _ = load_workflow(source)
    functions = {"success": lambda: success, "always": lambda: True}
    return workflow.jobs["a"], Resolver(source, Scope({"vars": variables}, functions))


def test_a_computed_list_is_spliced_into_the_list_around_it():
    job, resolver = resolve("runs-on: [a, '${{ fromJSON(vars.more) }}']", more='["b", "c"]')
    assert resolver.value(job.runs_on, RUNS_ON, "runs-on") == ["a", "b", "c"]


def test_keys_can_be_computed_and_mappings_inserted():
    env = "env:\n      ${{ vars.key }}: 1\n      ${{ insert }}: ${{ fromJSON(vars.more) }}"
    job, resolver = resolve(env, key="A", more='{"B": true}')
    assert resolver.variables(job.env, "env") == {"A": "1", "B": "true"}


def test_a_result_is_not_evaluated_again():
    job, resolver = resolve("name: ${{ vars.name }}", name="${{ 1 }}")
    assert resolver.text(job.name, "name") == "${{ 1 }}"


def test_a_result_of_the_wrong_kind_names_its_line():
    job, resolver = resolve("timeout-minutes: ${{ vars.minutes }}", minutes="5")
    with pytest.raises(InvalidFileError, match=r"a\.yml:5:22: .* must be a number"):
        resolver.number(job.timeout_minutes, "timeout-minutes")


def test_a_failing_call_is_located_within_the_value():
    job, resolver = resolve("name: a ${{ fromJSON(vars.text) }}", text="[")
    with pytest.raises(InvalidFileError, match=r"a\.yml:5:17: "):
        resolver.text(job.name, "name")


def test_an_unknown_value_is_not_guessed():
    job, resolver = resolve("name: a ${{ vars.later }}", later=UNKNOWN)
    with pytest.raises(NotYetKnownError):
        resolver.text(job.name, "name")


@pytest.mark.parametrize(
    ("condition", "success", "verdict"),
    [
        ("true", False, False),
        ("always()", False, True),
        ("true", UNKNOWN, None),
        ("false", UNKNOWN, False),
        ("vars.later", True, None),
    ],
)
def test_a_condition_implies_success_unless_it_asks_for_a_status(condition, success, verdict):
    job, resolver = resolve(f"if: {condition}", success, later=UNKNOWN)
    assert resolver.holds(job.condition) is verdict
