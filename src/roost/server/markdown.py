"""Turns a job's Markdown into the HTML that GitHub would show.

A job wrote the text, so the sanitiser has the last word. The parsers can take minutes or gigabytes
over crafted text, so the server runs this module as a child process: see `markdown_process`.
"""

import re
import resource
import signal
import sys
import time
from contextlib import suppress
from html import escape
from html.parser import HTMLParser

import emoji
import msgspec
import nh3
from markdown_it import MarkdownIt
from mdit_py_plugins.gfm import gfm_plugin

_MARKDOWN = MarkdownIt("commonmark", {"breaks": True, "maxNesting": 100}).use(gfm_plugin)
# GitHub shows these tags as text, since each would change how all that follows is read.
_SHOWN_AS_TEXT = re.compile(
    r"<(?=/?(?:title|textarea|style|xmp|iframe|noembed|noframes|script|plaintext)(?![^\s/>]))", re.I
)
_SHORTCODE = re.compile(r":[\w+-]+:")
_TAGS = """a abbr b bdo blockquote br caption cite code dd del details dfn div dl dt em figcaption
    figure h1 h2 h3 h4 h5 h6 hr i input ins kbd li mark ol p pre q rp rt ruby s samp small span
    strike strong sub summary sup table tbody td tfoot th thead time tr tt ul var wbr"""
_ATTRIBUTES = {
    "*": {"align", "dir", "lang", "title"},
    "a": {"href", "id"},
    "details": {"open"},
    "input": {"checked"},
    "li": {"id", "value"},
    "ol": {"start", "type"},
    "td": {"colspan", "rowspan", "valign"},
    "th": {"colspan", "rowspan", "valign", "scope"},
}
_ALERTS = {f"markdown-alert-{kind}" for kind in ("note", "tip", "important", "warning", "caution")}
_CLASSES = {
    "div": {"markdown-alert", *_ALERTS},
    "p": {"markdown-alert-title"},
    "li": {"task-list-item", "footnote-item"},
}

_MOST_MEMORY = 512 * 1024**2
_SECONDS_FOR_A_TEXT, _SECONDS_FOR_A_CHARACTER = 0.5, 35e-6  # of CPU time
_SECONDS_FOR_NEW_TEXTS = 2
_MOST_GROWTH = 20  # A link's definition, or an unclosed tag, can be repeated at each use.


def to_html(markdown: str, prefix: str, step: int) -> str:
    """Render one step's summary. Each id starts with `prefix`, so none is the dashboard's."""
    rewriter = _Rewriter(prefix)
    rewriter.feed(_SHOWN_AS_TEXT.sub("&lt;", _MARKDOWN.render(markdown, {"docId": str(step)})))
    rewriter.close()
    cleaner = nh3.Cleaner(
        tags=set(_TAGS.split()),
        attributes=_ATTRIBUTES,
        allowed_classes=_CLASSES,
        set_tag_attribute_values={"input": {"type": "checkbox", "disabled": ""}},
        id_prefix=prefix,
        link_rel="nofollow noopener noreferrer",
        url_schemes={"http", "https", "mailto"},
        url_relative=lambda url: url if url.startswith(f"#{prefix}") else None,
    )
    html = "".join(rewriter.parts)
    # Without a tag that was removed, others may nest anew, and an end tag then closes the page's.
    while (clean := cleaner.clean(html)) != html:
        html = clean
    return html


class _Rewriter(HTMLParser):
    """Expands emoji outside code, turns images into links, and points anchors at prefixed ids."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._prefix = prefix
        self._open = dict.fromkeys(("a", "code", "pre", "tt"), False)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag == "img":
            label = escape(values.get("alt") or "image")
            link = f'<a href="{escape(values.get("src", ""))}">{label}</a>'
            self.parts.append(label if self._open["a"] else link)
        elif tag != "input" or values.get("type") == "checkbox":
            written = "".join(f' {n}="{escape(v)}"' for n, v in self._adapted(values).items())
            self.parts.append(f"<{tag}{written}>")
            if tag in self._open:
                self._open[tag] = True

    def _adapted(self, values: dict[str, str]) -> dict[str, str]:
        if name := values.get("id") or values.get("name"):
            values["id"] = self._anchor(name)
        if values.get("href", "").startswith("#"):
            values["href"] = f"#{self._anchor(values['href'][1:])}"
        if side := re.fullmatch(r"text-align:(\w+)", values.get("style", "")):  # a table's column
            values["align"] = side[1]
        return values

    def _anchor(self, name: str) -> str:
        return self._prefix + name.removeprefix("user-content-")  # which is GitHub's prefix

    def handle_endtag(self, tag: str) -> None:
        if tag not in ("br", "img", "input"):  # A browser reads </br> as a second break.
            self.parts.append(f"</{tag}>")
        if tag in self._open:
            self._open[tag] = False

    def handle_data(self, data: str) -> None:
        if not (self._open["code"] or self._open["pre"] or self._open["tt"]):
            data = _SHORTCODE.sub(lambda code: _EMOJI.get(code[0], code[0]), data)
        self.parts.append(escape(data, quote=False))


_EMOJI = {
    code: character
    for character, about in emoji.EMOJI_DATA.items()
    if about["status"] <= emoji.STATUS["fully_qualified"]
    for code in (about["en"], *about.get("alias", ()))
}


def main() -> None:
    """Read a list of `to_html`'s arguments, and write a line of JSON for each until time is up.

    The kernel ends this process at a text that takes too long. One that grows too much gets null.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # There is a lower limit already, or this is macOS.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    texts = msgspec.json.decode(sys.stdin.buffer.read(), type=list[tuple[str, str, int]])
    for markdown, prefix, step in texts:
        seconds = _SECONDS_FOR_A_TEXT + _SECONDS_FOR_A_CHARACTER * len(markdown)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        html = to_html(markdown, prefix, step)
        signal.setitimer(signal.ITIMER_PROF, 0)
        fits = len(html) <= _MOST_GROWTH * len(markdown) + 1000
        print(msgspec.json.encode(html if fits else None).decode(), flush=True)
        if time.process_time() > _SECONDS_FOR_NEW_TEXTS:
            break


if __name__ == "__main__":
    main()
