import shutil

import pytest

from tests import real_parts
from tests.project import Project
from tests.server.served import MARKUP, TOKEN, Served

CI = r"""
    name: CI
    run-name: ${{ vars.MARKUP }}
    on: push
    env: {MARKUP: "${{ vars.MARKUP }}"}
    jobs:
      build:
        name: Build ${{ vars.MARKUP }}
        runs-on: ubuntu-latest
        steps:
          - name: Colours
            run: |
              printf 'plain \033[31mre\033[1md\033[0m \033[38;5;21mblue\033[0m\033[2K\n'
              echo "::group::Packages"; echo "hidden needle"; echo "::endgroup::"
              echo "last needle $(seq -s ' ' 300) far away"
              echo "::roost-log name=rank-1::from the other rank"
          - name: ${{ vars.MARKUP }}
            run: |
              echo "$MARKUP"
              echo "::warning file=$MARKUP,title=$MARKUP::$MARKUP"
              echo "::group::$MARKUP"
              printf '# Scores\n\n| a |\n|--:|\n| 7 |\n\n%s\n' "$MARKUP" >> "$GITHUB_STEP_SUMMARY"
              mkdir -p out/inner; echo weights > out/inner/model.bin; echo "$MARKUP" > out/a.html
          - uses: actions/upload-artifact@v4
            with: {name: my model, path: out}
      test:
        needs: build
        runs-on: ubuntu-latest
        strategy: {fail-fast: false, matrix: {n: [1, 2]}}
        steps:
          - run: seq 3
          - run: |
              seq 300
              [ ${{ matrix.n }} = 1 ] || { echo "::error file=a.py,line=3::loss is nan"; exit 1; }
      publish:
        needs: [build, test]
        runs-on: ubuntu-latest
        steps: [{run: "true"}]
"""
BENCH = """
    name: Bench
    on: push
    jobs:
      bench:
        runs-on: ubuntu-latest
        steps:
          - run: |
              record() { echo "::roost-record kind=throughput::$1"; }
              record '{"value": ${{ vars.RATE }}, "unit": "images/s", "series": "net", "margin": 2}'
              record '{"value": "fast", "unit": "images/s", "series": "net"}'
"""


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """A server over ended runs, which tests only read: three benchmarks, and then `ci`."""
    project = Project(tmp_path_factory.mktemp("history"))
    project.workflow(BENCH, "bench.yml")
    project.workflow(CI)
    for rate in (100, 110, 84):
        if rate == 84:
            project.git("checkout", "-qb", "<b>slow</b>")
        project.commit(f"Reach {rate}")
        project.run("bench.yml", "--var", f"RATE={rate}")
    project.commit(MARKUP)
    ci = project.run("ci.yml", "--var", f"MARKUP={MARKUP}", code=1)
    with Served(project) as served:
        served.ci = ci["id"]
        yield served
    project.close()


@pytest.fixture
def served(project):
    with Served(project) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    # The shell is the same engine without the windows, and takes less than half the CPU time.
    chromium = shutil.which("chromium-headless-shell") or real_parts.program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the content policy, or a foreign request."""
    # A turning icon is drawn without a GPU here, and would take a core.
    context = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def visit(page):
    """Signs in, and opens a page."""

    def visit(served, path):
        page.goto(f"{served.url}/gpus#token={TOKEN}")
        page.wait_for_selector("#sign-out")
        page.goto(served.url + path)

    return visit
