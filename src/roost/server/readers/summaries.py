"""Job summaries. A job wrote them, so HTML in them stays text and images become links."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from msgspec import Struct

from roost.store.view import JobView, RunView

_MAX_BYTES = 1024**2  # for each step, as on GitHub


class Summary(Struct, frozen=True):
    job: str
    name: str
    markdown: str


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://|mailto:|#", url, re.IGNORECASE))


_MARKDOWN = _Markdown("js-default", {"html": False})


def summaries_of(run: RunView) -> list[Summary]:
    return [Summary(job.key, job.name, text) for job in run.jobs if (text := summary_of(job))]


def summary_of(job: JobView) -> str:
    parts = []
    for path in map(job.attempt.folder.summary, job.attempt.steps) if job.attempt else ():
        if path.is_file():
            with open(path, "rb") as file:
                parts.append(file.read(_MAX_BYTES).decode(errors="replace"))
    return "\n\n".join(parts).strip("\n")


@lru_cache(maxsize=64)
def as_html(markdown: str) -> Markup:
    tokens = _MARKDOWN.parse(markdown)
    for token in tokens:
        if style := token.attrs.pop("style", None):  # Pages allow no inline styles.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        if token.children:
            token.children = [new for child in token.children for new in _sanitised(child)]
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _sanitised(token: Token) -> list[Token]:
    if token.type == "image":
        link = Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
        label = Token("text", "", 0, content=token.content or "image")
        return [*_sanitised(link), label, Token("link_close", "a", -1)]
    if token.type == "link_open":
        token.attrs["rel"] = "nofollow noopener noreferrer"
    return [token]
