"""Every page, with long names everywhere, in a window as narrow as a phone."""

from pathlib import Path

from roost.server.access.tokens import NamedTokens
from roost.server.app import ROUTES
from roost.store.home import Home
from tests.ci.conftest import Site, github  # noqa: F401
from tests.ci.github_stand_in import REPOSITORY
from tests.project import GATE, wait_until
from tests.server.served import Served

LONG = "finetune_the_large_multilingual_model_with_gradient_checkpointing"
CUT_OFF = Path(__file__).with_name("cut_off.js").read_text()
MAY_SCROLL = ".log, .markdown, .markdown *"  # They hold what a job wrote, in its own layout.
TRAIN = """
    name: LONG
    on: push
    jobs:
      train:
        name: LONG
        runs-on: [self-hosted, gpus=1]
        strategy: {fail-fast: false, matrix: {model: [LONG_a, LONG_b]}}
        steps:
          - name: LONG
            run: |
              echo '::roost-record kind=throughput::{"value": ${{ vars.RATE }}, "unit": "images/s", "series": "LONG"}'
              echo "::warning file=LONG/LONG.py,line=1,title=LONG::LONG LONG"
              printf '# LONG\\n\\n| LONG | LONG |\\n|-|-|\\n| 1 | 2 |\\n' >> "$GITHUB_STEP_SUMMARY"
              echo '<testsuite><testcase classname="LONG" name="test_LONG" time="3"><failure message="LONG"/></testcase></testsuite>' > junit.xml
              touch LONG.bin
          - uses: actions/upload-artifact@v4
            with: {name: "${{ matrix.model }}", path: LONG.bin}
          - run: test ${{ vars.RATE }} = 100
      report:
        needs: train
        runs-on: ubuntu-latest
        steps: [run: "true"]
"""
DEPLOY = """
    name: LONG
    on:
      pull_request:
      workflow_dispatch:
        inputs:
          LONG_text: {required: true, default: LONG, description: LONG}
          LONG_choice: {type: choice, options: [LONG]}
          LONG_switch: {type: boolean}
    jobs:
      train:
        name: LONG
        runs-on: [self-hosted, gpus=1]
        strategy: {matrix: {seed: [1, 2]}}
        steps: [run: 'echo started >> "$TRACE"; GATE']
      deploy:
        runs-on: ubuntu-latest
        environment: LONG
        steps: [run: "true"]
"""


def test_nothing_is_cut_off_on_any_page(page, project, github):  # noqa: F811
    project.workflow(TRAIN.replace("LONG", LONG), "train.yml")
    project.workflow(DEPLOY.replace("LONG", LONG).replace("GATE", GATE), f"{LONG}.yml")
    project.workflow("on: workflow_dispatch\njobs: ]", f"{LONG}_broken.yml")
    project.commit()
    github.push(project.root, "refs/heads/main")
    site = Site(project, github)
    gpus = f'[gpus]\ndevices = ["0"]\nleases = "{project.folder / "leases"}"\n'
    site.configure(f'{gpus}[environments.{LONG}]\nreviewers = ["{LONG[:39]}"]\n')
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.git("checkout", "-qb", LONG)
    for rate, code in ((100, 0), (60, 1)):
        project.commit(f"{LONG} and some more words")
        failed = project.run("train.yml", "--var", f"RATE={rate}", code=code)["id"]
    waiting = project.run(f"{LONG}.yml", "--event", "workflow_dispatch", "--detach")["id"]
    wait_until(lambda: project.trace)
    token = NamedTokens(Home(project.roost_home)).create(LONG[:39], "maintainer")
    pull = site.change_pull(fork="outsider/models", title=LONG)
    headers, body = site.webhook("pull_request", action="opened", number=1, pull_request=pull)
    pages = {  # with something that each must show
        "/": ["#approvals .name", "#reviews .name", "#runs .name"],
        f"/runs?branch={LONG}": ["#runs .name"],
        f"/runs/{failed}": ["#annotations", ".markdown table"],
        f"/runs/{waiting}": ["h1"],
        f"/runs/{failed}/jobs/train/train.0": [".line"],
        "/gpus": ["#running li", "#queued li"],
        "/throughput": [".dot"],
        "/tests": [f"text=test_{LONG}"],
        "/usage": ["#by-job"],
        f"/dispatch?repository={REPOSITORY}": ["[data-input]"],
        f"/dispatch?workflow=.github/workflows/{LONG}_broken.yml": ["#problem"],
        f"/runs/{LONG}": [".empty"],
    }
    faults = []

    def look(name):
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (375, 320):
            page.set_viewport_size({"width": width, "height": 640})
            page.evaluate("new Promise(requestAnimationFrame)")
            faults.extend(f"{name} at {width}: {f}" for f in page.evaluate(CUT_OFF, MAY_SCROLL))

    with Served(project) as served:
        assert served.stranger.post("/webhooks/hub", headers=headers, content=body).is_success
        page.set_viewport_size({"width": 320, "height": 640})
        page.goto(f"{served.url}/sign-in")
        look("/sign-in")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector("#sign-out")
        for path, selectors in pages.items():
            page.goto(served.url + path)
            for selector in selectors:
                page.wait_for_selector(selector)
            look(path)
        page.goto(f"{served.url}/runs/{failed}")
        page.locator(".jobs-bar button").click()
        look("the list of jobs")
        page.keyboard.press("Escape")
        page.keyboard.press("?")
        look("the shortcuts")
    assert not faults, "\n".join(faults)

    visited = ["/sign-in", *(path.partition("?")[0] for path in pages)]
    for route in ROUTES:
        if "GET" in route.methods and not route.path.startswith(("/api/", "/sign-in/")):
            assert any(map(route.path_regex.match, visited)), f"{route.path} was not visited"
