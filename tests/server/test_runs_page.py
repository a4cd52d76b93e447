import pytest
from playwright.sync_api import expect

from tests.project import Project
from tests.server.copies import Copies
from tests.server.served import Served


def run_id(number):
    return f"20261212-12{number:04}-ab12cd"


@pytest.fixture(scope="module")
def many(history, tmp_path_factory):
    """A server over 130 runs. Only the oldest has its branch, event, repository and author."""
    project = Project(tmp_path_factory.mktemp("many"))
    copies = Copies(project.roost_home, history.project.roost_home / "runs" / history.ci)
    payload = {"head_commit": {"message": "Begin", "author": {"name": "Ada Lovelace"}}}
    copies.add(run_id(0), branch="old", name="release", repository="lab/speech", payload=payload)
    for number in range(1, 130):
        payload = {"head_commit": {"message": f"Change number {number}"}}
        status = "failure" if number > 127 else "success"
        copies.add(run_id(number), status, repository="lab/vision", payload=payload)
    with Served(project) as served:
        served.copies = copies
        yield served
    project.close()


def test_the_menus_offer_what_only_an_old_run_has(page, visit, many):
    for menu, choice in {"Branch": "old", "Event": "release", "Repository": "lab/speech"}.items():
        visit(many, "/")
        page.get_by_label(menu, exact=True).select_option(choice)
        expect(page.locator("#runs .name")).to_have_text(["Begin"])


def test_a_menu_gains_a_new_branch_and_keeps_its_choice(page, visit, many):
    visit(many, "/")
    branch = page.get_by_label("Branch", exact=True)
    branch.select_option("old")
    expect(page.locator("#runs li")).to_have_count(1)
    many.copies.add("1", branch="a-new-one")
    expect(branch.locator("option")).to_have_text(["Branch: any", "a-new-one", "main", "old"])
    expect(branch).to_have_value("old")
    many.copies.remove("1")


def test_a_search_finds_words_repositories_authors_and_ids(page, visit, many):
    visit(many, "/")
    for query, subject in {
        "number 12": "Change number 12",
        "speech": "Begin",
        run_id(77): "Change number 77",
        "lovelace": "Begin",
    }.items():
        page.get_by_label("Search runs").fill(query)
        expect(page.locator("#runs .name")).to_have_text([subject])
    expect(page.locator("#runs li")).to_contain_text("Ada Lovelace")


def test_back_and_forward_go_through_the_filters_with_the_form_in_step(page, visit, many):
    def shows(count, chosen, typed):
        expect(page.locator("#runs li")).to_have_count(count)
        expect(status).to_have_value(chosen)
        expect(search).to_have_value(typed)

    status, search = page.get_by_label("Status"), page.get_by_label("Search runs")
    page.clock.set_fixed_time(0)  # No pause in typing, however slow the machine is.
    visit(many, "/")
    status.select_option("failure")
    search.press_sequentially("number 128")
    search.press("Enter")
    shows(1, "failure", "number 128")
    search.fill("absent")
    shows(0, "failure", "absent")
    page.go_back()
    shows(1, "failure", "number 128")
    page.locator("#runs .name").click()
    expect(page.locator("h1")).to_have_text("Change number 128")
    for state in [(1, "failure", "number 128"), (2, "failure", ""), (25, "", "")]:
        page.go_back()
        shows(*state)
    page.go_forward()
    shows(2, "failure", "")
