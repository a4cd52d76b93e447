"""Carries out `/roost rerun`, `/roost rerun failed` and `/roost cancel`.

What a command is to do is stored before it is done, and each rerun has a claim. So a command that a
crash cut short goes on with the same runs, and starts none twice.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from roost.ci import log
from roost.ci.launch import launch
from roost.ci.launch.approvals import Approvals
from roost.ci.launch.pull_runs import newest_of_head, runs_of_pull
from roost.ci.report.pr_comment import plain
from roost.ci.report.statuses import jobs_by_workflow
from roost.ci.state.commands import Command
from roost.ci.state.inbox import Outcome, event_key
from roost.ci.state.outbox import Answer
from roost.ci.state.repository import ServedRepository
from roost.errors import RoostError
from roost.forges.base import RefusedError, UnavailableError
from roost.forges.payloads import PullRequest, read_as
from roost.runs.spawn import cancel_detached
from roost.store.record import RunRecord
from roost.store.view import RunView

_RERUN, _RERUN_FAILED, _CANCEL = _KNOWN = ("rerun", "rerun failed", "cancel")
_USAGE = (
    "Roost knows `/roost rerun`, `/roost rerun failed`, `/roost cancel` and "
    "`/roost approve COMMIT`, each alone on a comment's first line."
)
_EDITED = "An edited comment does not count as a command. Write a new one."
_FOR_STRANGERS = "Only people with write access to this repository can give Roost commands."
_SECONDS_FOR_EARLIER_EVENTS = 45
_SECONDS_TO_START_A_RUN = 120  # from when the server hears of a push


class Commands:
    """Takes a repository's commands in the order in which they were written."""

    def __init__(self, repo: ServedRepository, approvals: Approvals) -> None:
        self._repo = repo
        self._approvals = approvals

    def take_all(self) -> None:
        repo = self._repo
        for name, command in sorted(repo.commands.items(), key=lambda item: item[1].comment):
            is_recent = time.time() - command.received < _SECONDS_FOR_EARLIER_EVENTS
            if is_recent and repo.inbox.waiting.names():
                return  # One of them may be the push whose run it means.
            if not repo.commands_done.has(name):
                outcome = self._outcome(command)
                repo.commands_done.put(name, Outcome(outcome))
                what = f"/roost {command.words}" if command.words in _KNOWN else "a command"
                log.info(
                    "%s#%d: %s by %s: %s", repo.name, command.pull, what, command.author, outcome
                )
            repo.commands.remove(name)

    def _outcome(self, command: Command) -> str:
        """Take one command and say how it went. One that can never work must hold up no other."""
        try:
            return self._take(command)
        except (UnavailableError, OSError):
            raise
        except RoostError as error:
            text = "Roost could not carry out this command. The server's log says why."
            self._answer_once(command, "failure", text)
            return f"not done: {error}"
        except Exception as error:
            log.exception("%s: a bug in Roost", self._repo.name)
            return f"not done: a bug in Roost: {error!r}"

    def _take(self, command: Command) -> str:
        repo = self._repo
        if command.runs is None:
            if command.author in ("", repo.forge.bot_login()):  # Any job can speak as the bot.
                return "ignored: it is the bot's"
            if not (pull := self._pull(command.pull)):
                return "ignored: it is not on a pull request"
            if not repo.forge.can_write(repo.name, command.author):
                self._answer_once(command, "refusal", _FOR_STRANGERS)
                return "refused: its author has no write access"
            command = self._decide(command, pull)
            repo.commands.put(str(command.comment), command)
        done, remarks = [], list(command.remarks)
        for run_id in command.runs or ():
            try:
                done.append(self._carry_out(command, run_id))
            except UnavailableError:
                raise
            except RoostError as error:
                remarks.append(f"{self._link(run_id)} was left as it is: {plain(str(error))}")
        text = " ".join([f"@{command.author}", *done, *remarks])
        answer = Answer(command.pull, command.comment, text, is_just_yes=not remarks)
        repo.answers.put(str(command.comment), answer)
        return " ".join([*done, *remarks])

    def _pull(self, number: int) -> PullRequest | None:
        try:
            return read_as(PullRequest, self._repo.forge.pull(self._repo.name, number))
        except RefusedError as error:
            if error.status not in (404, 410):
                raise
            return None

    def _answer_once(self, command: Command, kind: str, text: str) -> None:
        """Answer someone who may be a stranger. Each pull request gets one answer of a kind."""
        repo, name = self._repo, event_key(kind, command.pull)
        if not repo.commands_done.has(name):
            answer = Answer(command.pull, command.comment, text, is_for_a_stranger=True)
            repo.answers.put(name, answer)
            repo.commands_done.put(name, Outcome(text))

    def _decide(self, command: Command, pull: PullRequest) -> Command:
        """Return the command with the runs that it acts on, and its reasons for leaving others."""
        if command.is_edited or command.words not in _KNOWN:
            return replace(command, runs=(), remarks=(_EDITED if command.is_edited else _USAGE,))
        records = list(runs_of_pull(self._repo, pull))
        if command.words == _CANCEL:
            runs = [run for run in self._views(records) if not run.conclusion]
            remarks = [] if runs else ["Nothing to cancel: no run is under way."]
        else:
            runs, remarks = self._to_rerun(pull, records, command.words == _RERUN_FAILED)
        # A command that was read late, as after an outage, did not mean the runs of later pushes.
        forge = self._repo.forge_settings
        latest = command.written + forge.poll_seconds + _SECONDS_TO_START_A_RUN
        meant = [run.record.id for run in runs if run.record.created <= latest]
        later = (run.record.id for run in runs if run.record.id not in meant)
        remarks += (f"{self._link(run_id)} began after this comment." for run_id in later)
        return replace(command, runs=tuple(meant), remarks=tuple(remarks))

    def _to_rerun(
        self, pull: PullRequest, records: list[RunRecord], failed_only: bool
    ) -> tuple[list[RunView], list[str]]:
        sha = pull.head.sha
        if pull.state != "open":
            return [], ["Nothing was rerun: the pull request is closed."]
        if pull.is_from_outside and not self._approvals.allows(pull):
            text = f"this fork's commit is not approved. To run it, comment `/roost approve {sha}`."
            return [], [f"Nothing was rerun: {text}"]
        if not (newest := newest_of_head(records, sha)):
            return [], [f"Nothing to rerun: the newest commit, {sha[:12]}, has no run."]
        runs, remarks = [], []
        for record, paths in newest:
            run = RunView.read(self._repo.home.run(record.id))
            if not run.conclusion:
                hint = "Wait for its end, or comment `/roost cancel` first."
                remarks.append(f"{self._link(record.id)} is still under way. {hint}")
            elif not failed_only or _has_failed(run, paths):
                runs.append(run)
        return runs, remarks if runs or remarks else ["Nothing to rerun: no job has failed."]

    def _views(self, records: list[RunRecord]) -> Iterator[RunView]:
        for record in records:
            with suppress(RoostError):  # just pruned
                yield RunView.read(self._repo.home.run(record.id))

    def _carry_out(self, command: Command, run_id: str) -> str:
        repo, by = self._repo, command.author
        run = RunView.read(repo.home.run(run_id))
        if command.words != _CANCEL:
            key = event_key("command", command.comment, run_id)
            new_id = launch.rerun(repo, run.record, command.words == _RERUN_FAILED, by, key)
            return f"{self._link(new_id)} has started."
        if not run.conclusion:
            reason = "the run was cancelled from the pull request"
            cancel_detached(repo.home, lambda: repo.config, run, reason, False, by)
        return f"{self._link(run_id)} is being cancelled."

    def _link(self, run_id: str) -> str:
        return f"Run {self._repo.server_settings.public_url}/runs/{run_id}"


def _has_failed(run: RunView, paths: set[str]) -> bool:
    """Whether a job of those workflows failed or was cancelled."""
    jobs = (job for path, own in jobs_by_workflow(run).items() if path in paths for job in own)
    return any(job.status in ("failure", "cancelled") for job in jobs)
