"""Any of Roost's processes, or of the runtime's, may be killed at any moment of a container job."""

import contextlib
import os
import random
import time

import psutil

from roost.admission.leases import claimants
from roost.store.run_folder import AttemptFolder
from tests.containers.pieces import container
from tests.ports import free_port
from tests.project import is_running, wait_until

CHAOTIC = """
    on: push
    jobs:
      boxed:
        runs-on: [self-hosted, gpu]
        container:
          image: {image}
          volumes: ["named:/named", /anonymous, "{shared}:/shared"]
        services:
          web:
            image: {image}
            env: {{PASSWORD: "${{{{ secrets.TOKEN }}}}"}}
            command: sh -c "echo $PASSWORD; exec httpd -f -p 127.0.0.1:{port}"
            options: --health-cmd "nc 127.0.0.1 {port} </dev/null"
        steps:
          - run: |
              echo "$ROOST_RUN_ID" >>/shared/trace
              setsid sleep 600 >/dev/null 2>&1 &
              mkdir -m 700 /given; touch /given/file /named/file; chown -R 1234 /given
              echo said
          - &action
            uses: docker://{image}
            with:
              args: sh -c "mkdir -m 700 d; touch d/f; chown -R 1234 d; sleep 0.3; echo said"
              token: ${{{{ secrets.TOKEN }}}}
          - run: sleep 0.3; echo said
      bare:
        runs-on: ubuntu-latest
        steps: [*action]
"""
VICTIMS = ("worker", "keeper", "both", "coordinator", "everything", "other")
SECRET = "chaotic-s3cret"


def test_random_kills_leave_nothing_behind_and_lose_no_log(boxed):
    """ROOST_TEST_KILLS sets the number of rounds on each runtime."""
    leases = boxed.folder / "leases"
    boxed.config(f'[gpus]\ndevices = ["0"]\nleases = "{leases}"')
    boxed.workflow(CHAOTIC.format(image=boxed.site.image(), shared=boxed.shared, port=free_port()))
    boxed.env["TOKEN"] = SECRET
    began = time.monotonic()
    boxed.run("--secret", "TOKEN", "--parallel", "2")
    seconds = time.monotonic() - began
    rng = random.Random(7)
    for done in range(int(os.environ.get("ROOST_TEST_KILLS", "3"))):
        victim = VICTIMS[done % len(VICTIMS)]
        while not (killed := run_and_kill(boxed, victim, rng.uniform(0, seconds), rng)):
            seconds *= 0.9  # The run was over by then.
        print(f"round {done}: {victim}: {killed}")
        boxed.roost("attach", code=None)
        run = boxed.show()
        assert run["status"] in ("success", "failure")
        finished = sum(s["status"] == "success" for j in run["jobs"] for s in j["steps"])
        assert boxed.roost("logs").stdout.count("] said\n") >= finished
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not boxed.site.processes_with())
        assert boxed.site.processes_with() == []
        assert boxed.site.leftovers() == []
        assert claimants(leases) == []
        assert overlays_and_foreign_files(boxed, run["id"]) == []
        assert boxed.stored_files_with(SECRET) == []
    trace = (boxed.shared / "trace").read_text().split()
    assert len(trace) == len(set(trace))


def test_the_next_job_removes_what_a_job_left_when_all_of_roost_was_killed(boxed):
    image = boxed.site.image()
    boxed.steps(
        "- run: touch /shared/started; sleep 600",
        f"""{container(boxed, options="-v /anonymous")}
        services: {{db: {{image: "{image}", command: sleep 601}}}}
        """,
    )
    process = boxed.start("run")
    wait_until((boxed.shared / "started").exists)
    wait_until(lambda: boxed.site.processes_with("sleep 601"))
    victims = choose(psutil.Process(process.pid), "everything", random.Random(0))
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for victim in victims:
            act(victim)
    wait_until(lambda: not any(is_running(victim.pid) for victim in victims))
    boxed.steps("- run: 'true'", container(boxed))
    boxed.run()
    assert boxed.site.leftovers() == boxed.site.processes_with("sleep 601") == []


def run_and_kill(project, victim, delay, rng):
    """The names of the processes that it killed."""
    before = len(list(project.roost_home.glob("runs/2*")))
    process = project.start("run", "--secret", "TOKEN", "--parallel", "2")
    wait_until(lambda: len(list(project.roost_home.glob("runs/2*"))) > before)
    time.sleep(delay)
    killed = []
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, IndexError):
        for target in choose(psutil.Process(process.pid), victim, rng):
            name = target.name()
            if target.status() != psutil.STATUS_ZOMBIE:
                target.kill()
                killed.append(name)
    process.wait(200)
    return killed


def choose(coordinator, victim, rng):
    if victim == "coordinator":
        return [coordinator]
    # A keeper leads a session, unlike the process that shows the run.
    keeper = rng.choice([fork for fork in forks_of(coordinator) if os.getsid(fork.pid) == fork.pid])
    if victim == "other":  # A step, a service, or a process of the runtime's.
        return [rng.choice(keeper.children(recursive=True))]
    worker = forks_of(keeper)[0]
    return {
        "worker": [worker],
        "keeper": [keeper],
        "both": [keeper, worker],
        "everything": [coordinator, keeper, worker],
    }[victim]


def forks_of(parent):
    return [child for child in parent.children() if child.name() == parent.name()]


def overlays_and_foreign_files(project, run_id):
    """A job with a failed step keeps its overlay, for `roost shell`."""
    found = []
    for attempt in project.roost_home.glob(f"work/{run_id}/*/*"):
        record = project.roost_home / "runs" / run_id / "jobs" / attempt.parent.name / attempt.name
        if not AttemptFolder(record).failed_step.exists():
            found += attempt.glob("containers/*/overlay*")
        found += attempt.glob("containers/*/unpacked")
        found += [path for path in attempt.rglob("*") if path.lstat().st_uid != project.site.uid]
    return found
