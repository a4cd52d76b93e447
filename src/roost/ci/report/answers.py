"""Tells the author of a command what came of it: with a thumbs-up, or in a reply."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from roost.ci.report.writes import Write, Writer
from roost.ci.state.outbox import Answer
from roost.ci.state.repository import ServedRepository
from roost.ci.state.write_budget import Priority
from roost.errors import RoostError

ANSWER_MARKER = "<!-- answer of roost"


def answers_to_write(repo: ServedRepository, writer: Writer) -> Iterator[Write]:
    for name, answer in repo.answers.items():
        if writer.gives_up_on(subject := f"the answer to comment {answer.comment}", answer.created):
            repo.answers.remove(name)
        else:
            priority = Priority.PROGRESS if answer.is_for_a_stranger else Priority.RESULT
            send = _react if answer.is_just_yes else _reply
            yield Write(priority, subject, partial(send, repo, name, answer))


def _react(repo: ServedRepository, name: str, answer: Answer) -> None:
    try:
        repo.forge.add_thumbs_up(repo.name, answer.comment)
    except RoostError:  # The forge, or the token, may not do reactions.
        repo.answers.put(name, replace(answer, is_just_yes=False))
    else:
        repo.answers.remove(name)


def _reply(repo: ServedRepository, name: str, answer: Answer) -> None:
    forge, marker = repo.forge, f"{ANSWER_MARKER} to {answer.comment} -->"
    # The forge may have taken one whose own answer never arrived.
    replies = (c for c in forge.comments(repo.name, answer.pull) if c.body.startswith(marker))
    if not any(reply.author == forge.own_login() for reply in replies):
        forge.add_comment(repo.name, answer.pull, f"{marker}\n{answer.markdown}")
    repo.answers.remove(name)
