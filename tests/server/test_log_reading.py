"""The logs of an ended run, in a browser: copying, searching, links, colours and small screens."""

import re

import pytest
from playwright.sync_api import expect

from tests.project import Project
from tests.server.log_page import colour_of, copied, point_at, row
from tests.server.served import Served

WORKFLOW = r"""
    on: push
    jobs:
      long:
        runs-on: ubuntu-latest
        steps:
          - run: printf '\033[31m'; seq -f 'line %.0f.' 20000; printf '\033[0mplain\n'
      mixed:
        runs-on: ubuntu-latest
        steps:
          - name: First
            run: |
              printf 'a \033[1mbold\033[0m word\n\n\tindented\n'
              echo ::group::Folded; echo hidden; echo ::endgroup::
              printf '\rbar %s%%' 10 50 100; echo
              echo ::warning::careful
          - name: Second
            run: echo last words
      failing:
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v4
          - run: |
              echo ::add-matcher::matcher.json
              seq 200; printf '\rbar %s' 1 2 3; echo
              echo ::group::Lint; echo 'a.py:3: unused'; seq 200; echo 'a.py:30: unused'
              echo ::endgroup::; seq 200
              echo '::error title=Loss::it is nan%0Aat step 7'
              for n in $(seq 100); do echo "wide $n: $(seq -s ' ' $((n * 2)))"; done
              exit 1
"""
MATCHER = """{"problemMatcher": [{"owner": "lint", "severity": "warning",
    "pattern": [{"regexp": "^(.+):(\\\\d+): (.+)$", "file": 1, "line": 2, "message": 3}]}]}"""
