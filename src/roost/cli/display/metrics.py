"""The table of a run's jobs with their last metrics."""

from roost.ansi import printable
from roost.cli.display.style import Pen
from roost.store.metrics import MetricsTable, metrics_tables
from roost.store.view import RunView


def print_metrics(pen: Pen, run: RunView) -> None:
    """Print each table after a blank line. A run in which no job has reported has none."""
    for table in metrics_tables(run):
        pen.line()
        _print_table(pen, table)


def _print_table(pen: Pen, table: MetricsTable) -> None:
    from rich.cells import cell_len

    header = ["job", *table.parameters, *table.metrics]
    rows = [[row.job.name, *row.parameters, *row.metrics] for row in table.rows]
    cells = [[" ".join(printable(text).split()) or "-" for text in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def align(column: int, text: str) -> str:
        space = " " * (widths[column] - cell_len(text))
        return space + text if column > len(table.parameters) else text + space

    first, *lines = ("  ".join(align(*cell) for cell in enumerate(row)) for row in cells)
    pen.line(f"  {pen.paint(first, 'bold')}")
    for row, line in zip(table.rows, lines, strict=True):
        pen.line(f"{pen.symbol(row.job.status)} {line}")
