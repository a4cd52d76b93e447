"""How the command line and the dashboard write a row's figures."""

from roost.accounting.totals import Row


def hours(amount: float) -> str:
    if amount >= 100 or not amount:
        return f"{amount:,.0f}"
    return f"{amount:.2f}" if amount >= 0.1 else f"{max(amount, 0.0001):.4f}"


def idle(row: Row) -> str:
    """The idle share, and how much of the hours it speaks for if that is not all."""
    if row.idle_share is None:
        return "not measured"
    measured = round(100 * row.measured_gpu_hours / row.gpu_hours)
    return f"{row.idle_share:.0%}" + (f" ({measured}% measured)" if measured < 100 else "")
