"""A run's page in a browser: failures, reruns, cancels and summaries."""

import json
import os
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from roost.server.access.tokens import NamedTokens
from roost.server.principals import Principal
from roost.server.readers.run_outline import RunOutline
from roost.server.readers.run_row import RunRow
from roost.server.rendering import make_templates
from roost.server.routes.run import _report
from roost.store.home import Home
from roost.store.lease import coordinator_of
from roost.store.view import RunView
from tests.project import GATE, Project, job, wait_until
from tests.server.served import Served, bearer

PHONE = {"width": 375, "height": 667}
MODEL = "meta-llama/Llama-3.1-8B-Instruct"
FAILED_LEG = f"integration-tests ({MODEL}, cuda-12.4, shard-11)"
TESTS = f"""
    name: Tests
    on: push
    jobs:
      lint:
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v4
          - run: |
              echo "linted in attempt $GITHUB_RUN_ATTEMPT"
              echo "::warning file=a.py::unused import"
              cat summary.md >> "$GITHUB_STEP_SUMMARY"
          - run: echo "the next step" >> "$GITHUB_STEP_SUMMARY"
      integration-tests:
        needs: lint
        runs-on: ubuntu-latest
        strategy:
          fail-fast: false
          matrix:
            model: [{MODEL}]
            cuda: [cuda-12.4]
            shard: [{", ".join(f"shard-{n}" for n in range(1, 13))}]
        steps:
          - name: Evaluate
            run: '[ ${{{{ matrix.shard }}}} != shard-11 ] || {{ echo "::error::loss is nan"; exit 1; }}'
"""
GREEN = "on: push\njobs: {test: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}}"
SUMMARY = """
    ## Results :rocket:

    - [x] trained
    - [ ] ~~deployed~~

    > [!WARNING]
    > The loss rose.[^1] See https://example.com/runs/1.

    <details><summary>Each epoch :white_check_mark:</summary>

    | epoch | loss | a_rather_long_name_of_a_metric | another_rather_long_name_of_a_metric |
    |--|--:|--|--|
    | 1 | 0.5 | 2 | 3 |

    </details>

    <img src="https://example.com/loss.png" alt="The curve">
    <button id="rerun" class="danger" style="color: red" data-post="/api/session">Press</button>
    <form action="/"><input name="token"></form><script>document.title = "ran"</script>

    [^1]: After the warm-up.

    </div></section><li><div><section><li></li></section></div></li>inside<table><tr><td><b>unclosed
"""
# Elements that reach past the screen or hide a part of their text, unless the user can scroll to it.
CUT_OFF = """() => [...document.querySelectorAll("main *")].filter((each) => {
    if (!each.checkVisibility() || each.closest("svg, .markdown table, .markdown pre, .log")) return false;
    const isClipped = each.scrollWidth > each.clientWidth + 1 && getComputedStyle(each).overflowX != "visible";
    return isClipped || each.getBoundingClientRect().right > innerWidth;
}).map((each) => each.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server whose run `first` has eight workflows. One of the last one's twelve legs fails."""
    project = Project(tmp_path_factory.mktemp("site"))
    for number in range(7):
        project.workflow(f"name: Green {number}\n{GREEN}", f"green-{number}.yml")
    project.workflow(TESTS, "tests.yml")
    project.write("summary.md", SUMMARY)
    project.commit("Shard the tests")
    first = project.run(code=1)["id"]
    with Served(project) as served:
        served.first = first
        yield served
    project.close()


def rerun_failed(project, run_id):
    return json.loads(project.roost("rerun", run_id, "--failed", "--json", code=1).stdout)["id"]


def test_the_one_failure_comes_first_everywhere(page, visit, site):
    visit(site, f"/runs/{site.first}")
    failure = page.locator("#failures li")
    expect(failure).to_contain_text([FAILED_LEG])
    expect(failure.get_by_text("loss is nan")).to_be_in_viewport(ratio=1)
    expect(page.locator("#jobs h2").first).to_have_text("Tests")
    expect(page.locator("#jobs a").nth(1)).to_contain_text(FAILED_LEG)
    legs = page.locator(".graph").first.locator(".node").last.locator("a")
    expect(legs.first).to_contain_text(FAILED_LEG)
    expect(legs.first).to_be_in_viewport(ratio=1)
    failure.get_by_role("link", name=FAILED_LEG).click()
    expect(page.locator(".line.error").first).to_be_in_viewport()


