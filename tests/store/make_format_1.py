"""How `format-1-full` was made. Only commit 76aa179 may run it: a later one proves nothing.

The fixture keeps the host's name and the interpreter's path, so both should be neutral:

    ln -s $PWD/.venv /tmp/venv
    ln -s AN_ENVIRONMENT_WITH_TORCH /tmp/torch
    unshare -u sh -c 'hostname localhost && env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 USER=user \
        /tmp/venv/bin/python -m tests.store.make_format_1'
"""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from tests.ci.github_stand_in import GitHubStandIn
from tests.project import Project, is_running, wait_until, write
from tests.server.served import Served
from tests.slurm.sandbox import running_cluster
from tests.store.test_format_1 import FIXTURE, MADE_IN, NOTES, configure_forge, send

CONFIG = """
[[runner]]
name = "cluster"
labels = ["self-hosted", "cluster"]
workflows = ["train.yml"]
jobs = ["train", "preempted"]
container-gpus = false
backend = "slurm"
gpus = 1
cpus = 2
memory = "1G"
max-gpus = 2
max-cpus = 4
max-memory = "2G"
max-nodes = 2
partition = "gpu"
account = "research"
max-minutes = 30
sbatch = ["--nice=1"]
setup = "export SITE=cluster"
env = { MIRROR = "local" }

[[runner]]
name = "desk"

[host]
virtualenv = false
pass-env = ["WANDB_*"]

[environments.staging]
vars = { TIER = "staging" }
"""
MAIN = """
name: Main
run-name: Main for ${{ inputs.size }}
on:
  workflow_dispatch: {inputs: {size: {default: small}}}
env: {TEXT: 'quoted', NUMBER: 1.5, FLAG: true, NOTHING: null, SIZE: "${{ inputs.size }}"}
defaults: {run: {shell: bash}}
concurrency: main
jobs:
  build:
    strategy: {matrix: {size: [small, large]}}
    runs-on: [self-hosted, gpu, gpus=1]
    container: {image: 'python:3', env: {INSIDE: 1}}
    environment: {name: staging, url: 'https://example.com/${{ matrix.size }}'}
    outputs: {answer: '${{ steps.make.outputs.answer }}'}
    steps:
      - id: make
        run: |
          echo answer=42 >> "$GITHUB_OUTPUT"
          echo '# Built ${{ matrix.size }}' >> "$GITHUB_STEP_SUMMARY"
          echo '::warning file=train.py,line=3,col=5,title=Care::careful'
          echo '::notice::noted'
          echo weights | tee model
      - uses: actions/upload-artifact@v4
        with: {name: 'model-${{ matrix.size }}', path: model}
      - if: matrix.size == 'small'
        uses: actions/cache@v4
        with: {key: weights, path: model}
  call:
    needs: build
    uses: ./.github/workflows/called.yml
    with: {answer: '${{ needs.build.outputs.answer }}'}
    secrets: inherit
  steps:
    name: Every step
    needs: [build]
    if: ${{ !cancelled() && (needs.*.result[0] != 'failure' || null) }}
    strategy: {fail-fast: false}
    permissions: {contents: read}
    concurrency: {group: steps, cancel-in-progress: true}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    cancel-timeout-minutes: 1
    continue-on-error: false
    env: {KEY: '${{ secrets.KEY }}'}
    defaults: {run: {working-directory: .}}
    steps:
      - uses: actions/checkout@v4
      - uses: ./action
      - uses: $/action
      - uses: team/actions/greet@v1
      - {uses: 'docker://alpine:3', if: false}
      - {id: quick, background: true, run: echo behind}
      - wait: quick
      - {id: server, background: true, run: exec sleep 600}
      - cancel: server
      - parallel: [run: echo left, run: echo right]
      - wait-all:
      - {run: exit 2, continue-on-error: true, timeout-minutes: 1}
      - name: Break
        shell: sh
        working-directory: action
        env: {STAGE: last}
        run: >
          echo broken;
          exit 1
  deploy:
    needs: steps
    runs-on: ubuntu-latest
    steps: [run: echo deployed]
"""
CALLED = """
on:
  workflow_call:
    inputs: {answer: {type: string}}
    outputs: {echo: {value: '${{ jobs.inner.outputs.echo }}'}}
jobs:
  inner:
    runs-on: ubuntu-latest
    outputs: {echo: '${{ inputs.answer }}'}
    steps: [run: 'echo called with ${{ inputs.answer }}']
"""
ACTION = "{name: A, description: A, runs: {using: composite, steps: [{run: echo hi, shell: sh}]}}"
TRAIN = """
on: workflow_dispatch
jobs:
  train:
    runs-on: [self-hosted, cluster, nodes=2]
    steps:
      - uses: actions/checkout@v4
      - run: |
          [ $ROOST_JOB_ATTEMPT = 1 ] && time=12s || time=10m
          roost train --python /tmp/torch/bin/python --framework torch --time $time --warn-before 4s --requeue 1 script train.py
  preempted:
    runs-on: [self-hosted, cluster]
    steps:
      - run: '[ $ROOST_JOB_ATTEMPT != 1 ] || { scancel --full --signal=TERM $SLURM_JOB_ID; sleep 2; }'
"""
PROGRAM = """
import os, signal, sys

print("rank", os.environ["RANK"], "attempt", os.environ.get("ROOST_JOB_ATTEMPT"), flush=True)
if "SLURM_JOB_ID" in os.environ and os.environ["ROOST_JOB_ATTEMPT"] == "1":
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit())
    signal.pause()
for value in (99, 100, 101) if os.environ["RANK"] == "0" else ():
    print(f"throughput: {value} samples/s")
"""
HOLD = """
on: workflow_dispatch
jobs:
  hold: {runs-on: ubuntu-latest, concurrency: turn, steps: [run: touch $TRACE.held; sleep 600]}
"""
QUEUED = """
on: workflow_dispatch
jobs:
  queued: {runs-on: ubuntu-latest, concurrency: {group: turn, queue: max}, steps: [run: echo ran]}
"""
WAIT = """
on: workflow_dispatch
jobs:
  first:
    runs-on: ubuntu-latest
    outputs: {word: early}
    steps: [run: echo first]
  second:
    needs: first
    runs-on: ubuntu-latest
    concurrency: turn
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with: {key: weights, path: model}
      - run: echo ${{ needs.first.outputs.word }} $(cat model) $(ls *.py)
"""
SERVED = """
on:
  push: {branches: [main]}
  pull_request:
  issues: {types: [unlabeled]}
  schedule: [cron: 'CRON']
jobs:
  test:
    runs-on: ubuntu-latest
    steps: [run: 'while [ -e /tmp/format-1/gate ]; do sleep 0.1; done']
"""


