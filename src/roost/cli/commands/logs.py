"""`roost logs`: prints or follows a run's logs."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

from roost.ansi import printable
from roost.cli import arguments, watching
from roost.cli.display.lines import LineDisplay, after_each_line_break, with_times
from roost.errors import RoostError
from roost.store.logs import LogFollower
from roost.store.reruns import origins
from roost.store.view import JobView, RunView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="its id, name or key (default: all)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run ends")
    parser.add_argument(
        "-t", "--timestamps", action="store_true", help="start each line with its time, in UTC"
    )
    parser.add_argument(
        "--rank", type=int, metavar="N", help="the output of one rank of roost train"
    )


def main(args: argparse.Namespace) -> int:
    run = arguments.open_run(args, to_follow=args.follow)
    if args.job and not (args.follow and (run.is_waiting or not run.jobs)):
        arguments.find_jobs(run, args.job)
    is_command = run.record.options.direct is not None
    new_display = partial(
        LineDisplay, sys.stdout, is_command=is_command, timestamps=args.timestamps
    )
    if args.rank is not None:
        _print_rank(run, args)
    elif args.follow and not run.conclusion:
        watching.follow(run, new_display(), args.job)
    else:
        with closing(new_display(wait=args.follow)) as display:
            display.update(_jobs(run, args.job))
    return 0


def _jobs(run: RunView, name: str | None, is_quiet: bool = False) -> list[JobView]:
    """The jobs to print. One that a rerun has kept is read from the run in which it ran."""
    kept, jobs = origins(run), []
    for job in run.find_jobs(name) if name else run.jobs:
        if (origin := kept.get(job.key)) and not is_quiet:
            fate = "" if origin.job else ", which has been pruned with its logs"
            said = f'"{job.name}" is kept from run {origin.run_id}{fate}'
            print(printable(said), file=sys.stderr)
        jobs.append(origin.job if origin and origin.job else job)
    return jobs


def _print_rank(run: RunView, args: argparse.Namespace) -> None:
    followers: dict[object, LogFollower] = {}
    for is_running in watching.looks(run):
        goes_on = args.follow and is_running
        run.refresh()
        jobs = _jobs(run, args.job, is_quiet=goes_on)
        for job, attempt in ((one, attempt) for one in jobs for attempt in one.attempts):
            for step in attempt.steps:
                if (path := attempt.folder.side_log(step, f"rank-{args.rank}")).exists():
                    if path not in followers and len(jobs) + len(job.attempts) > 2:
                        sys.stdout.flush()
                        heading = f"{job.name}, attempt {job.attempts.index(attempt) + 1}:"
                        print(printable(heading), file=sys.stderr)
                    follower = followers.setdefault(path, LogFollower(path))
                    is_last_look = args.follow and not goes_on
                    blocks = follower.rest() if is_last_look else follower.blocks(args.follow)
                    sys.stdout.buffer.writelines(
                        _timed(follower, blocks) if args.timestamps else blocks
                    )
        sys.stdout.flush()
        if not goes_on:
            break
    if not followers:
        raise RoostError(f"run {run.record.id} has no output of rank {args.rank}")


def _timed(follower: LogFollower, blocks: Iterable[bytes]) -> Iterator[bytes]:
    starts_a_line = True
    for label, lines in with_times(follower, blocks):
        yield (label if starts_a_line else b"") + after_each_line_break(lines, label)
        starts_a_line = lines.endswith((b"\n", b"\r"))