def test_legs_with_long_names_are_shown_whole_with_their_differences_marked(page, visit, site):
    visit(site, f"/runs/{site.first}")
    for place in ("#jobs", ".node"):
        names = page.locator(f"{place} .job-name", has_text="integration-tests")
        overflows = "all => all.map(e => e.scrollWidth > e.clientWidth || e.offsetHeight > e.parentNode.offsetHeight)"
        assert names.evaluate_all(overflows) == [False] * 12
        expect(names.first.locator("strong")).to_have_text("shard-11")


def test_a_phone_shows_the_failure_first_and_cuts_nothing_off(page, visit, site):
    page.set_viewport_size(PHONE)
    visit(site, f"/runs/{site.first}")
    expect(page.locator("#failures").get_by_text("loss is nan")).to_be_in_viewport(ratio=1)
    expect(page.locator(".stacked a").first).to_contain_text(FAILED_LEG)
    page.get_by_text("Each epoch").click()
    assert page.evaluate(CUT_OFF) == []
    page.get_by_role("button", name="1 of 20 jobs failed").click()
    assert page.evaluate(CUT_OFF) == []
    expect(page.locator("#jobs a").nth(1)).to_be_in_viewport(ratio=1)
    page.locator("#jobs a").nth(1).click()
    expect(page.locator("#job h2")).to_have_text(FAILED_LEG)


def test_a_summary_looks_as_on_github(page, visit, site):
    visit(site, f"/runs/{site.first}")
    summary = page.locator(".summary")
    expect(summary.get_by_role("heading", name="Results 🚀")).to_be_visible()
    boxes = summary.locator("input").evaluate_all("all => all.map(e => [e.checked, e.disabled])")
    assert boxes == [[True, True], [False, True]]
    expect(summary.locator("s, del")).to_have_text("deployed")
    expect(summary.locator(".markdown-alert-warning")).to_contain_text("The loss rose.")
    expect(
        summary.get_by_role("link", name="https://example.com/runs/1", exact=True)
    ).to_be_visible()
    expect(summary.get_by_text("0.5")).to_be_hidden()
    summary.get_by_text("Each epoch ✅").click()
    expect(summary.get_by_text("0.5")).to_have_css("text-align", re.compile("right"))
    summary.locator("sup a").click()
    expect(page.locator(":target")).to_contain_text("After the warm-up.")


def test_a_summary_cannot_act_as_the_dashboard_or_leave_its_card(page, visit, site):
    visit(site, f"/runs/{site.first}")
    summary = page.locator(".summary")
    assert summary.locator("button, form, script, img, [style], [data-post], .danger").count() == 0
    assert page.locator("#rerun").count() == 1
    expect(summary.locator(".markdown").first).to_contain_text("insideunclosed")
    expect(summary.get_by_text("the next step")).to_have_css("font-weight", "400")
    expect(page.locator("#content > #facts")).to_be_visible()


def test_reruns_show_what_their_kept_jobs_left_and_link_both_ways(page, visit, site):
    visit(site, f"/runs/{site.first}")
    page.get_by_role("button", name="Rerun failed jobs").click()
    page.wait_for_url(lambda address: site.first not in address)
    second = site.ended(page.url.rpartition("/")[2])["id"]
    third = rerun_failed(site.project, second)
    visit(site, f"/runs/{site.first}")
    for later in (second, third):
        page.locator("#reruns").get_by_role("link", name=later).click()
        expect(page.locator("#annotations li", has_text="unused import")).to_contain_text("kept")
        expect(page.locator(".summary")).to_contain_text("Results 🚀")
        expect(page.locator(".summary header").get_by_role("link", name=site.first)).to_be_visible()
    page.locator("#annotations li", has_text="unused import").get_by_role("link").first.click()
    expect(page.locator(".line", has_text="linted in attempt 1").last).to_be_visible()
    expect(page.locator("#kept").get_by_role("link", name=site.first)).to_be_visible()
    page.locator("#jobs").get_by_text("Overview").click()
    page.locator("#earlier").get_by_role("link", name=second).click()
    expect(page.locator("#facts")).to_contain_text(f"Run{second}")

    assert job(site.get(f"/api/runs/{third}"), "lint")["kept_from"] == site.first
    assert site.get(f"/api/runs/{second}")["reruns"] == [third]
    assert "## Results" in site.get(f"/api/runs/{third}/summaries")[0]["markdown"]
    printed = site.project.roost("logs", third, "lint")
    assert "linted in attempt 1" in printed.stdout and site.first in printed.stderr

    site.project.roost("prune", second)
    visit(site, f"/runs/{third}")
    expect(page.locator("#earlier")).to_contain_text("pruned")
    page.locator("#jobs").get_by_text("lint").click()
    expect(page.locator("#kept")).to_contain_text("pruned")
    assert page.get_by_role("link", name=second).count() == 0


