"""`roost approve`: approves or rejects the jobs that wait for an environment's reviewers."""

import argparse

from roost.ansi import printable
from roost.cli import arguments
from roost.config import load_config
from roost.errors import RoostError
from roost.runs.lifecycle import take_over
from roost.runs.reviewing import (
    NotAReviewerError,
    Review,
    has_unread_reviews,
    review_run,
    see_through,
)
from roost.store.home import Home
from roost.store.reviews import pending_reviews
from roost.store.view import RunView
from roost.user import login_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    add = parser.add_argument
    add("--reject", action="store_true", help="fail the jobs instead")
    add("--environment", default="", metavar="NAME", help="which, if the run waits for several")
    add("--comment", default="", metavar="TEXT", help="stored with the review")
    add("--bypass", action="store_true", help="review without being a reviewer, which is recorded")
    arguments.add_secrets(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    home, config, run = Home.locate(), load_config(), arguments.open_run(args)

    def revive() -> None:
        if run.record.is_of_a_forge:  # Only its server has what its jobs are given.
            return
        if owned := take_over(home, config, run.folder, arguments.grant_again(args)):
            owned.detach()

    # An earlier command may have handed its review in, and then lacked a secret to go on with.
    if pending_reviews(run) or not has_unread_reviews(run):
        _review(run, args)
    if not see_through(run, revive):
        hint = "roost serve" if run.record.is_of_a_forge else f"roost attach {run.record.id}"
        print(f"The review is stored, but no coordinator has read it. If none does: {hint}")
    return 0


def _review(run: RunView, args: argparse.Namespace) -> None:
    review = Review(
        state="rejected" if args.reject else "approved",
        by=login_name(),
        environment=args.environment,
        comment=args.comment,
        may_bypass=args.bypass,
    )
    try:
        covered = review_run(run, review)
    except NotAReviewerError as error:
        raise RoostError(f"{error}; --bypass overrides that, and is recorded") from None
    for pending in covered:
        jobs = ", ".join(job.name for job in pending.jobs)
        told = f'{review.state.capitalize()} for "{pending.asked.environment}": {jobs}'
        print(printable(told), flush=True)
