import re

from playwright.sync_api import expect

from tests.server.log_page import row


def test_colours_are_shown_and_other_escapes_dropped(page, visit, history):
    visit(history, f"/runs/{history.ci}/jobs/ci/build")
    expect(row(page, 1, 1).locator(".text")).to_have_text("plain red blue")
    styles = (
        row(page, 1, 1)
        .locator(".text span")
        .evaluate_all("""spans => spans.map(span =>
        [span.textContent, getComputedStyle(span).color, getComputedStyle(span).fontWeight])""")
    )
    plain, red, bold, space, blue = styles
    assert red == ["re", "rgb(198, 40, 47)", "400"] and bold == ["d", red[1], "700"]
    assert space[1:] == plain[1:] and blue[1] not in (plain[1], red[1])


def test_groups_and_steps_open_by_mouse_and_keyboard(page, visit, history):
    visit(history, f"/runs/{history.ci}/jobs/ci/build")
    expect(row(page, 1, 5)).to_contain_text("last needle")
    expect(row(page, 1, 3)).to_have_count(0)
    row(page, 1, 2).get_by_text("Packages").click()
    expect(row(page, 1, 3)).to_contain_text("hidden needle")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.url.endswith("#step:1:3")
    page.keyboard.press("ArrowLeft")
    expect(row(page, 1, 2)).to_have_attribute("aria-expanded", "false")
    page.keyboard.press("ArrowLeft")
    expect(row(page, 1)).to_have_attribute("aria-expanded", "false")
    for key in ("j", "ArrowRight"):
        page.keyboard.press(key)
    expect(row(page, "1.rank-1", 1)).to_contain_text("from the other rank")


def test_search_opens_what_hides_a_match(page, visit, history):
    visit(history, f"/runs/{history.ci}/jobs/ci/build")
    page.keyboard.press("/")
    page.keyboard.type("NEEDLE")
    expect(page.locator("#found")).to_have_text("1 of 2")
    expect(page.locator(".found")).to_contain_text("hidden needle")
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    expect(page.locator(".found")).to_contain_text("last needle")
    page.get_by_label("Search the log").fill("far away")
    expect(page.locator(".found mark", has_text="far away")).to_be_in_viewport()
    page.get_by_label("Search the log").fill("red b")
    expect(page.locator("mark")).to_have_text(["re", "d", " ", "b"])
    page.get_by_label("Search the log").fill("(absent")
    expect(page.locator("#found")).to_have_text("No matches")


def test_a_million_lines_are_linked_scrolled_and_searched(page, visit, project, served):
    project.steps("- run: seq -f 'line %.0f.' 1000000")
    visit(served, f"/runs/{project.run()['id']}/jobs/ci/a#step:1:765432")
    expect(page.locator(".linked")).to_contain_text("line 765432.")
    expect(page.locator(".linked")).to_be_in_viewport()
    page.evaluate("log.scrollTop = log.scrollHeight")
    expect(page.get_by_text("line 1000000.")).to_be_in_viewport(ratio=1)
    page.get_by_label("Search the log").fill("line 123456.")
    expect(page.locator(".found mark")).to_be_in_viewport()
    page.get_by_label("Search the log").fill("line")
    expect(page.locator("#found")).to_have_text("1 of 1000+")
    assert page.locator(".line").count() < 200


def test_a_live_log_is_followed_until_the_reader_scrolls_up(page, visit, project, served):
    project.steps("""
        - run: |
            for part in 1 2 3; do
              until [ -e "$TRACE.$part" ]; do sleep 0.05; done
              seq -f "part $part, line %.0f." 300
            done
    """)
    visit(served, f"/runs/{project.run('--detach')['id']}")
    page.locator(".node a").click()
    expect(page.locator(".step")).to_have_count(1)
    project.trace_file.with_suffix(".1").touch()
    expect(page.get_by_text("part 1, line 300.")).to_be_in_viewport()
    project.trace_file.with_suffix(".2").touch()
    expect(page.get_by_text("part 2, line 300.")).to_be_in_viewport()
    page.evaluate("log.scrollTop = 0")
    expect(page.locator("#follow")).to_have_attribute("aria-pressed", "false")
    project.trace_file.with_suffix(".3").touch()
    expect(page).to_have_title(re.compile("success"))
    expect(page.locator(".step .status")).to_have_attribute("aria-label", "success")
    expect(page.get_by_text("part 1, line 1.")).to_be_in_viewport()
    page.locator("#log").press("End")
    expect(page.get_by_text("part 3, line 300.")).to_be_in_viewport()


def test_a_steps_script_is_folded_and_a_switch_shows_each_lines_time(page, visit, project, served):
    project.steps(
        """
        - id: make
          run: echo "token=made-$((6 * 7))" >> "$GITHUB_OUTPUT"
        - name: Train
          run: |
            echo "<b>rate ${{ matrix.rate }}</b>"
            : ${{ fromJSON(secrets.KEYS).n }} ${{ steps.make.outputs.token }} "${{ env.N }}"
          env: {N: "${{ fromJSON(secrets.KEYS).n }}"}
        """,
        "strategy: {matrix: {rate: [3]}}",
    )
    run = project.run("--secret", "KEYS", KEYS='{"n": 918273645}')
    assert not project.stored_files_with("918273645") + project.stored_files_with("made-42")
    visit(served, f"/runs/{run['id']}/jobs/ci/a.0")
    expect(row(page, 2, 1)).to_have_text("1<b>rate 3</b>")
    expect(page.locator(".command")).to_have_count(0)
    row(page, 2, -3).get_by_text("Script").click()
    expect(page.locator(".command")).to_have_text(
        ['echo "<b>rate 3</b>"', ': *** ${{ steps.make.outputs.token }} "${{ env.N }}"']
    )
    page.get_by_label("Show timestamps").click()
    page.reload()
    expect(row(page, 2, 1).locator(".time")).to_have_text(re.compile(r"^20[\d-]+T[\d:.]+Z$"))
    page.get_by_label("Show timestamps").click()
    expect(page.locator(".time")).to_have_count(0)
