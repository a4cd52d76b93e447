"""`roost init`: writes a first roost.toml."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from roost.config import user_file
from roost.diagnosis.first_config import draft_for_cluster, draft_for_machine
from roost.errors import RoostError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "where to write it, or - to print it (default: your own roost.toml)"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=text)
    parser.add_argument(
        "--backend", choices=("local", "slurm"), help="default: slurm, if installed"
    )
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def main(args: argparse.Namespace) -> int:
    on_cluster = args.backend == "slurm" or (args.backend is None and shutil.which("sbatch"))
    try:
        draft = draft_for_cluster(os.environ) if on_cluster else draft_for_machine()
    except RoostError as error:
        raise RoostError(f"{error}; pass --backend local for a file without Slurm") from None
    for warning in draft.warnings:
        print(f"roost init: {warning}", file=sys.stderr)
    path = args.output or user_file()
    if path == Path("-"):
        print(draft.text, end="")
        return 0
    if path.exists() and not args.force:
        raise RoostError(f"{path} exists already; pass --force to replace it, or -o - to compare")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(draft.text)
    print(f"Wrote {path}. Read it through, then try it with: roost doctor")
    return 0
