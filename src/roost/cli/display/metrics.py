"""The table of a run's jobs with their last metrics."""

from roost.cli.display.style import Pen, table_lines
from roost.store.metrics import MetricsTable, metrics_tables
from roost.store.view import RunView


def print_metrics(pen: Pen, run: RunView) -> None:
    """Print each table after a blank line. A run in which no job has reported has none."""
    for table in metrics_tables(run):
        pen.line()
        _print_table(pen, table)


def _print_table(pen: Pen, table: MetricsTable) -> None:
    header = ["job", *table.parameters, *table.metrics]
    rows = [[row.job.name, *row.parameters, *row.metrics] for row in table.rows]
    first, *lines = table_lines([header, *rows], range(1 + len(table.parameters), len(header)))
    pen.line(f"  {pen.paint(first, 'bold')}")
    for row, line in zip(table.rows, lines, strict=True):
        pen.line(f"{pen.symbol(row.job.status)} {line}")
