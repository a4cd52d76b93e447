"""Approving a fork's commit in a browser."""

from playwright.sync_api import expect

from roost.server.access.tokens import NamedTokens
from roost.store.home import Home
from tests.ci.conftest import Site, github  # noqa: F401
from tests.ci.serving import runs, workflow
from tests.server.served import Served, bearer

FORK = "outsider/models"
IS_CUT_OFF = """row => [row, ...row.querySelectorAll("*")].some((part) =>
  part.getBoundingClientRect().right > innerWidth ||
  (part.clientWidth > 0 && part.scrollWidth > part.clientWidth))"""


def test_a_maintainer_approves_on_a_phone_and_sees_the_conflict(page, project, github):  # noqa: F811
    project.workflow(workflow("pull_request"))
    base = project.commit()
    github.push(project.root, "refs/heads/main")
    site = Site(project, github)
    site.configure()
    project.write("model.py", "the fork's")
    title = "Shard the optimiser in " + "models/transformer/distributed_optimiser_state.py" * 2
    pull = site.change_pull(fork=FORK, title=title)
    tokens = NamedTokens(Home(project.roost_home))
    operator, maintainer = tokens.create("olga", "operator"), tokens.create("ada", "maintainer")
    page.set_viewport_size({"width": 375, "height": 667})
    button, row = page.get_by_role("button", name="Approve and run"), page.locator(".approval")
    with Served(project) as served:
        headers, body = site.webhook("pull_request", action="opened", number=1, pull_request=pull)
        assert served.stranger.post("/webhooks/hub", headers=headers, content=body).is_success
        page.goto(f"{served.url}/#token={operator}")
        expect(row).to_contain_text("Waits for a maintainer")
        expect(button).to_have_count(0)
        [waiting] = served.get("/api/approvals")
        address = f"/api/approvals/{waiting['id']}/approve"
        assert served.stranger.post(address, headers=bearer(operator), json={}).status_code == 403

        project.git("checkout", "-q", base)
        project.write("model.py", "the base's")
        project.commit()
        github.push(project.root, "refs/heads/main")
        github.set_pull(1, pull["head"]["sha"], "topic-1", "outsider", FORK)
        page.context.clear_cookies()
        page.goto(f"{served.url}/runs#token={maintainer}")
        expect(button).to_be_visible()
        assert not row.evaluate(IS_CUT_OFF)
        page.once("dialog", lambda dialog: dialog.accept())
        button.click()
        expect(page.locator("#toast")).to_contain_text("Approved")
        assert "start" not in page.locator("#toast").inner_text()
        expect(page.locator("#approved")).to_contain_text("it conflicts with main. (ada)")
        expect(page.locator("#approvals")).to_be_hidden()
        assert not row.evaluate(IS_CUT_OFF) and not runs(project)
