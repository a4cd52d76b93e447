"""`roost artifacts`: lists or copies a run's artifacts."""

import argparse
import shutil
from pathlib import Path

from roost.ansi import printable
from roost.cli import arguments
from roost.errors import RoostError, suggest
from roost.planning.runners import count_of
from roost.sizes import size
from roost.store.artifacts import list_artifacts
from roost.store.files import tree_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("name", nargs="?", metavar="NAME", help="default: all")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="copy each to DIR/NAME")
    arguments.add_json(parser)
    parser.set_defaults(copy_out=None)  # With --remote, it copies to a path below the user's DIR.


def main(args: argparse.Namespace) -> int:
    run = arguments.open_run(args)
    artifacts = list_artifacts(run.folder)
    names = [artifact.about.name for artifact in artifacts]
    if args.name and args.name not in names:
        hint = suggest(args.name, names) or "it has none"
        raise RoostError(f'run {run.record.id} has no artifact "{args.name}"; {hint}')
    rows = []
    for artifact in (a for a in artifacts if args.name in (None, a.about.name)):
        name, job, path = artifact.about.name, artifact.about.job, artifact.root
        if args.output:
            # Two workflows of one run may each have an artifact of this name.
            workflow = job.partition("/")[0] if names.count(name) > 1 else ""
            inside = Path(workflow, name if name.strip(".") else artifact.folder.name)
            path = args.output / inside
            if args.copy_out:
                args.copy_out(artifact.root, inside)
            elif path.exists():
                raise RoostError(f"{path} exists already; remove it, or name another folder")
            else:
                shutil.copytree(artifact.root, path)
        count, total = len(list(artifact.files())), tree_size(artifact.root)
        row = {"name": name, "job": job, "files": count, "bytes": total, "path": str(path)}
        rows.append(row | {"digest": artifact.about.digest})
        if not args.json:
            print(printable(f"{name}  {count_of(count, 'file')}, {size(total)}  {path}"))
    if args.json:
        arguments.print_json(rows)
    elif not rows:
        print(f"Run {run.record.id} has no artifacts.")
    return 0
