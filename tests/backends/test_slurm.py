"""Against a real Slurm. Wrappers around its commands add only faults that it cannot have here."""

import http.server
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.backends.steps import FIRST_ATTEMPT_HANGS, ON_SLURM, REPORT, ask, started, wrap
from tests.project import GATE, is_running, job, statuses, wait_until, write


def test_a_job_gets_its_runners_resources_and_slurm_never_sees_a_secret(site):
    site.config("""
        [[runner]]
        name = "big"
        backend = "slurm"
        gpus = 1
        memory = "700M"
        partition = "urgent"
        account = "lab"
        sbatch = ["--comment=extra"]
    """)
    site.steps(
        f"""
        - env: {{S: '${{{{ secrets.S }}}}'}}
          run: |
            echo live; {REPORT}; {GATE}
            echo "$CUDA_VISIBLE_DEVICES $SLURM_JOB_NUM_NODES ${{#S}}" >> "$TRACE"
        """,
        job="runs-on: [self-hosted, gpus=2, nodes=2, cpus=3]\ntimeout-minutes: 600",
    )
    outer = {"S": "hush-hush-hush", "SBATCH_PARTITION": "none", "SLURM_JOB_ID": "999"}
    process = site.start("run", "--secret", "S", **outer)
    job_id = started(site)[0]
    record = ask(site, "scontrol", "show", "job", job_id)
    for fact in ("Partition=urgent", "Account=lab", "Comment=extra", "CPUs/Task=3", "Requeue=0"):
        assert fact in record
    assert "MinMemoryNode=700M" in record and "TimeLimit=00:10:00" in record
    state = Path(site.env["SLURM_CONF"]).parent.rglob("*")
    stored = b"".join(p.read_bytes() for p in state if p.name in ("script", "environment"))
    listed = " ".join(" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert b"roost.worker" in stored and "hush-hush" not in f"{record}{stored}{listed}"
    wait_until(lambda: "[a] live" in process.log.read_text())
    site.release()
    assert process.wait(90) == 0
    assert site.trace[1] == "0,1 2 14"
    assert site.stored_files_with("hush-hush") == []


def test_one_run_mixes_local_and_slurm_jobs_and_nothing_else_runs_here(site):
    site.config("""
        runner = [
          { name = "here", labels = ["ubuntu-*"] },
          { name = "there", labels = ["gpu"], backend = "slurm", gpus = 1 },
        ]
    """)
    site.workflow("""
        on: push
        jobs:
          a:
            strategy: {fail-fast: false, matrix: {on: [ubuntu-latest, gpu, linux]}}
            runs-on: ${{ matrix.on }}
            steps: [run: 'echo "${{ matrix.on }} ${SLURM_JOB_ID:+slurm}" >> "$TRACE"']
    """)
    assert "no runner in roost.toml" in job(site.run(code=1), "a (linux)")["reason"]
    assert sorted(site.trace) == ["gpu slurm", "ubuntu-latest "]


def test_a_pending_job_shows_why_and_needs_no_network_or_patience_later(site):
    site.config('[[runner]]\nname = "held"\nbackend = "slurm"\nsbatch = ["--hold"]')
    action = "runs: {using: composite, steps: [{shell: sh, run: cat data >> $TRACE}]}"
    site.publish("acme/action", {"action.yml": action})
    site.publish("acme/data", {"data": "fetched\n"})
    site.steps(
        "[{uses: actions/checkout@v4, with: {repository: acme/data}}, uses: acme/action@v1]",
        job="timeout-minutes: 0.25",
    )
    process = site.start("run")
    wait_until(lambda: "is pending: JobHeld" in process.log.read_text())
    shutil.rmtree(site.mirror / "acme")
    time.sleep(16)  # longer than the job's own limit
    ask(site, "scontrol", "release", job(site.show())["reason"].split()[2])
    assert process.wait(90) == 0
    assert site.trace == ["fetched"]


def test_cancel_reaches_running_and_pending_jobs(site):
    site.steps(
        f"""
        - run: {REPORT}; exec sleep 600
        - {{if: always(), run: echo cleaned >> "$TRACE"}}
        """,
        job="runs-on: [self-hosted, gpus=2, nodes=3]\nstrategy: {matrix: {n: [1, 2]}}",
    )
    process = site.start("run", *ON_SLURM)
    pid = started(site)[2]
    wait_until(lambda: "is pending" in process.log.read_text())
    site.roost("cancel")
    assert set(statuses(site.show()).values()) == {"cancelled"}
    assert site.trace[1:] == ["cleaned"] and not is_running(pid)
    wait_until(lambda: not ask(site, "squeue", "-h"))


def test_a_request_that_slurm_refuses_fails_at_once(site):
    site.steps("- run: ':'", job="runs-on: [self-hosted, gpus=64]")
    assert "sbatch: " in job(site.run(*ON_SLURM, code=1))["reason"]


def test_a_job_that_slurm_accepts_but_can_never_start_does_not_wait_for_ever(site):
    site.config('[[runner]]\nname = "x"\nbackend = "slurm"\npartition = "urgent"\nnodes = 3')
    site.steps("- run: ':'")
    assert "never start it: Partition" in job(site.run(code=1))["reason"]
    assert not ask(site, "squeue", "-h", "--states=pending")


def test_timeout_is_reported_by_name_and_not_retried(site):
    site.steps(FIRST_ATTEMPT_HANGS)
    process = site.start("run", *ON_SLURM)
    ask(site, "scontrol", "update", f"JobId={started(site)[0]}", "EndTime=now+2")
    assert process.wait(180) == 1
    assert job(site.show())["reason"].startswith("TIMEOUT")
    assert len(site.trace) == 1


def test_out_of_memory_is_reported_by_name(site):
    wrap(site, "squeue", 'set -o pipefail; $real "$@" | sed "s/|FAILED|/|OUT_OF_MEMORY|/"')
    site.steps("- run: kill -9 $$")
    assert job(site.run(*ON_SLURM, code=1))["reason"].startswith("OUT_OF_MEMORY")


@pytest.mark.parametrize("fault", ["NODE_FAIL", "PREEMPTED"])
def test_a_lost_node_is_reported_by_name_and_the_job_retried(own_site, fault):
    own_site.steps(FIRST_ATTEMPT_HANGS)
    process = own_site.start("run", *ON_SLURM)
    node = started(own_site)[1]
    if fault == "NODE_FAIL":
        ask(own_site, "scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    else:
        urgent = ["-p", "urgent", "-w", node, "-c4", "-o", "/dev/null", "--wrap", "true"]
        ask(own_site, "sbatch", *urgent)
    assert process.wait(180) == 0
    found = job(own_site.show())
    assert found["attempts"] == 2
    assert f"retried after {fault}" in found["notes"][0]


@pytest.mark.parametrize("first", ["the step", "the batch process"])
def test_a_bare_sigterm_is_preemption_whichever_process_gets_it_first(site, first):
    site.steps(FIRST_ATTEMPT_HANGS + '    - {if: failure(), run: echo blamed >> "$TRACE"}')
    process = site.start("run", *ON_SLURM)
    step = int(started(site)[2])
    batch = psutil.Process(step).parents()[1]
    if first == "the batch process":
        batch.terminate()
    os.killpg(step, signal.SIGTERM)
    if first == "the step":
        wait_until(lambda: not psutil.pid_exists(step))
        batch.terminate()
    assert process.wait(180) == 0
    assert "retried after PREEMPTED" in job(site.show())["notes"][0]
    assert "blamed" not in site.trace


def test_a_long_epilog_does_not_turn_a_scancel_into_preemption(site):
    """The real wait is a minute, so this shortens it."""
    hiding = (
        '$real "$@" | if [ -e "$calls.over" ]; then cat; else sed "s/|CANCELLED|/|COMPLETING|/"; fi'
    )
    queries = wrap(site, "squeue", hiding)
    site.steps(FIRST_ATTEMPT_HANGS)
    impatient = "import roost.backends.slurm.ending as ending; ending._FOR_SLURM_SECONDS *= 0"
    hook = write(site.folder / "hook" / "sitecustomize.py", impatient)
    process = site.start("run", *ON_SLURM, PYTHONPATH=str(hook.parent))
    job_id, _, step = started(site)
    ask(site, "scancel", job_id)
    wait_until(lambda: not is_running(step))
    before = queries()
    wait_until(lambda: queries() > before + 2)
    (site.folder / "squeue.calls.over").touch()
    assert process.wait(180) == 1
    assert job(site.show())["reason"].startswith("CANCELLED") and len(site.trace) == 1


def test_a_job_waits_for_nodes_that_are_only_drained(own_site):
    ask(own_site, "scontrol", "update", "NodeName=node3", "State=DRAIN", "Reason=test")
    queries = wrap(
        own_site,
        "squeue",
        '$real "$@" | sed -E "s/[|]PENDING[|][^|]*/|PENDING|PartitionNodeLimit/"',
    )
    own_site.steps(f"- run: {REPORT}", job="runs-on: [self-hosted, nodes=3]")
    process = own_site.start("run", *ON_SLURM)
    wait_until(lambda: "is pending: PartitionNodeLimit" in process.log.read_text())
    before = queries()
    wait_until(lambda: queries() > before + 1)
    ask(own_site, "scontrol", "update", "NodeName=node3", "State=RESUME")
    assert process.wait(180) == 0


def test_cancel_ends_a_suspended_job(site):
    site.steps(f"- run: {REPORT}; exec sleep 600")
    process = site.start("run", *ON_SLURM)
    job_id, _, step = started(site)
    ask(site, "scontrol", "suspend", job_id)
    wait_until(lambda: psutil.Process(int(step)).status() == psutil.STATUS_STOPPED)
    site.roost("cancel")
    assert process.wait(90) == 1 and job(site.show())["status"] == "cancelled"
    wait_until(lambda: not is_running(step))


@pytest.mark.parametrize("name", ["100%j", "back\\slash%j"])
def test_slurms_file_name_patterns_leave_a_home_with_those_characters_alone(site, name):
    site.config('[slurm]\npython = "/no/python"')
    site.steps("- run: ':'")
    run = site.run(*ON_SLURM, code=1, ROOST_HOME=str(site.folder / name))
    assert "/no/python: not found" in job(run)["reason"]


REFUSAL = 'echo "sbatch: error: Batch job submission failed: {}" >&2; exit 1'


@pytest.mark.parametrize(
    "ending",
    [REFUSAL.format("Socket timed out on send/recv operation"), "kill -9 $$"],
    ids=["timed out", "killed"],
)
def test_an_sbatch_that_failed_after_it_took_effect_is_not_repeated(site, ending):
    calls = wrap(site, "sbatch", f'$real "$@" >/dev/null; {ending}')
    site.steps(f"- run: {REPORT}")
    site.run(*ON_SLURM)
    assert (calls(), len(site.trace)) == (1, 1)


def test_a_job_that_is_submitted_twice_runs_once(site):
    twice = 'script=$(cat); $real "$@" <<<"$script" >>$calls.ids; $real "$@" <<<"$script" | tee -a $calls.ids'
    wrap(site, "sbatch", twice)
    site.steps(f"- run: {REPORT}; {GATE}")
    process = site.start("run", *ON_SLURM)
    ids = site.folder / "sbatch.calls.ids"
    winner = started(site)[0]
    (other,) = wait_until(lambda: set(ids.read_text().split()) - {winner})
    wait_until(lambda: other not in ask(site, "squeue", "-h", "-o", "%i").split())
    site.release()
    assert process.wait(180) == 0
    assert len(site.trace) == 1


@pytest.mark.parametrize(
    "limit", ["QOSMaxSubmitJobPerUserLimit", "Rate limit exceeded, please retry later"]
)
def test_a_submit_limit_is_waited_out(site, limit):
    refuse = REFUSAL.format(limit)
    wrap(site, "sbatch", f'[ "$(wc -l < $calls)" -gt 2 ] || {{ {refuse}; }}; exec $real "$@"')
    site.steps(f"- run: {REPORT}")
    assert limit in site.roost("run", *ON_SLURM).output


def test_a_controller_that_is_down_is_waited_out(own_site):
    pid = int((Path(own_site.env["SLURM_CONF"]).parent / "slurmctld.pid").read_text())
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not is_running(pid))
    own_site.steps(f"- run: {REPORT}")
    process = own_site.start("run", *ON_SLURM)
    wait_until(lambda: "Slurm is not taking jobs now" in process.log.read_text())
    time.sleep(int(os.environ.get("ROOST_TEST_OUTAGE_SECONDS", "0")))
    subprocess.run(["slurmctld"], env=own_site.env, check=True)
    assert process.wait(180) == 0
    assert len(own_site.trace) == 1


def test_submissions_are_capped_and_status_is_asked_for_all_jobs_at_once(site):
    site.config("[slurm]\nmax-submitted = 6")
    submissions = wrap(site, "sbatch", 'exec $real "$@"')
    queries = wrap(site, "squeue", 'exec $real "$@"')
    site.steps(f"- run: {REPORT}; {GATE}", job=f"strategy: {{matrix: {{n: {list(range(8))}}}}}")
    process = site.start("run", *ON_SLURM)
    wait_until(lambda: len(site.trace) == 6)
    before = queries()
    time.sleep(6)  # The rate of requests is what is measured.
    assert submissions() == 6 and queries() - before <= 6
    site.release()
    assert process.wait(120) == 0
    assert len(set(site.trace)) == 8


def test_jobs_go_on_without_their_coordinator_and_attach_finishes_the_run(site):
    site.workflow(f"""
        on: push
        jobs:
          a:
            runs-on: [self-hosted, gpus=2, nodes=3]
            strategy: {{matrix: {{n: [1, 2]}}}}
            steps:
              - run: {REPORT}; {GATE}
          b: {{runs-on: linux, needs: a, steps: [run: echo b >> $TRACE]}}
    """)
    process = site.start("run", *ON_SLURM)
    started(site)
    wait_until(lambda: "is pending" in process.log.read_text())
    process.kill()
    process.wait()
    site.release()
    wait_until(lambda: len(site.trace) == 2)
    site.roost("attach")
    assert len(site.trace) == 3 and site.trace[2] == "b"


def test_shell_gets_the_failed_jobs_gpus_again(site):
    site.steps("- run: echo left > file; exit 1", job="runs-on: [self-hosted, gpus=2]")
    site.run(*ON_SLURM, code=1)
    assert (
        site.roost("shell", "-c", "echo $CUDA_VISIBLE_DEVICES $(cat file)").stdout == "0,1 left\n"
    )


def test_init_writes_runners_that_doctor_tests_from_a_compute_node(site):
    text = site.roost("init", "-o", "-").stdout
    runners = {runner["name"]: runner for runner in tomllib.loads(text)["runner"]}
    assert (runners["gpu"]["partition"], runners["gpu"]["max-gpus"]) == ("gpu", 2)
    site.config(text)
    index = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=index.serve_forever, daemon=True).start()
    try:
        url = f"http://127.0.0.1:{index.server_port}"
        report = json.loads(site.roost("doctor", "--json", PIP_INDEX_URL=url).stdout)
    finally:
        index.shutdown()
    found = {f["subject"]: f["state"] for f in report["a compute node of the runner gpu"]}
    assert (found["ROOST_HOME"], found["Python"], found["packages"]) == ("ok", "ok", "ok")

    site.config('[slurm]\npython = "/no/python"\n[[runner]]\nname = "x"\nbackend = "slurm"')
    assert "/no/python cannot start Roost" in site.roost("doctor", code=1).output


def test_doctor_does_not_take_an_installed_sbatch_for_a_cluster(site):
    wrap(site, "squeue", "echo 'squeue: fatal: Could not establish a configuration' >&2; exit 1")
    report = json.loads(site.roost("doctor", "--json").stdout)
    (sbatch,) = (found for found in report["this machine"] if found["subject"] == "sbatch")
    assert sbatch["state"] == "missing" and "squeue: Could not establish" in sbatch["detail"]


@pytest.mark.parametrize("name", ["a b'c\"d$e,%j ë", "a\\b%j"])
def test_a_job_runs_below_an_odd_folder_in_the_c_locale(site, name):
    site.config(f'[slurm]\npython = "{sys.executable}"')
    site.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "ROOST_HOME": str(site.folder / name)}
    site.steps('- run: echo "$TITLE" >> "$TRACE"', "env: {TITLE: Zoë😀}")
    site.run(*ON_SLURM)
    assert site.trace == ["Zoë😀"]
