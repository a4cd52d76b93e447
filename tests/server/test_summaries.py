from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.server.markdown import to_html
from roost.server.markdown_process import Renderer, Source
from roost.server.readers.summaries import shown_summaries
from roost.store.run_folder import AttemptFolder

REL = {"rel": "nofollow noopener noreferrer"}


def html_of(markdown):
    return to_html(markdown, "job-", 1)


def tags_in(markdown):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(
        (tag, {k: v for k, v in attributes if v})
    )
    parser.feed(html_of(markdown))
    return found


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        (":rocket: :+1: :x: :warning: 12:30:45 :nonesuch:", "🚀 👍 ❌ ⚠️ 12:30:45 :nonesuch:"),
        ("`:x:` <pre>:x:</pre>", "<code>:x:</code> </p><pre>:x:</pre>"),
        ("<table><tr><td colspan=2>:x:</td></tr></table>", '<td colspan="2">❌</td>'),
        ("| a |\n|--:|\n| 1 |", '<td align="right">1</td>'),
        ("one\ntwo", "one<br>\ntwo"),
        ("x<sup>2</sup> <kbd>q</kbd><!-- hidden -->", "<p>x<sup>2</sup> <kbd>q</kbd></p>"),
        ("see www.example.com.", '<a href="http://www.example.com"'),
        ("train.py and setup.sh", "<p>train.py and setup.sh</p>"),
        ("> [!TIP]\r\n> a\r\n", '<div class="markdown-alert markdown-alert-tip">'),
        ("<script>alert(1)</script>", "&lt;script&gt;alert(1)&lt;/script&gt;"),
        ("<textarea>\n\n# a", "&lt;textarea&gt;"),
        ("1 < 2 &amp; `<b>`", "1 &lt; 2 &amp; <code>&lt;b&gt;</code>"),
    ],
)
def test_markdown_is_rendered_as_on_github(markdown, html):
    assert html in html_of(markdown)


@pytest.mark.parametrize(
    "markdown",
    [
        "a <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "<a href='JaVa&#x53;cript:alert(1)'>a</a>",
        "[a][b]\n\n[b]: data:text/html,x",
        "![a](data:image/png;base64,AAAA)",
        "[a](/api/session) [a](//other.example) <a href='\\\\other.example'>a</a> [a](?a=1)",
        "<p id=main class='banner warning' style='color: red' data-keep data-item popover>a</p>",
        "<button data-post=/api/session popovertarget=jobs>a</button>",
        "<form action=https://other.example><input name=token type=password></form>",
        "<svg><a href=x><use href=https://other.example/a.svg /></a></svg>",
        "<video src=https://other.example/a><link rel=stylesheet href=https://other.example/a>",
        "<meta http-equiv=refresh content='0; https://other.example'><base href=/a>",
    ],
)
def test_nothing_is_left_that_could_act_load_or_pose_as_the_dashboard(markdown):
    assert all(tag in (("p", {}), ("a", REL)) for tag in tags_in(markdown))


@pytest.mark.parametrize("image", ["![a](https://b.example/c)", "<img src=https://b.example/c>"])
def test_an_image_becomes_a_link_so_that_nothing_is_fetched(image):
    assert tags_in(f"a {image}") == [("p", {}), ("a", {"href": "https://b.example/c"} | REL)]
    linked = tags_in(f"[{image}](https://d.example)")
    assert linked == [("p", {}), ("a", {"href": "https://d.example"} | REL)]


def test_anchors_lead_only_to_the_jobs_own():
    markdown = '[a](#main) <a name=main></a> <a id="user-content-r0" href="#r0">b</a>'
    anchors = [(own.get("id"), own.get("href")) for _, own in tags_in(markdown)[1:]]
    assert anchors == [(None, "#job-main"), ("job-main", None), ("job-r0", "#job-r0")]


NAMES = ["div", "section", "li", "dd", "p", "b", "a", "table", "td", "svg", "math", "button", "h1"]


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.sampled_from([f"<{end}{name}>" for name in NAMES for end in ("", "/")])))
def test_every_tag_is_closed_in_order(tags):
    open_tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: open_tags.append(tag)
    parser.handle_endtag = lambda tag: open_tags.pop() == tag or pytest.fail(tag)
    parser.feed(html_of("".join(tags)))
    assert not open_tags


def test_text_that_would_take_too_long_or_grow_too_much_is_given_up_and_the_rest_rendered():
    reopened = "<div>" + "".join(f"<b title={n}>" for n in range(1500)) + "</div>" + "<p>a" * 4000
    repeated = f"[a]: https://a.example/{'b' * 2000}\n\n{'[a] ' * 200}"
    sources = [Source(text, "job-", 1) for text in ("*a*", repeated, reopened, "*b*")]
    renderer = Renderer()
    assert len(renderer.render(sources)) == 3
    html = renderer.render(sources)
    expected = ["<p><em>a</em></p>\n", None, None, "<p><em>b</em></p>\n"]
    assert [html[source.digest] for source in sources] == expected


def test_a_long_summary_is_cut_and_a_byte_order_mark_ignored(tmp_path):
    folder = AttemptFolder(tmp_path)
    for step, text in enumerate(["\ufeff# a\r\n", "b" * 100_000, "c"]):
        folder.summary(step).write_text(text)
    job = SimpleNamespace(
        key="a", ran=SimpleNamespace(attempt=SimpleNamespace(folder=folder, steps=range(3)))
    )
    [summary] = shown_summaries([job])
    assert summary.is_cut and summary.steps[0].html == "<h1>a</h1>\n"
    assert [len(step.markdown) for step in summary.steps] == [5, 99_995]