ANNOTATED = {"a.py:3": 203, "a.py:30": 404, "Loss": 606}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A server over one run, and over `earlier`, which is stored as earlier releases did it."""
    project = Project(tmp_path_factory.mktemp("logs"))
    project.workflow(WORKFLOW)
    project.write("matcher.json", MATCHER)
    earlier, run = (project.run(code=1)["id"] for _ in range(2))
    for events in (project.roost_home / "runs" / earlier).rglob("events.jsonl"):
        events.write_text(re.sub(r',"log_line":\d+', "", events.read_text()))
    with Served(project) as served:
        served.run, served.earlier = f"/runs/{run}", f"/runs/{earlier}"
        yield served
    project.close()


def numbered(first, last):
    return "\n".join(f"line {number}." for number in range(first, last + 1))


def scroll_to(page, line):
    page.evaluate(f"log.scrollTop = {20 * line - 200}")
    expect(row(page, 1, line)).to_contain_text(f"line {line}.")


@pytest.mark.parametrize(("start", "end"), [(100, 199), (5100, 100)])
def test_a_drag_selects_the_lines_that_scroll_by(page, visit, logs, start, end):
    visit(logs, f"{logs.run}/jobs/ci/long")
    expect(row(page, 1, 1)).to_be_visible()
    scroll_to(page, start)
    point_at(page, 1, start, 5)
    page.mouse.down()
    point_at(page, 1, start + 1)
    scroll_to(page, end)
    point_at(page, 1, end, 5)
    page.mouse.up()
    first, last = sorted((start, end))
    expected = numbered(first, last)[5:].removesuffix(f"{last}.")
    scroll_to(page, 15000)
    assert copied(page) == expected


def test_a_drag_past_the_edge_scrolls_and_selects_only_what_was_seen(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/long")
    point_at(page, 1, 1)
    page.mouse.down()
    page.mouse.move(900, 799)
    page.wait_for_function("() => log.scrollTop > 2000")
    page.mouse.up()
    last = page.evaluate("Math.floor((log.scrollTop + log.clientHeight - 36) / 20)")
    assert copied(page) in (numbered(1, last), numbered(1, last + 1))


def test_shift_extends_a_selection_by_click_and_by_key(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/long")
    point_at(page, 1, 3)
    page.mouse.down()
    page.mouse.up()
    scroll_to(page, 3000)
    row(page, 1, 3000).click(modifiers=["Shift"])
    assert copied(page) == numbered(3, 3000)
    row(page, 1, 3001).click()
    for _ in range(2):
        page.keyboard.press("Shift+ArrowDown")
    assert copied(page) == numbered(3001, 3003)
    point_at(page, 1, 3005, 2)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert copied(page) == "line"


def test_select_all_copies_the_open_steps_and_groups_as_they_are_shown(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/mixed")
    expect(row(page, 2, 1)).to_contain_text("last words")
    page.get_by_label("Show timestamps").click()
    page.locator("#log").press("Control+a")
    before = "First\nScript\na bold word\n\n\tindented\nFolded\n"
    after = "bar 100%\nWarning: careful\nSecond\nScript\nlast words"
    assert copied(page) == before + after
    row(page, 1, 4).get_by_text("Folded").click()
    page.keyboard.press("Control+a")
    assert copied(page) == f"{before}hidden\n{after}"


def test_search_finds_labels_and_open_scripts_but_nothing_overwritten(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/failing")
    page.get_by_label("Search the log").fill("error: EXIT code")
    expect(page.locator("#found")).to_have_text("1 of 1")
    expect(page.locator(".found mark")).to_have_text(["Error: ", "exit code"])
    page.get_by_label("Search the log").fill("bar 2")
    expect(page.locator("#found")).to_have_text("No matches")
    page.locator("#log").press("Home")
    page.locator(".line.script").click()
    page.get_by_label("Search the log").fill("echo ::add-matcher")
    expect(page.locator(".found.command mark")).to_be_in_viewport()


@pytest.mark.parametrize("run", ["run", "earlier"])
def test_an_annotation_leads_to_its_line(page, visit, logs, run):
    def follow(notes, name):
        note = page.locator(f"{notes} .note").filter(has=page.get_by_text(name, exact=True))
        note.locator("a").first.click()
        expect(page.locator(".linked")).to_have_id(f"step:2:{ANNOTATED[name]}")
        expect(page.locator(".linked")).to_be_in_viewport()

    visit(logs, getattr(logs, run))
    follow("#annotations", "a.py:30")
    for name in ANNOTATED:
        follow("#job-notes", name)
    page.locator("#log").press("Home")
    follow("#job-notes", "Loss")


def test_a_jobs_errors_come_before_its_warnings(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/failing")
    notes = page.locator("#job-notes li:has(a) .status")
    expect(notes).to_have_class([re.compile(level) for level in ("error", "warning", "warning")])


def test_the_api_gives_plain_lines_and_searches_from_a_line_on(logs):
    def ask(path, **query):
        return logs.client.get(f"/api{logs.run}/log/{path}", params={"job": "ci/long", **query})

    assert ask("plain", step=1, start=19999).text == "line 19999.\nline 20000.\nplain\n"
    assert ask("plain", step=1, start=5, end=4).text == ""
    found = ask("search", q="line 1999", within="1:19999 7:1").json()
    assert found == {"matches": [{"step": "1", "line": 19999}], "more": False}
    refused = [ask("plain"), ask("plain", step=1, end=0), ask("search", q="a", within="1:x")]
    assert [response.status_code for response in refused] == [400] * 3


def test_a_colour_holds_until_it_is_reset_wherever_the_view_starts(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/long#step:1:20000")
    assert colour_of(page.get_by_text("line 20000.")) == "rgb(198, 40, 47)"
    assert colour_of(page.get_by_text("plain", exact=True)) == colour_of(page.locator("h1"))


def test_a_phone_shows_the_error_and_wraps_lines_until_told_not_to(page, visit, logs):
    def overflows():
        return page.evaluate("log.scrollWidth > log.clientWidth")

    page.set_viewport_size({"width": 375, "height": 553})
    visit(logs, f"{logs.run}/jobs/ci/failing")
    error = page.locator(".line.error .text", has_text="exit code 1")
    expect(error).to_be_in_viewport(ratio=1)
    assert not overflows() and page.locator("#log").bounding_box()["height"] > 250
    page.locator("#log").press("Home")
    assert row(page, 2).bounding_box()["height"] > 40  # Its name wraps too.
    page.keyboard.press("End")
    page.get_by_label("Wrap lines").click()
    expect(error).to_be_in_viewport(ratio=1)
    page.reload()
    expect(error).to_be_in_viewport(ratio=1)
    assert overflows()


def test_wrapped_lines_scroll_by_the_pixel(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/failing")
    page.get_by_label("Wrap lines").click()
    page.reload()
    expect(row(page, 2, 707)).to_contain_text("wide 100:")
    assert row(page, 2, 707).bounding_box()["height"] > 60
    for _ in range(8):
        seen = page.evaluate_handle("document.elementFromPoint(700, 450).closest('.line')")
        before = seen.bounding_box()["y"]
        page.evaluate(
            "async () => { log.scrollTop -= 200; await new Promise(requestAnimationFrame) }"
        )
        assert seen.bounding_box()["y"] == pytest.approx(before + 200, abs=1)


def test_the_keyboard_is_in_the_log_at_once(page, visit, logs):
    visit(logs, f"{logs.run}/jobs/ci/failing")
    expect(page.locator(".cursor")).to_contain_text("exit code 1")
    page.keyboard.press("ArrowUp")
    expect(page.locator(".cursor")).to_contain_text("wide 100:")
    expect(page.locator("#log")).to_be_focused()
