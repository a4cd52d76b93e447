"""The text of a pull request's comment. It has a section for each workflow."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import median
from textwrap import indent

from roost.ansi import printable
from roost.ci.report.statuses import job_url, outcome, overall
from roost.store.home import Home
from roost.store.logs import last_shown_lines
from roost.store.testing.verdicts import Group, grouped_failures
from roost.store.view import JobView, RunView
from roost.training.measure.baseline import Baselines
from roost.training.measure.figures import figures_of
from roost.training.measure.throughput import show_number

MARKER = "<!-- roost -->"
_LONGEST_COMMENT = 60_000  # GitHub takes 65,536 characters.
_LONGEST_SUMMARY = 8_000
_JOB_ROWS, _FAILURES, _ERRORS, _LOG_LINES = 60, 10, 5, 15
_LOG_CHARACTERS = 3_000
_TESTS, _ROOM_FOR_TESTS = 20, 10_000  # for each verdict
_NEW_FAILURES = re.compile(r"\*\*\d+ new failure")  # how their block starts
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|~&#$!:]")
_VERDICTS = {"success": "passed", "failure": "failed", "pending": "in progress"}


def plain(text: str) -> str:
    """One line that shows as it is written, and mentions nobody."""
    escaped = _PUNCTUATION.sub(lambda match: "\\" + match[0], " ".join(text.split()))
    return escaped.replace("@", "@\u200b")


def fenced(text: str) -> str:
    text = printable(text).strip("\n")
    fence = _more_ticks(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _more_ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def whole_comment(sha: str, sections: Iterable[tuple[str, ...]]) -> str:
    """Join the sections' blocks into a comment. A block that does not fit is left out whole.

    Sections with new failures come first.
    """
    blocks = [f"{MARKER}\n**Roost** for {sha[:12]}"]
    room, has_all = _LONGEST_COMMENT, True
    ordered = sorted(
        dict.fromkeys(sections), key=lambda s: not any(map(_NEW_FAILURES.match, s[1:2]))
    )
    for block in (block for section in ordered for block in section):
        if len(block) + 2 <= room:
            blocks.append(block)
            room -= len(block) + 2
        else:
            has_all = False
    return "\n\n".join(blocks if has_all else [*blocks, "The dashboard has the rest."])


def section_of(
    home: Home, run: RunView, path: str, jobs: list[JobView], public_url: str
) -> tuple[str, ...]:
    state, counts = overall(run, jobs)
    name = next((chosen.name for chosen in run.record.workflows if chosen.path == path), path)
    title = f"[{plain(name)}]({public_url}/runs/{run.record.id})"
    blocks = [f"### {title}: {_VERDICTS.get(state, counts)}"]
    blocks += map(_failed_tests, grouped_failures(run, [job for job in jobs if job.conclusion]))
    # Of a large matrix, the failures matter most.
    shown = sorted(jobs, key=lambda job: len(jobs) > _JOB_ROWS and job.status != "failure")
    rows = [
        f"| [{plain(job.name)}]({job_url(public_url, run, job)}) | {_result(run, job)} |"
        for job in shown[:_JOB_ROWS]
    ]
    if len(jobs) > _JOB_ROWS:
        rows.append(f"| and {len(jobs) - _JOB_ROWS} more | |")
    blocks.append("\n".join(["| Job | Result |", "|---|---|", *rows]))
    blocks += [_failure(job) for job in jobs if job.status == "failure"][:_FAILURES]
    ended = [job for job in jobs if job.conclusion]
    if rows := list(_throughput_rows(home, run, ended)):
        base = plain(run.record.event.read("pull_request", "base", "ref"))
        heading = [f"| Throughput | This commit | {base} | Change |", "|---|--:|--:|--:|"]
        blocks.append("\n".join(heading + rows))
    return (*blocks, *(text for job in ended if (text := _summary(run, job))))


def _result(run: RunView, job: JobView) -> str:
    if job.conclusion:
        return outcome(run, job)
    return "waiting for a review" if job.awaited_review else "…"


def _failed_tests(group: Group) -> str:
    """One verdict's tests. Ids and messages are all in code, where nothing is markup."""
    lines = [f"**{group.title}** ({plain(group.meaning)})"]
    room, shown = _ROOM_FOR_TESTS, 0
    for failure in group.failures[:_TESTS]:
        item = f"- {_code(failure.id)} in {plain(failure.where)}"
        if group.is_suspect and failure.message:
            item += "\n" + indent(fenced(failure.excerpt), "  ", lambda _: True)
        if (room := room - len(item)) < 0:
            break
        lines.append(item)
        shown += 1
    more = len(group.failures) - shown
    return "\n".join([*lines, f"- and {more} more"] if more else lines)


def _code(text: str) -> str:
    ticks = _more_ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _failure(job: JobView) -> str:
    step = job.failed_step
    place = f" at {plain(step.name)}" if step else ""
    lines = [job.reason or (step.reason if step else "")]
    if attempt := job.attempt:
        errors = [note for note in attempt.annotations if note.level == "error"]
        for note in errors[:_ERRORS]:
            where = f"{note.file}:{note.line or 1}: " if note.file else ""
            lines.append(where + note.message[:500])
        if step:
            last = last_shown_lines(attempt.folder.log(step.number), _LOG_LINES)
            lines += ["", "\n".join(last)[-_LOG_CHARACTERS:]]
    kind = " (infrastructure, not the code)" if job.failure_kind == "infrastructure" else ""
    return f"**{plain(job.name)}** failed{place}{kind}:\n" + fenced("\n".join(lines))


def _summary(run: RunView, job: JobView) -> str:
    texts = []
    for step in job.steps:
        with suppress(OSError):
            assert job.attempt
            with open(job.attempt.folder.summary(step.number), errors="replace") as file:
                texts.append(file.read(_LONGEST_SUMMARY + 1))
    if not (text := "\n".join(texts).strip()):
        return ""
    if len(text) > _LONGEST_SUMMARY:
        text = fenced(f"{text[:_LONGEST_SUMMARY]}\n…")  # A cut may leave any markup open.
    elif not run.record.options.trusted:
        text = fenced(text)  # A fork does not get to speak in the server's name.
    return f"**{plain(job.name)}**\n\n{text}"


def _throughput_rows(home: Home, run: RunView, jobs: list[JobView]) -> Iterator[str]:
    if not (measured := [(job, figure) for job in jobs for figure in figures_of(run, job)]):
        return
    branch = run.record.event.read("pull_request", "base", "ref")
    baselines = Baselines(home, run, f"refs/heads/{branch}")
    for job, figure in measured:
        now, base, change = figure.recorded, "not measured", ""
        values = [earlier.value for earlier in baselines.of(figure.leg, now.series, now.unit)]
        if values and (usual := median(values)):
            base = f"{show_number(usual)} {plain(now.unit)}"
            change = f"{now.value / usual - 1:+.1%}"
        value = f"{show_number(now.value)} {plain(now.unit)}"
        yield f"| {plain(job.name)}: {plain(now.series)} | {value} | {base} | {change} |"
