"""`roost doctor`: checks this machine, and a compute node of each Slurm runner."""

import argparse
import re
import sys
from functools import partial
from pathlib import Path

from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.config import Config, config_files, load_config
from roost.diagnosis.exchange import Exchange
from roost.diagnosis.machine import Finding, check_machine
from roost.diagnosis.node import report_from_node
from roost.diagnosis.runners import check_runners
from roost.errors import RoostError
from roost.planning.runners import Runner
from roost.store.home import Home

_LOOKS_LIKE = {"ok": "success", "missing": "skipped", "broken": "failure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "slurm: test a compute node even without a Slurm runner; local: test none"
    parser.add_argument("--backend", choices=("local", "slurm"), help=text)
    text = "how long a test job may wait in Slurm's queue, and then take to set up (default: 2)"
    parser.add_argument("--wait", type=_minutes, default=2, metavar="MINUTES", help=text)
    parser.add_argument("--on-node", type=Path, help=argparse.SUPPRESS)  # a test job's one step
    arguments.add_json(parser)


def _minutes(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of minutes, such as 30")
    return float(text)


def main(args: argparse.Namespace) -> int:
    if args.on_node:
        report_from_node(Exchange(args.on_node))
        return 0
    home, pen = Home.locate(), Pen(sys.stderr if args.json else sys.stdout)
    try:
        config, files = load_config(), ", ".join(map(str, config_files()))
        detail = files or "none, so jobs run here; roost init writes one"
        settings = Finding("roost.toml", "ok", detail)
    except RoostError as error:
        config, settings = Config(), Finding("roost.toml", "broken", str(error))
    results = {"this machine": [settings, *check_machine(home, config)]}
    _print(pen, "this machine", results["this machine"])
    runners = [runner for runner in config.runner if runner.backend == "slurm"]
    if args.backend == "slurm" and not runners:
        runners = [Runner("default", backend="slurm")]
    if args.backend == "local" or any(f.state == "broken" for f in results["this machine"]):
        runners = []
    say = partial(print, file=sys.stderr)
    by_runner = check_runners(home, config, runners, args.wait, say) if runners else {}
    for name, findings in by_runner.items():
        place = f"a compute node of the runner {name}"
        results[place] = findings
        _print(pen, place, findings)
    if args.json:
        arguments.print_json(results)
    return int(any(finding.state == "broken" for found in results.values() for finding in found))


def _print(pen: Pen, place: str, findings: list[Finding]) -> None:
    pen.line(pen.paint(f"On {place}:", "bold"))
    for finding in findings:
        symbol = pen.symbol(_LOOKS_LIKE[finding.state])
        pen.line(f"  {symbol} {finding.subject:11} {finding.detail}")
