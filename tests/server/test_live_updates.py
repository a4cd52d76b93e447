"""A page that is left open follows what happens, and leaves its reader where they were."""

from playwright.sync_api import expect

from tests.project import GATE


def test_rows_keep_their_selection_and_focus_when_another_passes_them(page, visit, project, served):
    project.workflow(f"""
        on: push
        jobs:
          first: {{runs-on: linux, steps: [run: 'echo "::warning::read me"']}}
          second: {{runs-on: linux, steps: [run: '{GATE}; echo "::error::it broke"; exit 1']}}
    """)
    visit(served, f"/runs/{project.run('--detach')['id']}")
    page.locator("#annotations pre", has_text="read me").select_text()
    link = page.locator("#jobs a", has_text="first")
    link.focus()
    project.release()
    expect(page.locator("#jobs .job-name")).to_have_text(["second", "first"])
    expect(page.locator("#annotations pre").first).to_have_text("it broke")
    assert page.evaluate("getSelection().toString()") == "read me"
    assert link.evaluate("link => link === document.activeElement")


def test_the_tests_page_gains_new_results(page, visit, project, served):
    page.clock.install()
    visit(served, "/tests")
    expect(page.locator("main")).to_contain_text("No test results yet")
    report = '<testsuite><testcase classname="t" name="test_slow" time="3"/></testsuite>'
    project.steps(f"- run: echo '{report}' > junit.xml")
    project.run()
    page.clock.fast_forward(15_000)
    expect(page.locator(".slowest")).to_contain_text("test_slow")
