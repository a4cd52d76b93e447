from playwright.sync_api import expect

from tests.project import GATE, wait_until


def test_a_runs_page_follows_its_metrics_and_names_stay_text(page, visit, served, project):
    project.workflow(f"""
        on: push
        jobs:
          fit:
            runs-on: ubuntu-latest
            strategy: {{matrix: {{tag: [<b>x</b>]}}}}
            steps:
              - run: |
                  echo "metric: <i>loss</i>=2"; echo >> "$TRACE"
                  {GATE}
                  echo "metric: <i>loss</i>=0.31 n=nan"
    """)
    running = project.start("run")
    wait_until(lambda: project.trace)
    visit(served, f"/runs/{project.show()['id']}")
    cells = page.locator(".metrics :is(th, td):not(:first-child)")
    expect(cells).to_have_text(["tag", "<i>loss</i>", "<b>x</b>", "2"])
    project.release()
    expect(cells).to_have_text(["tag", "<i>loss</i>", "n", "<b>x</b>", "0.31", "nan"])
    assert running.wait(90) == 0
