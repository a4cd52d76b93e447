"""Job summaries: the Markdown that steps wrote, and what a run's page shows of it."""

import zlib
from collections.abc import Iterable, Iterator

from markupsafe import Markup
from msgspec import Struct

from roost.server.markdown_process import Renderer, Source
from roost.server.readers.run_outline import RunOutline, ShownJob
from roost.store.view import JobView

_MAX_BYTES = 1024**2  # for each step, as on GitHub
_SHOWN_OF_A_JOB, _SHOWN_OF_A_RUN = 100_000, 2_000_000  # characters
_RENDERER = Renderer()


class Summary(Struct, frozen=True):
    job: str
    name: str
    markdown: str
    kept_from: str | None


class StepSummary(Struct, frozen=True):
    """Each step's is rendered apart, as on GitHub, so that it cannot break the next one's."""

    digest: str
    markdown: str
    html: Markup | None  # None if it is too costly to render, or pending
    is_pending: bool


class ShownSummary(Struct, frozen=True):
    job: ShownJob
    steps: list[StepSummary]
    is_cut: bool

    @property
    def is_pending(self) -> bool:
        return any(step.is_pending for step in self.steps)


def summaries_of(outline: RunOutline) -> list[Summary]:
    jobs = (outline.by_key[job.key] for job in outline.run.jobs)
    return [
        Summary(job.key, job.ran.name, text, job.origin.run_id if job.origin else None)
        for job in jobs
        if (text := summary_of(job.ran))
    ]


def summary_of(job: JobView) -> str:
    return "\n\n".join(text for _, text in _by_step(job)).strip("\n")


def shown_summaries(jobs: Iterable[ShownJob]) -> list[ShownSummary]:
    """Render as much of the jobs' summaries as a page shows."""
    chosen, room = [], _SHOWN_OF_A_RUN
    for job in jobs:
        sources, is_cut = _first_characters(job, min(room, _SHOWN_OF_A_JOB))
        room -= sum(len(source.markdown) for source in sources)
        if sources or is_cut:
            chosen.append((job, sources, is_cut))
    html = _RENDERER.render([source for _, sources, _ in chosen for source in sources])

    def step(source: Source) -> StepSummary:
        digest = source.digest
        return StepSummary(digest, source.markdown, html.get(digest), digest not in html)

    return [ShownSummary(job, list(map(step, sources)), cut) for job, sources, cut in chosen]


def _first_characters(job: ShownJob, count: int) -> tuple[list[Source], bool]:
    """The start of a job's summary, and whether there is more."""
    sources, prefix = [], f"user-content-{zlib.crc32(job.key.encode()):x}-"
    for step, text in _by_step(job.ran):
        if count:
            sources.append(Source(text[:count], prefix, step))
        if (count := count - len(text)) < 0:
            return sources, True
    return sources, False


def _by_step(job: JobView) -> Iterator[tuple[int, str]]:
    if not (attempt := job.attempt):
        return
    for step in attempt.steps:
        if (path := attempt.folder.summary(step)).is_file():
            with open(path, "rb") as file:
                text = file.read(_MAX_BYTES).decode("utf-8-sig", errors="replace")
            if text.strip():
                yield step, text
