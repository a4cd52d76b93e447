import random

from roost.workflow.loader import load_workflow
from roost.workflow.source import Source

JOB = "runs-on: x, steps: [run: a]"


def load(text):
    return load_workflow(Source("a.yml", text))


def test_jobs_are_ordered_by_their_needs_whatever_the_case():
    workflow, problems = load(
        f"on: push\njobs:\n  c: {{needs: B, {JOB}}}\n  b: {{needs: a, {JOB}}}\n  a: {{{JOB}}}"
    )
    assert problems == []
    assert [job.id for job in workflow.in_order()] == ["a", "b", "c"]
    assert [job.id for job in workflow.ancestors(workflow.jobs["c"])] == ["b", "a"]


def test_a_misspelt_filter_is_ignored_as_on_github():
    workflow, problems = load(f"on:\n  push:\n    branch: main\njobs: {{a: {{{JOB}}}}}")
    assert [(problem.span.line, problem.severity) for problem in problems] == [(3, "warning")]
    assert workflow.triggers["push"].filters == {}


def test_needing_a_broken_job_is_no_second_fault():
    _, problems = load(f"on: push\njobs:\n  a: broken\n  b: {{needs: a, {JOB}}}")
    assert [problem.span.line for problem in problems] == [3]


def test_each_faulty_expression_of_a_value_is_reported():
    _, problems = load(f"on: push\nenv:\n  A: ${{{{ 1 + }}}} ${{{{ = }}}}\njobs: {{a: {{{JOB}}}}}")
    assert [(problem.span.line, problem.span.column) for problem in problems] == [(3, 12), (3, 21)]


def test_a_merge_key_is_refused_with_a_reason():
    _, (problem,) = load(f"on: push\nenv: &e {{A: 1}}\njobs: {{a: {{env: {{<<: *e}}, {JOB}}}}}")
    assert (problem.span.line, problem.severity) == (3, "error")
    assert "no merge keys" in problem.hint


def test_the_links_of_cycles_are_reported_and_no_other_needs():
    rng = random.Random(1)
    for _ in range(100):
        needs = {job: rng.sample("abcdef", rng.randrange(3)) for job in "abcdef"}
        jobs = "".join(f"  {job}: {{needs: {names}, {JOB}}}\n" for job, names in needs.items())
        workflow, problems = load(f"on: push\njobs:\n{jobs}")
        assert [tuple(problem.message.split('"')[1::2]) for problem in problems] == [
            (job, need)
            for job, names in needs.items()
            for need in names
            if workflow.jobs[job] in workflow.ancestors(workflow.jobs[need])
        ]


def test_thousands_of_faulty_needs_are_all_reported():
    count = 5000
    jobs = (f"  j{n}: {{runs-on: x, needs: [j{(n + 1) % count}, k{n}]}}\n" for n in range(count))
    _, problems = load("on: push\njobs:\n" + "".join(jobs))
    assert [problem.rule for problem in problems] == ["needs-cycle", "unknown-job"] * count
