from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from roost.server.chart import chart
from roost.server.graph import lay_out
from roost.server.job_names import JobName
from roost.server.readers.run_outline import ShownJob, ShownWorkflow
from roost.server.readers.throughput import Point, Series
from roost.store.journal import JobConcluded, JobListed
from roost.store.view import JobView


def graph_of(needs, failed=()):
    jobs = {k: JobView(JobListed(k, k, k, "ci.yml", 1, needs=tuple(v))) for k, v in needs.items()}
    for key in failed:
        jobs[key].conclusion = JobConcluded(key, "failure")
    shown = [ShownJob(job, JobName([(key, False)]), "", None) for key, job in jobs.items()]
    return lay_out(ShownWorkflow("ci", "CI", list(jobs.values()), shown))


@given(st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=10))
def test_jobs_stand_right_of_their_needs_and_never_overlap(wanted):
    needs = {str(job): [str(n) for n in own if n < job] for job, own in enumerate(wanted)}
    graph = graph_of(needs)
    cards = {card.job.key: card for card in graph.cards}
    assert all(cards[need].x < cards[job].x for job in needs for need in needs[job])
    for a, b in combinations(graph.cards, 2):
        assert a.x != b.x or a.y + a.height < b.y or b.y + b.height < a.y


def test_a_failed_job_is_at_the_top_of_its_column():
    graph = graph_of({"a": "", "b": "", "c": ""}, failed="c")
    assert [card.job.key for card in sorted(graph.cards, key=lambda card: card.y)] == list("cab")


def test_an_edge_that_a_longer_path_implies_is_left_out():
    assert len(graph_of({"a": "", "b": "a", "c": "ab"}).edges) == 2


RATES = st.floats(0, 1e30)


@given(st.lists(st.tuples(RATES, st.none() | RATES), min_size=1, max_size=60))
def test_any_figures_fit_on_the_chart(figures):
    points = [Point("r", "j", "s", "main", "", True, 0, value, margin) for value, margin in figures]
    drawn = chart(Series("a/b", "net", "images/s", points))
    assert 2 <= len(drawn.ticks) <= 8
    assert len({label for label, _ in drawn.ticks}) == len(drawn.ticks)
    assert all(0 <= dot.y <= drawn.height and dot.x < drawn.width for dot in drawn.dots)
