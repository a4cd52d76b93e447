"""The jobs that wait for an environment's reviewers, and approving or rejecting them."""

from contextlib import suppress
from functools import partial

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from roost.config import load_config
from roost.errors import RoostError
from roost.runs.reviewing import NotAReviewerError, Review, review_run, see_through
from roost.runs.spawn import take_over_detached
from roost.server.app_state import find_run, runs_of, state_of
from roost.server.controls import as_refusal
from roost.server.principals import principal_of
from roost.server.readers.run_row import RunRow
from roost.server.routing import Body, as_json, get_json, post
from roost.store.journal import ReviewState
from roost.store.reviews import pending_reviews
from roost.store.view import RunView


class _Review(Body, frozen=True):
    environment: str = ""
    comment: str = ""
    jobs: tuple[str, ...] = ()


class ShownReview(Struct, frozen=True):
    """A review that a run waits for, and what one principal can do about it."""

    run: RunRow
    environment: str
    reviewers: tuple[str, ...]
    since: float
    jobs: dict[str, str]  # names, by key
    objection: str  # why they are not one to review it
    may_review: bool  # which in spite of an objection is a bypass


def reviews_of(request: Request, run: RunView) -> list[ShownReview]:
    principal, shown = principal_of(request), []
    is_operator = principal.may("operator", principal.repository_at(run.record.directory))
    for pending in pending_reviews(run):
        objection = pending.objection_to(principal.name)
        if not (objection or is_operator):
            objection = f"{principal.name} lacks the role of operator, which a review takes"
        review = ShownReview(
            run=RunRow.of_view(run),
            environment=pending.asked.environment,
            reviewers=pending.asked.reviewers,
            since=pending.asked.time,
            jobs={job.key: job.name for job in pending.jobs},
            objection=objection,
            may_review=not objection or principal.has_server_token,
        )
        shown.append(review)
    return shown


def waiting_reviews(request: Request) -> list[ShownReview]:
    """Those of all the runs that the principal may read: first their own to make, oldest first."""
    home, found = state_of(request).home, []
    for row in runs_of(request).unfinished():
        with suppress(RoostError):
            found += reviews_of(request, RunView.read(home.run(row.id)))
    return sorted(found, key=lambda review: (bool(review.objection), review.since))


def _review(state: ReviewState, request: Request, body: _Review) -> Response:
    run, principal, home = find_run(request), principal_of(request), state_of(request).home
    may_bypass = principal.has_server_token  # as an administrator may on GitHub
    review = Review(state, principal.name, body.environment, body.comment, may_bypass, body.jobs)
    try:
        covered = review_run(run, review)
    except NotAReviewerError as error:
        raise HTTPException(403, str(error)) from None

    def revive() -> None:
        if not run.record.is_of_a_forge:  # Its repository's thread sees to that one.
            with as_refusal():
                take_over_detached(home, load_config(), run.folder.id)

    see_through(run, revive)
    keys = [job.key for pending in covered for job in pending.jobs]
    return as_json({"id": run.record.id, "state": state, "jobs": keys}, 202)


ROUTES = [
    get_json("/api/reviews", "viewer", waiting_reviews),
    post("/api/runs/{run}/approve", "operator", _Review, partial(_review, "approved")),
    post("/api/runs/{run}/reject", "operator", _Review, partial(_review, "rejected")),
]
