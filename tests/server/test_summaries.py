from html.parser import HTMLParser

import pytest

from roost.server.readers.summaries import as_html


def tags_in(markdown):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(as_html(markdown))
    return found


@pytest.mark.parametrize(
    "markdown",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "[a](JaVa&#x53;cript:alert(1))",
        "<javascript:alert(1)>",
        "[a][b]\n\n[b]: data:text/html,x",
        "![a](data:image/png;base64,AAAA)",
        "[a](/api/session)",
        "[a](//other.example)",
    ],
)
def test_markup_and_unsafe_links_stay_text(markdown):
    assert {tag for tag, _ in tags_in(markdown)} == {"p"}


def test_an_image_becomes_a_link_so_that_nothing_is_fetched():
    link = {"href": "https://other.example/a.png", "rel": "nofollow noopener noreferrer"}
    assert tags_in("![<b>loss</b>](https://other.example/a.png)") == [("p", {}), ("a", link)]


def test_a_table_is_aligned_without_inline_styles():
    assert ("td", {"class": "align-right"}) in tags_in("| a |\n|--:|\n| 1 |")
