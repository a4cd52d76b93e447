"""The logs of a running job, in a browser."""

from playwright.sync_api import expect

from tests.server.log_page import copied, point_at, row

TRAINING = """
    import os, pathlib, sys, time
    rank = os.environ["RANK"]
    for part in range(1, 4):
        while not pathlib.Path(f"{os.environ['TRACE']}.{part}").exists():
            time.sleep(0.05)
        count = 200 if rank == "0" or part == 3 else 2
        print(*(f"rank {rank}, part {part}, line {n}." for n in range(1, count + 1)), sep="\\n")
        print("\\rbar 1\\rbar 2", flush=True)
"""


def open_job(page, visit, project, served):
    """Starts the job, and returns a function that lets it print a part of its output."""
    visit(served, f"/runs/{project.run('--detach')['id']}")
    page.locator(".node a").click()
    return lambda part: project.trace_file.with_suffix(f".{part}").touch()


def test_a_bar_a_search_and_a_selection_keep_up_with_the_log(page, visit, project, served):
    project.steps(r"""
        - run: |
            part() { until [ -e "$TRACE.$1" ]; do sleep 0.05; done; }
            printf 'one\ntwo\n\r 10%% done\r 20%% done'; part 1
            printf '\r 30%% done'; part 2
            printf '\r100%% done\n'; seq 300; echo Saved; part 3
            seq 300; echo saved again
    """)
    release = open_job(page, visit, project, served)
    expect(row(page, 1, 3).locator(".text")).to_have_text("20% done")
    release(1)
    expect(row(page, 1, 3).locator(".text")).to_have_text("30% done")
    page.get_by_label("Search the log").fill("saved")
    expect(page.locator("#found")).to_have_text("No matches")
    release(2)
    expect(page.locator("#found")).to_have_text("1 of 1")
    expect(page.locator(".found")).to_have_id("step:1:304")
    page.locator("#log").press("Home")
    point_at(page, 1, 2)
    page.mouse.down()
    point_at(page, 1, 4)
    page.mouse.up()
    page.keyboard.press("End")
    release(3)
    expect(page.locator("#found")).to_have_text("1 of 2")
    expect(row(page, 1, 605)).to_be_in_viewport()
    assert copied(page) == "two\n100% done\n"


def test_a_drag_stops_the_following_and_outlasts_new_lines(page, visit, project, served):
    project.steps("- run: seq 300; until [ -e $TRACE.1 ]; do sleep 0.05; done; seq 301 900")
    release = open_job(page, visit, project, served)
    point_at(page, 1, 290)
    page.mouse.down()
    point_at(page, 1, 295)
    release(1)
    expect(row(page, 1, 301)).to_be_attached()
    point_at(page, 1, 299, 2)
    page.mouse.up()
    expect(row(page, 1, 290)).to_be_in_viewport()
    assert copied(page) == "".join(f"{line}\n" for line in range(290, 299)) + "29"


def test_an_opened_rank_stays_in_view_and_is_downloaded(page, visit, project, served):
    script = project.write("train.py", TRAINING)
    project.steps(f"- run: roost train --per-node 2 script '{script}'")
    release = open_job(page, visit, project, served)
    release(1)
    expect(page.get_by_text("rank 0, part 1, line 200.")).to_be_in_viewport()
    row(page, "1.rank-1").get_by_text("rank-1").click()
    expect(page.get_by_text("rank 1, part 1, line 2.")).to_be_in_viewport()
    release(2)
    expect(page.get_by_text("rank 0, part 2, line 200.")).to_be_attached()
    expect(page.get_by_text("rank 1, part 2, line 2.")).to_be_in_viewport()
    release(3)
    expect(page.get_by_text("rank 1, part 3, line 200.")).to_be_in_viewport()
    expect(row(page, "1.rank-1", 207).locator(".text")).to_have_text("bar 2")
    with page.expect_download() as download:
        page.locator(".log-pinned").get_by_title("Download rank-1").click()
    text = download.value.path().read_bytes()
    assert text.startswith(b"rank 1, part 1, line 1.\n") and b"rank 0" not in text
    assert text.endswith(b"line 200.\n\rbar 1\rbar 2\n")
