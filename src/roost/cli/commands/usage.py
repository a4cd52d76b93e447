"""`roost usage`: shows where the GPU hours go."""

import argparse
import sys

from roost.accounting import wording
from roost.accounting.ledger import all_charges
from roost.accounting.period import Period
from roost.accounting.totals import NAMED_BY, Account, Grouping, Row, add_up
from roost.cli import arguments
from roost.cli.display.style import Pen, table_lines, time_span
from roost.planning.runners import count_of
from roost.store.home import Home

_FIGURES = ("GPU hours", "On hold", "Jobs", "In queue", "Mean wait", "Idle")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "WHEN is an age such as 12h or 30d, a month such as 2026-11, a day such as 2026-11-30, "
        "or a time such as 2026-11-30T18:00. Without a period, all runs count, pruned ones too."
    )
    add = parser.add_argument
    add("--since", default="", metavar="WHEN", help="count from the start of this")
    add("--until", default="", metavar="WHEN", help="count to the end of this")
    add("--by", action="append", choices=NAMED_BY, help="only this table (default: all four)")
    add("--repository", default="", metavar="OWNER/NAME", help="only this repository's runs")
    add("--person", default="", metavar="NAME", help="only the runs that this person started")
    text = "the most rows of a table (default: 20); the JSON has all"
    add("-n", "--limit", type=arguments.positive, default=20, metavar="N", help=text)
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
    period, groupings = Period.parse(args.since, args.until), args.by or list(NAMED_BY)
    account = add_up(all_charges(Home.locate()), period, groupings, args.repository, args.person)
    if args.json:
        arguments.print_json(account)
        return 0
    pen = Pen(sys.stdout)
    if not account.total.jobs:
        is_narrowed = args.since or args.until or args.repository or args.person
        pen.line("No such job has used a GPU." if is_narrowed else "No job has used a GPU yet.")
        return 0
    _print_total(pen, account)
    for grouping, rows in account.by.items():
        pen.line()
        _print_table(pen, NAMED_BY[grouping], rows[: args.limit])
        if rest := rows[args.limit :]:
            hours = wording.hours(sum(row.gpu_hours for row in rest))
            pen.line(pen.paint(f"and {len(rest)} more, with {hours} GPU hours", "dim"))
    return 0


def _print_total(pen: Pen, account: Account) -> None:
    total, ends = account.total, (("since", account.since), ("until", account.until))
    period = "".join(f" {word} {moment}" for word, moment in ends if moment)
    headline = f"{wording.hours(total.gpu_hours)} GPU hours in {count_of(total.jobs, 'job')}"
    pen.line(pen.paint(headline, "bold") + period)
    pen.line(f"Idle: {wording.idle(total)}. In the queue: {time_span(total.queue_seconds)}.")


def _print_table(pen: Pen, columns: tuple[Grouping, ...], rows: list[Row]) -> None:
    table = [[*map(str.capitalize, columns), *_FIGURES]]
    for row in rows:
        names = (getattr(row, column) for column in columns)
        hours = map(wording.hours, (row.gpu_hours, row.held_gpu_hours))
        waits = map(time_span, (row.queue_seconds, row.queue_seconds / row.jobs))
        table.append([*names, *hours, str(row.jobs), *waits, wording.idle(row)])
    header, *lines = table_lines(table, range(len(columns), len(table[0]) - 1))
    pen.line("\n".join([pen.paint(header, "bold"), *lines]))
