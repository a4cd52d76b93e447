"""`roost tests`: lists the flakiest and slowest tests, and those that fail on the base branch."""

import argparse
import sys

import msgspec

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.planning.runners import count_of
from roost.store.home import Home
from roost.store.testing.ranking import Ranking, rankings
from roost.store.testing.trials import all_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "how many tests each list has (default: 10)"
    add("-n", "--limit", type=arguments.positive, default=10, metavar="N", help=text)
    add("--here", action="store_true", help="only those of this repository")
    add("--repository", default="", metavar="OWNER/NAME", help="only those of that one")
    add("--base", default="", metavar="BRANCH", help="default: each repository's default branch")
    arguments.add_folder(parser)
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
    home = Home.locate()
    runs = [r for r in all_trials(home) if args.repository.lower() in ("", r.repository.lower())]
    if args.here:
        from roost.sources.repository import find_root

        root = str(find_root(args.folder))
        projects = {run.project for run in runs if run.directory == root}
        runs = [run for run in runs if run.project in projects]
    ranked = rankings(home, runs, args.limit, args.base)
    if args.json:
        arguments.print_json(msgspec.to_builtins(ranked))
        return 0
    pen = Pen(sys.stdout)
    for place, ranking in enumerate(ranked):
        if place:
            pen.line()
        origin = ranking.directory or "served"
        name = pen.paint(printable(ranking.repository), "bold")
        pen.line(f"{name} {pen.paint(printable(f'({origin})'), 'dim')}")
        _print_known(pen, ranking)
        _print_flakiest(pen, ranking)
        _print_slowest(pen, ranking)
    if not ranked:
        pen.line("No test results yet. Roost reads a job's JUnit XML, or else pytest's output.")
    return 0


def _print_known(pen: Pen, ranking: Ranking) -> None:
    _print_title(pen, f"Failing on {ranking.base}", "" if ranking.known else "none")
    for test in ranking.known:
        commit, good = test.first_failing_commit[:12], test.last_good_commit
        since = (
            f"first failed in {commit}, after {good[:12]}" if good else f"since {commit} or before"
        )
        pen.indented(test.id, 2)
        pen.indented(f"{since} (run {test.first_failing_run})", 6)
        pen.indented(test.message.partition("\n")[0], 6, "dim")
    if more := ranking.known_count - len(ranking.known):
        pen.line(f"  and {more} more; list them with -n {ranking.known_count}")


def _print_flakiest(pen: Pen, ranking: Ranking) -> None:
    _print_title(pen, "Flakiest", "" if ranking.flakiest else "none")
    for test in ranking.flakiest:
        pen.indented(test.id, 2)
        pen.indented(
            f"flaked in {test.flakes} of {count_of(test.runs, 'run')}, last in {test.run}", 6
        )
        pen.indented(test.message.partition("\n")[0], 6, "dim")


def _print_slowest(pen: Pen, ranking: Ranking) -> None:
    hint = "no times are known; give pytest --junitxml=FILE or --durations=N"
    _print_title(pen, "Slowest", "" if ranking.slowest else hint)
    for test in ranking.slowest:
        job = pen.paint(printable(f"in {test.job}"), "dim")
        pen.line(f"  {test.seconds:8.2f}s  {printable(test.id)} {job}")


def _print_title(pen: Pen, title: str, remark: str) -> None:
    pen.line(f"\n{pen.paint(printable(title), 'bold')}{f': {remark}' if remark else ''}")