def local_runs(project):
    project.config(CONFIG)
    texts = {"main": MAIN, "called": CALLED, "train": TRAIN}
    for name, text in (texts | {"hold": HOLD, "queued": QUEUED, "wait": WAIT}).items():
        project.workflow(text, f"{name}.yml")
    project.write("action/action.yml", ACTION)
    project.write("train.py", PROGRAM)
    project.publish("team/actions", {"greet/action.yml": ACTION})
    project.commit()
    project.git("remote", "add", "origin", "https://example.com/team/local.git")
    secrets = write(project.folder / "secrets.env", "OTHER=not-to-be-stored")
    options = "-i size=large --var COLOUR=blue --parallel 2 --containers host --no-gpu -s KEY"
    options += " --backend local --matrix size=small --matrix size=large -j deploy -j call"
    key = {"KEY": "not-to-be-stored"}
    ids = {
        "main": project.run("main.yml", *options.split(), "--secret-file", secrets, code=1, **key)[
            "id"
        ]
    }
    project.roost("rerun", "last", "--failed", code=1, **key)
    ids["rerun"] = project.show()["id"]
    with running_cluster() as conf:
        os.environ["SLURM_CONF"] = str(conf)
        ids["slurm"] = project.run("train.yml", SLURM_CONF=str(conf))["id"]
    project.roost(
        "train",
        "--python",
        "/tmp/torch/bin/python",
        "--framework",
        "torch",
        "--per-node",
        2,
        "script",
        "train.py",
    )
    ids["direct"] = project.show()["id"]

    def start_waiting(workflow):
        run = project.run(workflow, "--detach")["id"]
        wait_until(lambda: "waiting for" in project.show(run)["jobs"][-1]["reason"])
        lease = max((project.roost_home / "runs" / run).glob("lease-*"))
        return run, json.loads(lease.read_text())["pid"]

    ids["cancelled"] = project.run("hold.yml", "--detach")["id"]
    wait_until((project.folder / "trace.held").exists)
    ids["displaced"], _ = start_waiting("hold.yml")
    ids["interrupted"], waiting = start_waiting("wait.yml")
    ids["asked to cancel"], queued = start_waiting("queued.yml")
    os.kill(queued, signal.SIGSTOP)  # so that the request stays on disk
    project.roost("cancel", "--no-wait", ids["asked to cancel"])
    for pid in (waiting, queued):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(waiting) and not is_running(queued))
    project.roost("cancel", "--force", ids["cancelled"])
    return ids


