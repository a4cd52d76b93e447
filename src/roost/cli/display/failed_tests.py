"""A run's failed tests, by verdict. Those that the change may be to blame for come first."""

from roost.ansi import printable
from roost.cli.display.style import Pen
from roost.planning.runners import count_of
from roost.store.testing.verdicts import Group
from roost.store.view import RunView

_COLOURS = {"new": "red", "unknown": "red", "known": "yellow", "flaky": "yellow"}
_MOST_TESTS, _MOST_TESTS_IN_DETAIL = 10, 50


def print_failed_tests(pen: Pen, run: RunView, groups: list[Group], detailed: bool) -> None:
    most, names_jobs = _MOST_TESTS_IN_DETAIL if detailed else _MOST_TESTS, len(run.jobs) > 1
    for group in groups:
        title = pen.paint(pen.paint(group.title, _COLOURS[group.verdict]), "bold")
        pen.line(f"{title} {pen.paint(printable(f'({group.meaning})'), 'dim')}")
        for failure in group.failures[:most]:
            jobs = pen.paint(printable(f" in {failure.where}"), "dim") if names_jobs else ""
            pen.line(f"  {pen.symbol('failure')} {printable(failure.id)}{jobs}")
            if group.is_suspect:
                pen.indented(failure.excerpt, 6)
            else:
                pen.indented(failure.message.partition("\n")[0], 6, "dim")
        if more := len(group.failures[most:]):
            pen.line(f"  and {more} more: roost show --json {run.record.id}")
        pen.line()


def count_verdicts(groups: list[Group]) -> str:
    total = count_of(sum(len(group.failures) for group in groups), "test")
    return f"{total} failed: " + ", ".join(f"{len(g.failures)} {g.verdict}" for g in groups)
