"""Keeps a job from the dispatcher until its environment's protection rules are met.

To the state machine such a job is under way, so it keeps its concurrency group and counts towards
`max-parallel`, as on GitHub. It has no spec yet, and so no secrets and no place in any line.
"""

from collections.abc import Callable, Sequence

from roost.coordinator.absent_runs import keys_above
from roost.coordinator.decisions import Start, Stop
from roost.coordinator.specs import SpecWriter
from roost.errors import RoostError
from roost.planning.environments import awaited_review
from roost.planning.runners import Placement
from roost.store.journal import (
    CancelAsked,
    JobConcluded,
    JobLaunched,
    JournalEntry,
    ReviewAsked,
    Reviewed,
)
from roost.store.reviews import REVIEW_DAYS, handed_in, has_expired
from roost.user import login_name


class ProtectedJobs:
    """The jobs that wait for a review. `past` is what earlier coordinators journalled.

    A review that was asked for stands, whatever settings a later coordinator has.
    """

    def __init__(
        self,
        specs: SpecWriter,
        journal: Callable[[ReviewAsked | Reviewed], None],
        past: Sequence[JournalEntry],
    ) -> None:
        self._specs, self._journal = specs, journal
        self._run = specs.home.run(specs.record.id)
        self._asked = {entry.key: entry for entry in past if isinstance(entry, ReviewAsked)}
        self._reviews = {entry.key: entry for entry in past if isinstance(entry, Reviewed)}
        self._launched = {entry.key for entry in past if isinstance(entry, JobLaunched)}
        self._cancels: dict[str, str] = {}  # the reasons, by key
        self._waiting: dict[str, Start] = {}
        self._ended: list[JobConcluded] = []

    @property
    def any_waits(self) -> bool:
        return bool(self._waiting)

    @property
    def has_news(self) -> bool:
        return bool(self._ended)

    @property
    def approved(self) -> set[str]:
        """The environments for which a job was approved, in lower case."""
        keys = (key for key, review in self._reviews.items() if review.state == "approved")
        return {self._asked[key].environment.lower() for key in keys}

    def admits(self, start: Start) -> bool:
        """Whether the job may go to the dispatcher now. If not, it waits here or ends."""
        key, name, ref = start.key, start.plan.environment, self._specs.record.event.ref
        if review := self._reviews.get(key):
            return self._follow(review)
        if key not in self._asked:
            if key in self._launched or self._specs.environment(name).is_open_to(ref):
                return True
            try:
                runner, _ = self._specs.place(start)
            except RoostError:
                return True  # The dispatcher meets the fault too, and nobody is asked in vain.
            if refusal := self._specs.environment(name).refusal(name, ref):
                self._ended.append(JobConcluded(key, "failure", refusal))
                return False
            self._ask(start, runner)
        self._waiting[key] = start
        self._end_if_cancelled(key)
        return False

    def stop(self, stop: Stop) -> None:
        if stop.key in self._waiting:
            self._end(JobConcluded(stop.key, "cancelled", stop.reason))

    def cancel(self, cancel: CancelAsked) -> None:
        """End the waits under a key, also those of `always()` jobs, which could last for weeks."""
        self._cancels.setdefault(cancel.key, cancel.reason)
        for key in list(self._waiting):
            self._end_if_cancelled(key)

    def take_reviews(self, before_approving: Callable[[set[str]], None]) -> list[Start]:
        """Journal the reviews that have been handed in. Returns the jobs that may now start.

        `before_approving` gets what `approved` is about to be.
        """
        reviews = {key: found for key in self._waiting if (found := handed_in(self._run, key))}
        self._reviews |= reviews
        if any(review.state == "approved" for review in reviews.values()):
            before_approving(self.approved)
        for review in reviews.values():
            self._journal(review)
        starts = [self._waiting.pop(key) for key in reviews]
        return [start for start in starts if self._follow(reviews[start.key])]

    def expire(self) -> None:
        for asked in [self._asked[key] for key in self._waiting]:
            if has_expired(asked) and not handed_in(self._run, asked.key):
                reason = f'nobody reviewed the environment "{asked.environment}"'
                self._end(JobConcluded(asked.key, "failure", f"{reason} in {REVIEW_DAYS} days"))

    def collect(self) -> list[JobConcluded]:
        """The jobs that have ended here since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def _ask(self, start: Start, runner: Placement) -> None:
        record, name = self._specs.record, start.plan.environment
        rules = self._specs.environment(name)
        starters = {record.event.started_by.lower(), "" if record.served else login_name().lower()}
        barred = tuple(
            who for who in rules.reviewers if rules.prevent_self_review and who.lower() in starters
        )
        reviewers = tuple(who for who in rules.reviewers if who not in barred)
        hint = "" if record.served else f": roost approve {record.id}"
        reason = f"waiting for {awaited_review(name, reviewers)}{hint}"
        asked = ReviewAsked(start.key, name, reviewers, reason, barred, runner.gpus * runner.nodes)
        self._asked[start.key] = asked
        self._journal(asked)

    def _follow(self, review: Reviewed) -> bool:
        """End a rejected job. True for an approved one."""
        if review.state == "rejected":
            reason = review.describe(self._asked[review.key].environment)
            self._ended.append(JobConcluded(review.key, "failure", reason))
        return review.state == "approved"

    def _end_if_cancelled(self, key: str) -> None:
        for cancelled in ("", *keys_above(key), key):
            if cancelled in self._cancels:
                self._end(JobConcluded(key, "cancelled", self._cancels[cancelled]))
                return

    def _end(self, conclusion: JobConcluded) -> None:
        del self._waiting[conclusion.key]
        self._ended.append(conclusion)
