import re

from playwright.sync_api import expect

from roost.admission.leases import Ticket
from roost.admission.line import Claimant
from tests.project import wait_until
from tests.server.served import MARKUP, TOKEN, Served


def test_signing_in_leads_to_the_page_that_was_asked_for_and_out_again(page, history):
    address = f"{history.url}/runs/{history.ci}/jobs/ci/build#step:1:3"
    page.goto(address)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The token is wrong")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".linked")).to_contain_text("hidden needle")
    page.get_by_label("Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == [] and page.evaluate("localStorage.length") == 0


def test_a_browser_that_lost_its_key_is_asked_for_the_token_when_it_acts(page, visit, history):
    visit(history, f"/runs/{history.ci}")
    page.evaluate("localStorage.clear()")
    page.get_by_role("button", name="Rerun all jobs").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_runs_are_filtered_and_opened_with_the_keyboard(page, visit, history):
    visit(history, "/")
    names = page.locator("#runs .name")
    page.keyboard.press("/")
    page.keyboard.type("reach")
    expect(names).to_have_count(3)
    page.get_by_label("Branch", exact=True).select_option("main")
    expect(names).to_have_text(["Reach 110", "Reach 100"])
    page.reload()
    expect(names).to_have_count(2)
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("Reach 100")
    page.wait_for_load_state()
    page.keyboard.type("gt")
    expect(page.locator(".dot")).to_have_count(3)
    expect(page.locator(".latest")).to_contain_text("-20.0%")


def test_a_run_shows_its_graph_annotations_summary_and_artifacts(page, visit, history):
    visit(history, f"/runs/{history.ci}")
    lefts = [node.bounding_box()["x"] for node in page.locator(".node").all()]
    assert len(lefts) == 3 and lefts == sorted(set(lefts))
    expect(page.locator("#annotations")).to_contain_text("a.py:3")
    expect(page.locator(".markdown h1")).to_have_text("Scores")
    with page.expect_download() as download:
        page.get_by_label("Download my model").click()
    assert download.value.suggested_filename == "my model.zip"
    page.locator(".node").get_by_text("test (2)").click()
    expect(page.locator(".line.error").first).to_have_text(re.compile("Error: loss is nan$"))
    expect(page.locator(".line.error").first).to_be_in_viewport()


def test_what_users_wrote_stays_text_on_every_page(page, visit, history):
    run = f"/runs/{history.ci}"
    for path, places in {
        "/": ["#runs .name"],
        f"/?q={MARKUP}&branch={MARKUP}": ["select[name=branch]"],
        run: ["h1", ".node", ".side", "#annotations"],
        f"{run}/jobs/ci/build": [".step", ".line", "#job-notes"],
        f"{run}/jobs/{MARKUP}": [".empty"],
    }.items():
        visit(history, path)
        for place in places:
            expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator(".injected, b:not(.markdown b)").count() == 0


def test_the_theme_follows_the_system_until_it_is_switched(page, visit, history):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    visit(history, "/")
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert not is_dark()


def test_a_workflow_is_dispatched_cancelled_and_rerun(page, visit, project, served):
    project.workflow("""
        on:
          workflow_dispatch:
            inputs:
              model: {type: choice, options: [small, large], description: <b>Which</b>}
              epochs: {type: number, default: 3}
              amp: {type: boolean, default: true}
              dataset: {required: true}
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - run: echo "got ${{ join(inputs.*, ' ') }}"; sleep 600
    """)
    page.on("dialog", lambda dialog: dialog.accept())
    visit(served, "/dispatch")
    expect(page.get_by_text("<b>Which</b>")).to_be_visible()
    page.get_by_label("model").select_option("large")
    page.get_by_label("amp").uncheck()
    page.get_by_label("dataset").fill("cifar")
    page.keyboard.press("Enter")
    page.locator(".node a").click()
    expect(page.locator(".line").last).to_contain_text("got large 3 false cifar")
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("button", name="Rerun all jobs").click()
    expect(page.locator("#facts")).to_contain_text("Rerun of")
    assert [run["status"] for run in served.get("/api/runs")] == ["running", "cancelled"]


def test_new_runs_appear_without_taking_the_focus(page, visit, project, served):
    project.steps("- run: 'true'")
    first = project.run()["id"]
    visit(served, "/")
    page.keyboard.press("j")
    project.run()
    expect(page.locator("#runs li")).to_have_count(2)
    expect(page.locator(f"#runs li:last-child a[href$='{first}']")).to_be_focused()


def test_gpus_show_their_holders_and_the_queue(page, visit, project):
    leases = project.folder / "leases"
    project.config(f'[gpus]\ndevices = ["0", "1", "2"]\nleases = "{leases}"\n')
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    job = "name: train\nruns-on: [self-hosted, gpus=2]\nstrategy: {matrix: {seed: [1, 2]}}"
    project.steps('- run: echo started >> "$TRACE"; sleep 600', job)
    ticket = Ticket(leases, Claimant("other", "their-run", MARKUP, 1, ("0",)))
    assert ticket.try_to_take()
    project.run("--detach")
    wait_until(lambda: project.trace)
    with Served(project) as served:
        visit(served, "/gpus")
        expect(page.locator(".gpu span.name")).to_have_text(MARKUP)
        expect(page.locator(".gpu a.name")).to_have_count(2)
        expect(page.locator("#running li")).to_contain_text("GPU 1, 2")
        expect(page.locator("#queued li")).to_contain_text(["waiting for 2 GPUs"])
        expect(page.locator("#queued li")).to_have_count(1)
        ticket.close()
        expect(page.locator(".gpu").first).to_contain_text("free")
