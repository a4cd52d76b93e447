"""`roost attach`: follows a run, and takes it over if its coordinator has died."""

import argparse

from roost.cli import arguments, watching
from roost.cli.display.style import Pen
from roost.cli.display.summary import heading
from roost.config import load_config
from roost.runs.lifecycle import take_over
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_secrets(parser)
    arguments.add_watching(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    run, pen = arguments.open_run(args, to_follow=True), Pen(watching.messages_stream(args))
    pen.line(pen.paint(heading(run.record), "bold"))
    if owned := take_over(Home.locate(), load_config(), run.folder, arguments.grant_again(args)):
        owned.detach()
        if not run.has_follow_up:
            pen.line("Its coordinator had died; a new one picks it up.")
    try:
        watching.follow(run, watching.open_display(args, run))
    except KeyboardInterrupt:
        pen.line(f"\nThe run goes on. To stop it: roost cancel {run.record.id}")
        raise
    if run.status == "interrupted" and (last_words := run.folder.coordinator_output).exists():
        pen.indented(last_words.read_text(errors="replace"), 0, "red")
    return watching.report(run, args)