def test_a_resume_shows_the_jobs_that_it_keeps_and_those_that_it_leaves(page, visit, site):
    project = site.project
    project.workflow(
        """
        on: workflow_dispatch
        jobs:
          fit:
            runs-on: ubuntu-latest
            strategy: {fail-fast: false, matrix: {n: [1, 2, 3]}}
            steps:
              - run: echo "::notice::seed ${{ matrix.n }}"; [ ${{ matrix.n }} = 1 ] || [ -e fixed ]
        """,
        "fit.yml",
    )
    first = project.run("fit.yml", code=1)["id"]
    resumed = json.loads(project.roost("resume", first, "fit (3)", "--json", code=1).stdout)["id"]
    visit(site, f"/runs/{first}")
    page.locator("#reruns").get_by_role("link", name=resumed).click()
    notes = page.locator("#annotations li", has_text="seed")
    expect(notes).to_have_count(3)
    expect(notes.filter(has_text="kept")).to_contain_text(["seed 2", "seed 1"])
    expect(page.locator("#jobs .job-name")).to_have_text(["fit (3)", "fit (2)", "fit (1)"])
    expect(page.locator("#earlier").get_by_role("link", name=first)).to_be_visible()


def start_slow_to_end(project, name, more=""):
    """Start a run whose clean-up step outlasts a cancel. Returns its id once it is at work."""
    project.workflow(
        f"""
        on: workflow_dispatch
        {more}
        jobs:
          train:
            runs-on: ubuntu-latest
            steps:
              - run: seq -f "epoch %g" 300; echo {name} >> "$TRACE"; exec sleep 600
              - {{if: always(), run: exec sleep 600}}
        """,
        f"{name}.yml",
    )
    before = len(project.trace)
    run_id = project.run(f"{name}.yml", "--detach")["id"]
    wait_until(lambda: project.trace[before:])
    return run_id


def test_a_cancel_is_shown_at_once_can_be_forced_and_is_explained(page, visit, site):
    run_id = start_slow_to_end(site.project, "slow")
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size(PHONE)
    visit(site, f"/runs/{run_id}")
    expect(page.get_by_role("button", name="Force")).to_have_count(0)
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator(".run-head")).to_contain_text("cancelling")
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator(f"#run-{run_id} .tag.warning")).to_have_text("cancelling")
    assert site.get("/api/runs", status="running")[0]["id"] == run_id
    page.goto(f"{site.url}/runs/{run_id}")
    expect(page.locator("#cancels")).to_contain_text("Cancelling")
    assert page.evaluate(CUT_OFF) == [] and "(cancelling)" in page.title()
    page.get_by_role("button", name="Force cancel").click()
    expect(page.get_by_role("button", name="Rerun all jobs")).to_be_visible()
    who = site.get(f"/api/runs/{run_id}")["cancelled_by"]
    said = re.compile(f"Cancelled.*from the dashboard.*Asked by {who}.*Forced by {who}", re.S)
    expect(page.locator("#cancels")).to_contain_text(said)
    expect(page.locator(".run-head")).not_to_contain_text("cancelling")
    page.locator(".stacked a").click()
    expect(page.locator(".line", has_text="epoch 300")).to_be_in_viewport()


def test_a_cancel_is_shown_before_the_coordinator_has_taken_it(page, visit, site):
    run_id = start_slow_to_end(site.project, "deaf")
    folder = Home(site.project.roost_home).run(run_id)
    visit(site, f"/runs/{run_id}")
    os.kill(coordinator_of(folder).pid, signal.SIGSTOP)
    folder.ask_to_cancel("<b>no GPUs</b> are left", by="<i>ada</i>")
    expect(page.locator("#cancels")).to_contain_text(
        re.compile("Cancelling.*<b>no GPUs</b> are left.*Asked by <i>ada</i>", re.S)
    )
    site.project.roost("cancel", "--force", run_id)
    expect(page.locator("#cancels")).to_contain_text("Cancelled")


def test_a_concurrency_groups_cancel_links_to_the_run_that_took_its_place(page, visit, site):
    project, group = site.project, "concurrency: {group: deploy, cancel-in-progress: true}"
    first = start_slow_to_end(project, "grouped", group)
    visit(site, f"/runs/{first}")
    second = project.run("grouped.yml", "--detach")["id"]
    expect(page.locator(".run-head")).to_contain_text("cancelling")
    project.roost("cancel", "--force", second)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Force cancel").click()
    expect(page.locator("#cancels")).to_contain_text(re.compile('Cancelled.*group "deploy"', re.S))
    page.locator("#cancels").get_by_role("link", name=second).click()
    expect(page.locator("#facts")).to_contain_text(second)