class Failing(GitHubStandIn):
    takes_writes = True

    def answer(self, method, target, *rest):
        if not self.takes_writes and method != "GET" and target.startswith("/api/"):
            return 503, {}, b""
        return super().answer(method, target, *rest)


def served_runs(project, github):
    state = project.roost_home / "serve/hub/team+models"
    due = time.time() // 60 * 60 + 180  # once the server is gone
    project.git("checkout", "-q", "--orphan", "served")
    project.git("rm", "-qrf", ".")
    project.workflow(SERVED.replace("CRON", time.strftime("%M %H %d %m *", time.gmtime(due))))
    configure_forge(project, github)

    def push():
        before = project.git("rev-parse", "HEAD")
        project.commit()
        after = github.push(project.root, "refs/heads/main")
        return {"ref": "refs/heads/main", "before": before, "after": after}

    def open_pull(server, number, fork=None):
        project.commit(f"Change {number}")
        ref = f"refs/pull/{number}/head" if fork else "refs/heads/topic"
        sha, login = github.push(project.root, ref), "outsider" if fork else "maintainer"
        project.git("reset", "-q", "HEAD~")
        pull = github.set_pull(number, sha, "topic", login, fork, labels=[{"name": "ready"}])
        pull["head"]["label"] = f"{login}:topic"
        send(server, "pull_request", action="opened", number=number, pull_request=pull)
        return sha

    def passed(sha):
        wait_until(lambda: set(github.states(sha).values()) == {"success"})
        wait_until(lambda: not list(state.glob("reports/*")))
        return project.show()["id"]

    project.commit()
    github.push(project.root, "refs/heads/main")
    with Served(project) as server:
        wait_until((state / "polled").exists)
        send(server, "push", **(heard := push()))
        ids = {"pushed": passed(heard["after"])}
        send(server, "issues", action="labeled", issue={"number": 9, "labels": [{"name": "bug"}]})
        wait_until((state / "labels/9").exists)
    lost = push()
    server = Served(project)
    ids["polled"] = passed(lost["after"])
    gate = write(project.folder / "gate", "")
    open_pull(server, 1)
    wait_until((state / "comments/1").exists)
    ids["unreported"] = project.show()["id"]
    approved = open_pull(server, 2, "outsider/models")
    wait_until((state / "comments/2").exists)
    github.takes_writes = False
    gate.unlink()
    server.ended(ids["unreported"])
    open_pull(server, 3, "outsider/models")
    wait_until(lambda: len(server.get("/api/approvals")) == 2)
    server.process.terminate()
    server.process.wait()
    server = Served(project)  # Its first look finds the pull requests.
    wait_until(lambda: len(json.loads((state / "polled").read_text())["pulls"]) == 3)
    github.is_down = True
    send(server, "issues", action="unlabeled", issue={"number": 8}, label={"name": "bug"})
    [approval] = (a["id"] for a in server.get("/api/approvals") if a["sha"] == approved)
    server.client.post(f"/api/approvals/{approval}/approve", json={}).raise_for_status()
    wait_until(lambda: len(list(state.glob("events/held/*"))) == 1)
    server.process.kill()
    assert time.time() < due
    forge = {"pulls": list(github.pulls.values()), "comments": list(github.comments.values())}
    return ids, forge | {"heard": heard, "lost": lost, "schedule_due": due}


def main():
    Path(MADE_IN).mkdir()
    project = Project(Path(MADE_IN))
    github = Failing(project.folder / "github")
    try:
        ids = local_runs(project)
        more, forge = served_runs(project, github)
        shown = {name: project.show(run) for name, run in (ids | more).items()}
        NOTES.write_text(json.dumps({"shown": shown, "forge": forge}, indent=1) + "\n")
        for name in ("runs", "sources", "serve", "groups", "counters", "cache/entries"):
            caches = shutil.ignore_patterns("summary.json")
            shutil.copytree(project.roost_home / name, FIXTURE / name, ignore=caches)
        for file in (FIXTURE / "runs" / ids["direct"]).rglob("*.json"):  # They hold sys.path.
            text = file.read_text().replace(sys.base_prefix, "/usr")
            file.write_text(text.replace(os.getcwd(), "/tmp/checkout"))
    finally:
        project.close()
        github.close()


if __name__ == "__main__":
    main()
