"""Reviews of the jobs that wait for an environment: who may make one, and how it is handed in.

Only the coordinator writes the journal, so a review is first a file in the run's `reviews`. A job's
file can be written once: of two reviewers, the first decides.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.values import Value
from roost.store.files import fresh, write_once
from roost.store.journal import ReviewAsked, Reviewed
from roost.store.run_folder import RunFolder, job_folder_name
from roost.store.view import JobView, JournalView

REVIEW_DAYS = 30  # as on GitHub
MOST_COMMENT_CHARACTERS = 1000


class PendingReview(Struct, frozen=True):
    """The jobs of one run that wait for the same reviewers of one environment."""

    asked: ReviewAsked  # of the first
    jobs: list[JobView]

    def objection_to(self, name: str) -> str:
        """Why that person may not review. Empty if they may."""
        asked = self.asked
        if name.lower() in map(str.lower, asked.reviewers):
            return ""
        whose = f'the environment "{asked.environment}"'
        if name.lower() in map(str.lower, asked.barred):
            return f"{name} started this run, and {whose} prevents self-review"
        others = f"; ask {' or '.join(asked.reviewers)}" if asked.reviewers else ""
        return f"{name} is not a reviewer of {whose}{others}"


def pending_reviews(run: JournalView) -> list[PendingReview]:
    """What waits for a review now, oldest first."""
    found: dict[object, PendingReview] = {}
    for job in run.jobs:
        asked = job.awaited_review
        if asked and not (has_expired(asked) or handed_in(run.folder, job.key)):
            alike = asked.environment.lower(), asked.reviewers
            found.setdefault(alike, PendingReview(asked, [])).jobs.append(job)
    return sorted(found.values(), key=lambda pending: pending.asked.time)


def has_expired(asked: ReviewAsked) -> bool:
    return time.time() > asked.time + REVIEW_DAYS * 86400


def hand_in(run: RunFolder, reviews: Sequence[Reviewed]) -> None:
    """Leave reviews for the coordinator. Raises if another was first."""
    for review in reviews:
        file = _file(run, review.key)
        file.parent.mkdir(exist_ok=True)
        is_first = write_once(file, msgspec.json.encode(review), durable=True)
        if not is_first and (other := handed_in(run, review.key)):
            raise RoostError(f"{other.by} has just reviewed it, and it is {other.state}")


def handed_in(run: RunFolder, key: str) -> Reviewed | None:
    try:
        return msgspec.json.decode(fresh(_file(run, key)).read_bytes(), type=Reviewed)
    except FileNotFoundError:
        return None


def review_report(job: JobView) -> Value:
    """A job's `review` in the run's JSON."""
    if not (asked := job.review_asked):
        return None
    review = job.review
    return {
        "environment": asked.environment,
        "reviewers": list(asked.reviewers),
        "asked": asked.time,
        "state": review.state if review else "unanswered" if job.conclusion else "waiting",
        "by": review.by if review else None,
        "time": review.time if review else None,
        "comment": review.comment if review else "",
        "bypassed": bool(review and review.bypassed),
    }


def _file(run: RunFolder, key: str) -> Path:
    return run.path / "reviews" / job_folder_name(key)