def test_details_stay_as_the_reader_left_them_while_the_page_changes(page, visit, site):
    project = site.project
    project.workflow(
        f"""
        on: workflow_dispatch
        jobs:
          fit:
            runs-on: ubuntu-latest
            strategy: {{fail-fast: false, matrix: {{n: [1, 2]}}}}
            steps:
              - run: echo '<details><summary>Shut</summary>a</details><details open><summary>Open</summary>b</details>' >> "$GITHUB_STEP_SUMMARY"
              - run: {GATE}; echo later >> "$GITHUB_STEP_SUMMARY"; [ ${{{{ matrix.n }}}} = 1 ]
        """,
        "live.yml",
    )
    visit(site, f"/runs/{project.run('live.yml', '--detach')['id']}")
    expect(page.locator(".summary")).to_have_count(2)
    for heading in page.locator(".summary summary").all():
        heading.click()
    project.release()
    expect(page.get_by_role("button", name="Rerun all jobs")).to_be_visible()
    expect(page.locator(".summary")).to_contain_text(
        [re.compile(r"fit \(2\).*later", re.S), "later"]
    )
    assert (
        page.locator(".summary details").evaluate_all("all => all.map(e => e.open)")
        == [True, False] * 2
    )


def test_the_page_names_who_reran_and_shows_buttons_only_to_operators(page, site):
    tokens = NamedTokens(Home(site.project.roost_home))
    viewer, operator = tokens.create("vera", "viewer"), tokens.create("otto", "operator")
    address, body = f"/api/runs/{site.first}/rerun", {"failed_only": True}
    rerun = site.ended(
        site.stranger.post(address, json=body, headers=bearer(operator)).json()["id"]
    )
    assert (
        "Rerun all jobs" in site.stranger.get(f"/runs/{rerun['id']}", headers=bearer(operator)).text
    )
    page.goto(f"{site.url}/runs/{rerun['id']}#token={viewer}")
    expect(page.locator(".run-head")).to_contain_text(re.compile("push by .+rerun by otto"))
    assert page.locator("main [data-post]").count() == 0


@pytest.mark.parametrize(("role", "sees_paths"), [("guest", False), ("viewer", True)])
def test_a_guest_learns_who_approved_but_no_path_of_the_server(site, tmp_path, role, sees_paths):
    folder = Home(tmp_path).run(site.first)
    shutil.copytree(Home(site.project.roost_home).run(site.first).path, folder.path)
    folder.journal.write_bytes(b'{"type": "JobListed"}\n' + folder.journal.read_bytes())
    folder.write_record(replace(folder.read_record(), approved_by="maria"))
    run = RunView.read(folder)
    values = {"run": run, "row": RunRow.of_view(run), "outline": RunOutline(run)}
    html = (
        make_templates("")
        .get_template("run_base.html")
        .render(values, principal=Principal(role=role))
    )
    assert "approved by maria" in html and "lacks a part of the run" in html
    assert (str(tmp_path) in html) == sees_paths
    app = SimpleNamespace(state=SimpleNamespace(roost=SimpleNamespace(home=Home(tmp_path))))
    request = SimpleNamespace(
        app=app, scope={"user": Principal(role=role)}, path_params={"run": folder.id}
    )
    [line] = _report(request)["unreadable"]
    assert (str(tmp_path) in line) == sees_paths


def test_a_wide_graph_opens_at_its_failure_and_costly_markdown_holds_no_other_back(
    page, visit, site
):
    costly = "<div>" + "".join(f"<b title={n}>" for n in range(1500)) + "</div>" + "<p>a" * 4000
    step = 'echo "$TEXT" >> "$GITHUB_STEP_SUMMARY"; [ $GITHUB_JOB != j5 ]'
    jobs = {
        f"j{n}": {
            "runs-on": "ubuntu-latest",
            "needs": [f"j{n - 1}"] if n else [],
            "steps": [{"run": step, "env": {"TEXT": costly if n == 5 else "*fine*"}}],
        }
        for n in range(6)
    }
    site.project.workflow(json.dumps({"on": "workflow_dispatch", "jobs": jobs}), "wide.yml")
    visit(site, f"/runs/{site.project.run('wide.yml', code=1)['id']}")
    expect(page.locator(".node a", has_text="j5")).to_be_in_viewport(ratio=1)
    expect(page.locator(".summary").first).to_contain_text(
        "shown as it was written.<div><b title=0>"
    )
    expect(page.locator(".summary em")).to_have_count(5)
