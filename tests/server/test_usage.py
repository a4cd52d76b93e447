"""The Usage page and its API."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.testclient import TestClient

from roost.server.principals import Principal
from roost.server.rendering import make_templates
from roost.server.routes import throughput, usage
from roost.store.events import Recorded
from roost.store.home import Home
from tests.accounting.stored import StoredRun
from tests.project import Project
from tests.server.clipping import cut_off
from tests.server.served import MARKUP, Served

LONG = MARKUP + "_long" * 30


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("usage"))
    home = Home(project.roost_home)
    StoredRun(home).job(LONG).wait(0).ran(1, 4, busy=40, gpus=4).end(4)
    StoredRun(home, "team/lib", LONG).job().ran(200, 202).end(202)
    with Served(project) as served:
        yield served


def test_the_page_adds_up_filters_and_follows_new_runs(used, page, visit):
    visit(used, "/usage")
    expect(page.locator("#total dd").first).to_have_text("14.00")
    app, lib = page.locator("#by-repository tbody tr").all()
    expect(app.locator("td")).to_have_text(["12.00", "60%", "1", "1h 0m"])
    expect(lib.locator("td")).to_have_text(["2.00", "not measured", "1", "0s"])
    assert not page.locator(".injected").count()
    page.get_by_label("From").fill("2026-09-25")
    expect(page.locator("#total dd").first).to_have_text("2.00")
    page.get_by_label("To", exact=True).fill("2026-09-01")
    expect(page.locator("#problem")).to_contain_text("ends before it begins")
    page.get_by_role("link", name="All time").click()
    page.get_by_role("link", name="ada").click()
    expect(page.locator("#total dd").first).to_have_text("12.00")
    StoredRun(Home(used.project.roost_home)).job().ran(5, 6).end(6)
    expect(page.locator("#total dd").first).to_have_text("13.00")


def test_a_phone_cuts_nothing_off(used, page, visit):
    page.set_viewport_size({"width": 375, "height": 800})
    visit(used, "/usage")
    assert cut_off(page) == []


def test_the_api_takes_a_period_and_refuses_a_bad_one(used):
    account = used.get("/api/usage", since="2026-09-29T23:13:20Z", repository="team/lib")
    assert (account["since"], account["until"]) == ("2026-09-29T23:13:20Z", None)
    assert [(row["job"], row["gpu_hours"]) for row in account["by"]["job"]] == [("train", 1)]
    refusal = used.client.get("/api/usage?since=May")
    assert refusal.status_code == 400 and "write it like" in refusal.json()["error"]


def test_a_person_sees_nothing_of_other_repositories_or_of_a_local_run_with_the_same_name(tmp_path):
    home = Home(tmp_path)
    runs = ("team/app", "open-run"), ("team/app", "hidden-run"), ("hidden-run/x", "hidden-run")
    for repository, name in runs:
        run = StoredRun(home, repository, name, f"/{name}").job(name).launch(0).claim(0)
        figure = {"value": 1, "unit": "x/s", "series": name}
        run.event(Recorded(1, "throughput", figure)).clear(1).end(1)
    app = Starlette(routes=[*usage.ROUTES, *throughput.ROUTES])
    app.state.roost, app.state.templates = SimpleNamespace(home=home), make_templates("")
    viewer = Principal(name="v", roles={"team/app": "viewer"}, mirrors={"/open-run": "team/app"})

    async def signed_in(scope, receive, send):
        await app(scope | {"user": viewer}, receive, send)

    for path in ("/usage", "/api/usage", "/throughput", "/api/throughput"):
        text = TestClient(signed_in).get(path).text
        assert "open-run" in text and "hidden-run" not in text, path
