"""`roost doctor`: checks this machine, and a compute node of each Slurm runner."""

import argparse
import sys

from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.config import Config, config_files, load_config
from roost.diagnosis.cluster import check_runner
from roost.diagnosis.machine import Finding, check_machine
from roost.errors import RoostError
from roost.planning.runners import Runner
from roost.store.home import Home

_LOOKS_LIKE = {"ok": "success", "missing": "skipped", "broken": "failure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "slurm: test a compute node even without a Slurm runner; local: test none"
    parser.add_argument("--backend", choices=("local", "slurm"), help=text)
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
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
    for runner in runners:
        place = f"a compute node of the runner {runner.name}"
        results[place] = check_runner(home, config, runner)
        _print(pen, place, results[place])
    if args.json:
        arguments.print_json(results)
    return int(any(finding.state == "broken" for found in results.values() for finding in found))


def _print(pen: Pen, place: str, findings: list[Finding]) -> None:
    pen.line(pen.paint(f"On {place}:", "bold"))
    for finding in findings:
        symbol = pen.symbol(_LOOKS_LIKE[finding.state])
        pen.line(f"  {symbol} {finding.subject:11} {finding.detail}")
