"""Runs that go on through a real Slurm after every process on the login node is killed."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.backends.login_node import (
    jobs_in_slurm,
    kill_login_processes,
    leave_alone,
    listed_status,
    run_folder,
    wait_for_end,
)
from tests.backends.steps import (
    FIRST_ATTEMPT_HANGS,
    ON_SLURM,
    REPORT,
    TWO_JOBS,
    ask,
    preempt_by_signal,
    started,
    wrap,
)
from tests.project import GATE, ROOST, is_running, job, statuses, wait_until, write


def follow_ups_that_ran(project):
    return list(run_folder(project).glob("follow-up-*.out"))


def test_each_job_that_ends_starts_the_next_with_what_was_fetched_first(site):
    secret_file = write(site.folder / "secrets.env", "KEY=hush-hush-hush")
    site.config(f"""
        runner = [{{ name = "cluster", backend = "slurm", env = {{ SITE = "ours" }} }}]
        environments.live.secret-file = "{secret_file}"
    """)
    action = "runs: {using: composite, steps: [{shell: sh, run: cat data >> $TRACE}]}"
    site.publish("acme/action", {"action.yml": action})
    site.publish("acme/data", {"data": "fetched\n"})
    site.workflow(f"""
        on: push
        jobs:
          a:
            runs-on: linux
            outputs: {{legs: '${{{{ steps.s.outputs.legs }}}}'}}
            steps:
              - id: s
                run: {GATE}; echo 'legs=[1, 2]' >> $GITHUB_OUTPUT
          b:
            needs: a
            runs-on: linux
            strategy: {{fail-fast: false, matrix: {{n: '${{{{ fromJSON(needs.a.outputs.legs) }}}}'}}}}
            steps: [run: 'exit $((${{{{ matrix.n }}}} - 1))']
          c:
            needs: [a, b]
            if: failure()
            runs-on: linux
            environment: live
            env: {{LEGS: '${{{{ needs.a.outputs.legs }}}}', KEY: '${{{{ secrets.KEY }}}}'}}
            steps:
              - {{uses: actions/checkout@v4, with: {{repository: acme/data}}}}
              - uses: acme/action@v1
              - run: echo "$SITE $LEGS ${{#KEY}}" >> $TRACE
    """)
    assert "needs its coordinator" not in leave_alone(site)
    shutil.rmtree(site.mirror / "acme")
    secret_file.unlink()
    site.config("")
    assert listed_status(site) == "running"
    site.release()
    wait_for_end(site)
    assert site.trace == ["fetched", "ours [1, 2] 14"]
    expected = {"a": "success", "b (1)": "success", "b (2)": "failure", "c": "success"}
    assert statuses(site.show()) == expected and listed_status(site) == "failure"
    wait_until(lambda: not jobs_in_slurm(site, "pending,running"))
    assert site.stored_files_with("hush-hush") == []


@pytest.mark.parametrize("is_attended", [True, False])
def test_jobs_that_end_by_themselves_need_no_allocation_besides_their_own(site, is_attended):
    site.workflow(TWO_JOBS)
    site.roost("run", "--detach", *ON_SLURM)
    if not is_attended:
        kill_login_processes(site)
    started(site)
    assert sorted(state for _, state, _ in jobs_in_slurm(site)) == ["PENDING", "RUNNING"]
    site.release()
    wait_for_end(site)
    assert site.trace[1:] == ["tidied", "b"] and not follow_ups_that_ran(site)


@pytest.mark.parametrize("fault", ["NODE_FAIL", "PREEMPTED"])
def test_the_follow_up_retries_a_job_that_lost_its_node(own_site, fault):
    own_site.steps(FIRST_ATTEMPT_HANGS)
    leave_alone(own_site, *ON_SLURM)
    node = started(own_site)[1]
    if fault == "NODE_FAIL":
        ask(own_site, "scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    else:
        urgent = ["-p", "urgent", "-w", node, "-c4", "-o", "/dev/null", "--wrap", "true"]
        ask(own_site, "sbatch", *urgent)
    wait_for_end(own_site)
    found = job(own_site.show())
    assert (found["status"], found["attempts"]) == ("success", 2)
    assert f"retried after {fault}" in found["notes"][0]


def test_the_follow_up_outwaits_a_coordinator_that_died_on_another_host(site):
    site.workflow(TWO_JOBS)
    leave_alone(site, *ON_SLURM)
    lease = max(run_folder(site).glob("lease-*"))
    lease.write_text(json.dumps(json.loads(lease.read_text()) | {"host": "another"}))
    site.release()
    wait_until(lambda: follow_ups_that_ran(site))
    assert site.trace[1:] == ["tidied"]
    os.utime(lease, (0, 0))
    wait_for_end(site)
    assert site.trace[1:] == ["tidied", "b"]


def test_logs_follows_such_a_run_to_its_end(site):
    site.workflow(TWO_JOBS.replace("echo b >> $TRACE", "echo the last line"))
    leave_alone(site, *ON_SLURM)
    follower = site.start("logs", "-f")
    wait_until(lambda: "[a]" in follower.log.read_text())
    site.release()
    assert follower.wait(90) == 0 and "[b] the last line" in follower.log.read_text()


def test_cancel_needs_no_attach(site):
    site.workflow(TWO_JOBS)
    leave_alone(site, *ON_SLURM)
    step = started(site)[2]
    assert "cancelled" in site.roost("cancel").stdout
    assert site.trace[1:] == ["tidied"] and not is_running(step)
    wait_until(lambda: not jobs_in_slurm(site, "pending,running"))
    assert listed_status(site) == "cancelled"


@pytest.mark.parametrize("cancelled", ["the job", "all jobs", "all jobs, and long ago"])
def test_a_run_that_is_cancelled_in_slurm_stays_cancelled(site, cancelled):
    site.workflow(TWO_JOBS)
    leave_alone(site, *ON_SLURM)
    own = started(site)[0]
    others = [] if cancelled == "the job" else [id for id, _, _ in jobs_in_slurm(site) if id != own]
    ask(site, "scancel", *others, own)
    wait_until(lambda: not jobs_in_slurm(site, "pending,running,completing"))
    if "long ago" in cancelled:
        wrap(site, "squeue", '$real "$@" | grep -v CANCELLED; true')
    assert listed_status(site) == "cancelled"
    assert job(site.show())["attempts"] == 1 and "b" not in site.trace
    assert not list((site.roost_home / "secrets").iterdir())


def test_a_look_at_the_run_makes_up_for_a_follow_up_that_could_not_start(site):
    site.steps(f"{FIRST_ATTEMPT_HANGS}    - run: {GATE}")  # The retry could end during the look.
    leave_alone(site, *ON_SLURM)
    own = started(site)[0]
    (follow_up,) = (id for id, _, _ in jobs_in_slurm(site) if id != own)
    ask(site, "scontrol", "update", f"JobId={follow_up}", "StdOut=/dev/null/file")
    preempt_by_signal(site)
    wait_until(lambda: not jobs_in_slurm(site, "pending,running,completing"))
    assert len(site.trace) == 1 and listed_status(site) == "running"
    site.release()
    wait_for_end(site)
    assert job(site.show())["status"] == "success"


def test_a_prune_spares_the_secrets_of_a_run_that_waits_for_its_follow_up(site):
    site.steps(FIRST_ATTEMPT_HANGS)
    leave_alone(site, *ON_SLURM)
    own = started(site)[0]
    (follow_up,) = (id for id, _, _ in jobs_in_slurm(site) if id != own)
    ask(site, "scontrol", "hold", follow_up)
    preempt_by_signal(site)
    wait_until(lambda: not jobs_in_slurm(site, "running,completing"))
    site.roost("prune", "--all", code=None)
    ask(site, "scontrol", "release", follow_up)
    wait_for_end(site)
    assert job(site.show())["status"] == "success"


def test_a_run_that_leaves_a_concurrency_group_starts_the_one_that_waits(site):
    site.workflow(
        TWO_JOBS.replace("on: push", "on: push\n    concurrency: one").rpartition("  b:")[0]
    )
    site.roost("run", "--detach", *ON_SLURM)
    first = run_folder(site)
    leave_alone(site, *ON_SLURM)
    started(site)
    assert "waiting for the concurrency group" in job(site.show())["reason"]
    assert listed_status(site) == "running" and len(site.trace) == 1
    site.release()
    wait_for_end(site, first)
    wait_for_end(site)
    assert site.trace.count("tidied") == 2


@pytest.mark.parametrize("signals", [[], ["SIGHUP"], ["SIGTERM", "SIGHUP"]], ids=repr)
def test_a_hang_up_detaches(site, signals):
    has_terminal = not signals
    site.workflow(TWO_JOBS)
    keyboard, terminal = os.openpty()
    process = subprocess.Popen(
        [*ROOST, "run", *ON_SLURM, "--env", f"TRACE={site.trace_file}"],
        cwd=site.root,
        env=site.env | {"TERM": "xterm"},
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: (
            signal.signal(signal.SIGHUP, signal.SIG_DFL),
            os.login_tty(terminal) if has_terminal else os.setsid(),
        ),
    )
    site.started.append(process)
    os.close(terminal)
    started(site)
    os.close(keyboard)
    for name in signals:
        process.send_signal(signal.Signals[name])
    assert process.wait(60) == 128 + signal.SIGHUP
    site.release()
    wait_for_end(site)
    assert site.show()["status"] == "success"


def test_sigterm_alone_still_cancels(site):
    site.workflow(TWO_JOBS)
    process = site.start("run", *ON_SLURM)
    started(site)
    process.terminate()
    assert process.wait(60) == 130 and listed_status(site) == "cancelled"


def test_detach_returns_once_every_job_of_a_matrix_is_queued(site):
    site.steps(f"- run: {REPORT}; {GATE}", job="strategy: {matrix: {n: [1, 2, 3, 4]}}")
    leave_alone(site, *ON_SLURM)
    assert len(jobs_in_slurm(site, "pending,running")) == 4 + 1
    site.release()
    wait_for_end(site)
    assert len(site.trace) == 4 and listed_status(site) == "success"


def test_detach_shows_slurms_refusal(site):
    site.steps("- run: ':'", job="runs-on: [self-hosted, gpus=64]")
    output = site.roost("run", "--detach", *ON_SLURM).output
    assert "FAILURE" in output and "gpus=" in output and "background" not in output


def test_a_run_with_a_local_job_says_that_it_needs_its_coordinator(site):
    site.config("""
        runner = [{ name = "here", labels = ["mine"] }, { name = "there", backend = "slurm" }]
    """)
    site.workflow(TWO_JOBS.replace("{runs-on: linux,", "{runs-on: mine, if: failure(),"))
    output = " ".join(leave_alone(site).split())
    assert 'needs its coordinator on this machine, since "b" may run on this machine' in output
    assert listed_status(site) == "interrupted"


def test_a_site_that_refuses_the_follow_up_is_named_at_submission(site):
    refusal = 'echo "sbatch: error: no dependencies here" >&2; exit 1'
    wrap(
        site,
        "sbatch",
        f'[[ "$*" != *--dependency* ]] || {{ {refusal}; }}; exec $real "$@"',
        skips="",
    )
    site.workflow(TWO_JOBS)
    output = " ".join(site.roost("run", "--detach", *ON_SLURM).output.split())
    assert "needs its coordinator" in output and "no dependencies here" in output
    site.release()
    wait_for_end(site)
