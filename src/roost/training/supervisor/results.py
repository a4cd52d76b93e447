"""Publishes throughput: as a stored record, step outputs and a summary."""

import os
from collections.abc import Sequence

import msgspec

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.training.measure.throughput import Estimate, Meter, show_number
from roost.training.request.settings import Settings
from roost.training.supervisor import console
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.preflight import Plan

_BAR = 30


class Throughput(Estimate, frozen=True):
    """One measurement, as a run stores it."""

    series: str
    ranks: int
    nodes: int
    hardware: str


def publish(meter: Meter, settings: Settings, plan: Plan, layout: Layout) -> Throughput | None:
    if not (result := meter.result()):
        if not (settings.scale or settings.fail_below):
            return None
        if settings.program.kind != "script":
            raise RoostError("the benchmark reported no throughput")
        example = '"throughput: 1234.5 samples/s"'
        raise RoostError(f"rank 0 reported no throughput; have it print lines like {example}")
    hardware = plan.hardware(layout)
    shape = f"{count_of(layout.ranks, 'rank')} on {count_of(layout.nodes, 'node')}"
    parts = (settings.series or settings.program.title, plan.framework, shape, hardware)
    series = ", ".join(filter(None, parts)).encode(errors="backslashreplace").decode()
    measured = Throughput(
        result.value, result.margin, result.unit, series, layout.ranks, layout.nodes, hardware
    )
    confidence = "" if result.margin is None else " (95% confidence)"
    lines = [
        f"Per rank: {result.show(layout.ranks)}",
        f"Total on {count_of(layout.ranks, 'rank')}: {result.show()}{confidence}",
    ]
    console.say(*lines)
    console.command("roost-record kind=throughput", msgspec.json.encode(measured).decode())
    if not settings.scale:
        console.summarise("\n".join([series, *lines]), "Throughput")
    return measured


def judge(measurements: Sequence[Throughput | None], settings: Settings) -> bool:
    """Set the outputs, and say whether the job is fast enough."""
    if not (measured := [item for item in measurements if item]):
        return True
    last = measured[-1]
    outputs = {
        "throughput": f"{last.value:.6g}",
        "throughput-per-rank": f"{last.value / last.ranks:.6g}",
        "throughput-margin": "" if last.margin is None else f"{last.margin:.6g}",
        "throughput-unit": last.unit,
    }
    if settings.scale:
        chart = draw_scaling(measured)
        console.say(*chart)
        console.summarise("\n".join(chart), "Scaling")
        outputs["scaling-efficiency"] = f"{efficiency(last, measured[0]):.3f}"
    console.set_outputs(outputs)
    if settings.fail_below is None:
        return True
    from roost.training.measure import baseline

    verdicts = [
        baseline.compare(item, item.series, settings.fail_below, os.environ) for item in measured
    ]
    for verdict in verdicts:
        if verdict.level:
            console.command(verdict.level, verdict.text)
        else:
            console.say(verdict.text)
        console.summarise(verdict.text)
    return all(verdict.level != "error" for verdict in verdicts)


def efficiency(item: Throughput, smallest: Throughput) -> float:
    ideal = smallest.value / smallest.ranks * item.ranks
    return item.value / ideal if ideal else 0


def draw_scaling(measured: Sequence[Throughput]) -> list[str]:
    first = measured[0]
    ideals = [first.value / first.ranks * item.ranks for item in measured]
    widest = max(*ideals, *(item.value for item in measured)) or 1
    rows = [f"{'ranks':>5}  {first.unit:>18}  efficiency  █ measured  ░ short of linear"]
    for item, ideal in zip(measured, ideals, strict=True):
        bar = ("█" * round(_BAR * item.value / widest)).ljust(round(_BAR * ideal / widest), "░")
        margin = "" if item.margin is None else f" ± {show_number(item.margin)}"
        rate = show_number(item.value) + margin
        rows.append(f"{item.ranks:>5}  {rate:>18}  {efficiency(item, first):>10.0%}  {bar}")
    return rows
