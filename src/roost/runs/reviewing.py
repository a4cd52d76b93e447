"""Approves or rejects the jobs of a run that wait for an environment."""

import time
from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.store.journal import Reviewed, ReviewState
from roost.store.lease import wake_coordinator
from roost.store.reviews import (
    MOST_COMMENT_CHARACTERS,
    PendingReview,
    hand_in,
    handed_in,
    pending_reviews,
)
from roost.store.view import JobView, RunView

_SECONDS_TO_ANSWER = 10


class NotAReviewerError(RoostError):
    """A review by somebody whom the environment does not allow one."""


class Review(Struct, frozen=True):
    """What a person says of a run."""

    state: ReviewState
    by: str
    environment: str = ""  # may be left out, if only one is waited for
    comment: str = ""
    may_bypass: bool = False  # so they need not be a reviewer
    keys: Collection[str] = ()  # the jobs that they were shown; without any, all that wait


def review_run(run: RunView, review: Review) -> list[PendingReview]:
    """Hand the review in, and return what it covers."""
    if len(review.comment) > MOST_COMMENT_CHARACTERS:
        raise RoostError(f"a comment may have at most {MOST_COMMENT_CHARACTERS:,} characters")
    covered, reviews = _covered(run, review), []
    made = Reviewed("", review.state, review.by, review.comment.strip())
    for pending in covered:
        objection = pending.objection_to(review.by)
        if objection and not review.may_bypass:
            raise NotAReviewerError(objection)
        reviews += [replace(made, key=job.key, bypassed=bool(objection)) for job in pending.jobs]
    hand_in(run.folder, reviews)
    return covered


def has_unread_reviews(run: RunView) -> bool:
    """Whether a review was handed in that no coordinator has acted on."""
    return any(job.awaited_review and handed_in(run.folder, job.key) for job in run.jobs)


def see_through(run: RunView, take_over: Callable[[], object]) -> bool:
    """Wait a little for a coordinator to read the reviews, and replace a dead one. True once read.

    A turn on a node reads none, since it lacks the environment's secrets, so this outwaits it.
    """
    give_up, has_taken_over = time.monotonic() + _SECONDS_TO_ANSWER, False
    wake_coordinator(run.folder)
    while has_unread_reviews(run):
        if time.monotonic() > give_up:
            return False
        if run.lacks_coordinator and not has_taken_over:
            take_over()
            has_taken_over = True
        time.sleep(0.05)
        run.refresh()
    return True


def _covered(run: RunView, review: Review) -> list[PendingReview]:
    waiting = pending_reviews(run)
    names = {pending.asked.environment.lower(): pending.asked.environment for pending in waiting}
    listed = ", ".join(f'"{name}"' for name in names.values())
    if not review.environment and len(names) > 1:
        raise RoostError(f"run {run.record.id} waits for the environments {listed}; name one")
    covered = [
        replace(pending, jobs=jobs)
        for pending in waiting
        if review.environment.lower() in ("", pending.asked.environment.lower())
        if (jobs := [job for job in pending.jobs if not review.keys or job.key in review.keys])
    ]
    if covered:
        return covered
    if review.environment and review.environment.lower() not in names and names:
        raise RoostError(f'run {run.record.id} waits for {listed}, not "{review.environment}"')
    which = "none of those jobs" if waiting else "no job"
    raise RoostError(f"{which} of run {run.record.id} waits for a review{_last_review(run.jobs)}")


def _last_review(jobs: list[JobView]) -> str:
    if not (reviews := [job.review for job in jobs if job.review]):
        return ""
    last = max(reviews, key=lambda review: review.time)
    return f"; {last.by} {last.state} the last that did"
