import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from roost.server.access.tokens import NamedTokens
from roost.store.home import Home
from tests.ci.conftest import Site
from tests.ci.github_stand_in import REPOSITORY, GitHubStandIn
from tests.project import Project, wait_until
from tests.server.served import Served

FOLDER = ".github/workflows"
JOB = "jobs: {a: {runs-on: ubuntu-latest, steps: [run: 'true']}}"
BROKEN = {
    "typo.yml": f"on: workflow_dispatch\n{JOB}\nnmae: Typo",
    "syntax.yml": "on: workflow_dispatch\njobs: ]",
    "caller.yml": f"on: workflow_dispatch\njobs:\n  a: {{uses: ./{FOLDER}/gone.yml}}",
    "pushed.yml": f"name: Pushed\non: release\n{JOB}",
}


def manual(name, inputs):
    return f"name: {name}\non: {{workflow_dispatch: {{inputs: {{{inputs}}}}}}}\n{JOB}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server whose folder and forge have the same workflows. The forge has other refs too."""
    folder = tmp_path_factory.mktemp("dispatch")
    project, github = Project(folder), GitHubStandIn(folder / "github")
    for name, text in BROKEN.items():
        project.workflow(text, name)
    project.workflow(manual("Train", "dataset: {required: true}, rate: {default: 1}"), "a.yml")
    project.commit()
    github.push(project.root, "refs/heads/main")
    project.git("checkout", "-qb", "tuned")
    inputs = "size: {type: choice, options: [s, l], default: l}, rate: {default: 2}, dataset: {}"
    project.workflow(manual("Train", inputs), "a.yml")
    project.workflow(manual("Sweep", "seeds: {default: 5}"), "sweep.yml")
    project.commit()
    github.push(project.root, "refs/heads/tuned")
    github.push(project.root, "refs/tags/v2")
    project.git("checkout", "-q", "main")
    Site(project, github).configure()
    with Served(project) as served:
        wait_until(lambda: served.get("/api/workflows")[0]["repository"])
        served.github = github
        yield served
    project.close()
    github.close()


def form(name, repository=REPOSITORY, **more):
    return "/dispatch?" + urlencode(
        dict(repository=repository, workflow=f"{FOLDER}/{name}", **more)
    )


def run_button(page):
    return page.get_by_role("button", name="Run workflow")


def inputs_of_the_run(page, site):
    page.wait_for_url("**/runs/*")
    record = (site.project.roost_home / "runs" / page.url.rpartition("/")[2]) / "run.json"
    record = json.loads(record.read_bytes())
    return record["event"]["ref"], record["workflows"][0]["inputs"]


@pytest.mark.parametrize("repository", ["", REPOSITORY])
def test_a_link_to_a_workflow_that_cannot_run_says_why(page, visit, site, repository):
    visit(site, form("a.yml", repository))
    expect(page.locator(".side a", has_text="typo.yml")).to_have_count(2)
    expect(page.locator(".side")).not_to_contain_text("Pushed")
    for name, said in {
        "typo.yml": f"{FOLDER}/typo.yml:3:1: error",
        "syntax.yml": f"{FOLDER}/syntax.yml:2:7: error",
        "caller.yml": f"{FOLDER}/caller.yml:3:13: error",
        "pushed.yml": f"{FOLDER}/pushed.yml:2:5: error: it does not run on workflow_dispatch",
        "absent.yml": f'has no workflow "{FOLDER}/absent.yml"',
    }.items():
        page.goto(site.url + form(name, repository))
        expect(page.locator("#problem")).to_contain_text(said)
        expect(page.locator("[data-input]")).to_have_count(0)
        expect(run_button(page)).to_have_count(0)
    assert page.goto(site.url + form("a.yml", "no/such")).status == 404


def test_a_ref_has_its_own_form_and_what_was_typed_stays(page, visit, site):
    visit(site, form("a.yml"))
    ref = page.get_by_label("Branch or tag")
    page.get_by_label("dataset").fill("cifar")
    ref.fill("absent")
    ref.press("Enter")
    expect(page.locator("#problem")).to_contain_text('no branch or tag "absent"')
    ref.fill("tuned")
    expect(page.get_by_label("size")).to_have_value("l")
    expect(page.get_by_label("rate")).to_have_value("2")
    expect(page.locator("#problem")).to_be_hidden()
    run_button(page).click()
    inputs = {"size": "l", "rate": "2", "dataset": "cifar"}
    assert inputs_of_the_run(page, site) == ("refs/heads/tuned", inputs)


def test_a_workflow_that_only_a_tag_has_is_offered_there(page, visit, site):
    visit(site, form("a.yml"))
    expect(page.get_by_role("link", name="Sweep")).to_have_count(0)
    page.get_by_label("Branch or tag").fill("v2")
    page.get_by_role("link", name="Sweep").click()
    expect(page.get_by_label("seeds")).to_have_value("5")
    page.wait_for_load_state()
    run_button(page).click()
    assert inputs_of_the_run(page, site) == ("refs/tags/v2", {"seeds": "5"})
    offered = site.get("/api/workflows", repository=REPOSITORY, ref="v2")
    assert "Sweep" in [workflow["name"] for workflow in offered]
    assert "Sweep" not in [workflow["name"] for workflow in site.get("/api/workflows")]


@pytest.mark.parametrize("ref", ["tuned", "refs/heads/tuned"])  # The list offers only the first.
def test_enter_on_a_ref_with_other_inputs_shows_them_and_runs_nothing(page, visit, site, ref):
    visit(site, form("a.yml"))
    runs = len(site.get("/api/runs"))
    page.get_by_label("dataset").fill("cifar")
    page.get_by_label("Branch or tag").fill(ref)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("other inputs")
    expect(page.get_by_label("size")).to_be_visible()
    assert len(site.get("/api/runs")) == runs


@pytest.mark.parametrize("repository", ["", REPOSITORY])
def test_spaces_do_not_fill_a_required_input(page, visit, site, repository):
    visit(site, form("a.yml", repository))
    runs = len(site.get("/api/runs"))
    page.get_by_label("dataset").fill(" \u3000 ")
    run_button(page).click()
    expect(page.locator("#problem")).to_contain_text('"dataset" is required, and has only spaces')
    assert len(site.get("/api/runs")) == runs


def test_a_viewer_reads_the_form_and_is_told_what_sending_it_takes(page, site):
    token = NamedTokens(Home(site.project.roost_home)).create("ada", "viewer")
    page.goto(f"{site.url}{form('a.yml')}#token={token}")
    expect(page.locator("#read-only")).to_contain_text(f"operator for {REPOSITORY}")
    expect(page.get_by_label("dataset")).to_be_disabled()
    expect(run_button(page)).to_have_count(0)


def test_a_click_while_the_next_page_loads_starts_no_second_run(page, visit, site):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    visit(site, form("a.yml", ""))
    page.get_by_label("dataset").fill("cifar")
    for button in (run_button(page), page.get_by_role("button", name="Rerun all jobs")):
        expect(button).to_be_visible()
        posts.clear()
        page.route("**/runs/2*", lambda route: route.fulfill(status=204))  # It never arrives.
        with page.expect_response("**/runs/2*"):
            button.click()
        button.click()
        page.evaluate("fetch('/api/runs')")  # A request of that click would come before this one.
        assert len(posts) == 1
        page.unroute("**/runs/2*")
        # Playwright's Chromium keeps no page for Back, so this is the event that one would get.
        page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
        with page.expect_navigation():
            button.click()
        assert len(posts) == 2
