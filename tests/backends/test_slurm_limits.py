"""Against a real Slurm with accounts, limits and a submit plugin."""

import os
import subprocess
import sys

import pytest

from tests.backends.login_node import kill_login_processes, leave_alone, listed_status, wait_for_end
from tests.backends.steps import (
    FIRST_ATTEMPT_HANGS,
    ON_SLURM,
    TWO_JOBS,
    ask,
    preempt_by_signal,
    started,
    wrap,
)
from tests.project import GATE, job, wait_until, write
from tests.slurm.sandbox import running_cluster

# Each QOS belongs to the account of the same name, as its default.
QOS = {
    "short": "MaxWall=90",
    "cpu-minutes": "MaxTRESMins=cpu=100",
    "one-gpu": "MaxTRESPU=gres/gpu=1",
    "one-gpu-denied": "MaxTRESPU=gres/gpu=1 Flags=DenyOnLimit",
    "small": "MaxTRESPU=cpu=3,mem=2G",
    "billed": "MaxTRESPU=billing=2",
    "one-in-queue": "MaxSubmitJobsPerUser=1",
    "two-in-queue": "MaxSubmitJobsPerUser=2",
    "gpus-only": "MinTRES=gres/gpu=1",
    "over": "MaxWall=50 Flags=OverPartQOS",
    "lifted": "MaxWall=40 Flags=PartitionTimeLimit",
}
# Each of these is the parent of the user's account NAME, which has no limit of its own.
PARENTS = {
    "inherits": "MaxWall=70",
    "no-jobs": "MaxJobs=0",
    "group-closed": "GrpSubmit=0",
    "group-stopped": "GrpJobs=0",
    "group-gpu": "GrpTRES=gres/gpu=1",
    "no-time": "GrpWall=0",
    "budget": "GrpTRESMins=cpu=200",
    "one-job": "MaxJobs=1",
    "closing": "",
}
PARTITIONS = """
JobSubmitPlugins=lua
PartitionName=with-qos Nodes=ALL QOS=half-hour
PartitionName=defaults Nodes=ALL DefCpuPerGPU=1 DefMemPerGPU=700
PartitionName=lean Nodes=ALL MaxMemPerCPU=600
PartitionName=theirs Nodes=ALL AllowAccounts=project
"""
PLUGIN = """
function slurm_job_submit(job, partitions, uid)
  if job.comment == "refuse" then
    slurm.log_user("Your request timed out of favour: please try again with --comment=project")
    return slurm.ERROR
  elseif job.comment == "no-memory" and job.min_mem_per_node then
    slurm.log_user("Jobs must not name their memory")
    return slurm.ERROR
  elseif job.comment == "move" then
    job.partition = "with-qos"
  elseif job.comment == "hurry" then
    job.partition = "urgent"
  end
  return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
MEMORY = 'squeue -hj $SLURM_JOB_ID -O tres-alloc:200 | grep -oP "mem=\\K[^,]+"'
SHOW = f'echo $(squeue -hj $SLURM_JOB_ID -o "%a %q %P %l %C"; {MEMORY}) >> "$TRACE"'
TWO_GPUS = "runs-on: [self-hosted, gpus=2]"
REFUSED = 'echo "$(basename $0): error: Access/permission denied" >&2; exit 1'


@pytest.fixture(scope="module")
def limited_slurm():
    with running_cluster(accounting=True) as conf:
        env = os.environ | {"SLURM_CONF": str(conf)}
        user = subprocess.check_output(["id", "-un"], text=True).strip()
        orders = ["add qos half-hour MaxWall=30"]
        for name, limits in QOS.items():
            orders += [f"add qos {name} {limits}", f"add account {name} QOS={name}"]
        for name, limits in PARENTS.items():
            orders += [f"add account {name}-parent QOS=long {limits}"]
            orders += [f"add account {name} Parent={name}-parent"]
        orders += [f"add user {user} Account={','.join([*QOS, *PARENTS])}"]
        for order in orders:
            subprocess.run(["sacctmgr", "-i", *order.split()], env=env, check=True)
        write(conf.with_name("job_submit.lua"), PLUGIN)
        conf.write_text(conf.read_text() + PARTITIONS)
        subprocess.run(["scontrol", "reconfigure"], env=env, check=True)
        probe = ["sbatch", "--test-only", "-A", "inherits", "-p", "lean", "-t1", "--wrap", "true"]
        wait_until(lambda: subprocess.run(probe, env=env).returncode == 0)
        yield conf


@pytest.fixture
def site(limited_slurm, project):
    project.env["SLURM_CONF"] = str(limited_slurm)
    return project


def runner(site, **settings):
    lines = "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    site.config(f'[[runner]]\nname = "r"\nbackend = "slurm"\n{lines}')


def granted(site, keys="", **env):
    """Runs a job, and returns what Slurm gave it."""
    site.steps(f"- run: {SHOW}", job=keys)
    notes = job(site.run(*ON_SLURM, **env))["notes"]
    names = ("account", "qos", "partition", "time", "cpus", "memory")
    return dict(zip(names, site.trace[-1].split(), strict=True), notes=notes)


def failure(site, keys=""):
    site.steps("- run: ':'", job=keys)
    reason = job(site.run(code=1))["reason"]
    assert not ask(site, "squeue", "-h", "--states=pending")
    return reason


def impatient(site, wait="_BRIEFLY_SECONDS"):
    """Variables that shorten the time for which an objection must stand."""
    code = f"import roost.backends.slurm.reasons as reasons; reasons.{wait} = 1"
    return {"PYTHONPATH": str(write(site.folder / "hook" / "sitecustomize.py", code).parent)}


@pytest.mark.parametrize(
    ("settings", "time"),
    [
        ({}, "4:00:00"),
        ({"account": "short"}, "1:30:00"),
        ({"account": "inherits"}, "1:10:00"),
        ({"account": "cpu-minutes", "cpus": 4}, "25:00"),
        ({"partition": "with-qos"}, "30:00"),
        ({"partition": "with-qos", "account": "over"}, "50:00"),
        ({"partition": "urgent", "account": "lifted"}, "40:00"),
        ({"sbatch": ["-A", "project", "--qos=long"]}, "6:02:00"),
    ],
    ids=str,
)
def test_the_default_time_fits_at_the_first_try(site, settings, time):
    runner(site, **settings)
    submissions = wrap(site, "sbatch", 'exec $real "$@"')
    found = granted(site)
    assert (found["time"], found["notes"], submissions()) == (time, [], 1)


def test_a_timeout_over_the_limit_is_cut_and_the_user_told(site):
    found = granted(site, "timeout-minutes: 300")
    assert found["time"] == "4:00:00"
    assert found["notes"] == ["it asks for 300 minutes, but the QOS normal allows only 240"]


@pytest.mark.parametrize(("account", "time"), [("lab", "4:00:00"), ("short", "1:00:00")])
def test_a_job_runs_where_the_site_hides_everything(site, account, time):
    for name in ("sinfo", "scontrol", "sacctmgr"):
        wrap(site, name, REFUSED)
    runner(site, account=account)
    found = granted(site, TWO_GPUS)
    assert (found["time"], found["cpus"]) == (time, "2")


@pytest.mark.parametrize(
    ("comment", "partition", "time"), [("move", "with-qos", "30:00"), ("hurry", "urgent", "10:00")]
)
def test_the_time_fits_the_partition_that_a_submit_plugin_chooses(site, comment, partition, time):
    runner(site, account="short", sbatch=[f"--comment={comment}"])
    found = granted(site)
    assert (found["partition"], found["time"]) == (partition, time)


def test_the_time_fits_a_hidden_partition(site):
    for name in ("sinfo", "scontrol"):
        wrap(site, name, REFUSED)
    runner(site, partition="urgent")
    found = granted(site, "timeout-minutes: 12")
    assert found["time"] == "10:00"
    assert found["notes"] == ["it asks for 12 minutes, but Slurm allows only 10"]


def test_the_time_fits_what_is_left_of_a_budget(site):
    wrap(site, "sacctmgr", REFUSED)
    runner(site, account="budget")
    assert granted(site)["time"] == "3:00:00"


def test_the_record_of_a_refused_submission_is_not_taken_for_the_job(site):
    wrap(site, "sbatch", '$real "$@"; code=$?; sleep 1; exit $code')  # so that squeue comes between
    runner(site, memory="9T")
    reason = failure(site, TWO_GPUS)
    assert "Memory specification can not be satisfied" in reason and "mem=" in reason


@pytest.mark.parametrize(
    ("settings", "cpus", "memory"),
    [
        ({}, "4", "6000M"),
        ({"partition": "defaults"}, "2", "1400M"),
        ({"partition": "lean"}, "4", "2400M"),
        ({"account": "small"}, "3", "2G"),
        ({"account": "billed"}, "2", "3000M"),  # The bill may count CPUs, memory or both.
        ({"sbatch": ["--cpus-per-gpu=1", "--mem-per-cpu", "100"]}, "2", "200M"),
        ({"sbatch": ["--exclusive=user"]}, "4", "6000M"),
    ],
    ids=str,
)
def test_a_gpu_jobs_share_is_one_that_the_site_allows(site, settings, cpus, memory):
    runner(site, **settings)
    found = granted(site, TWO_GPUS)
    assert (found["cpus"], found["memory"]) == (cpus, memory)


def test_a_job_runs_without_the_share_that_a_submit_plugin_refuses_and_says_so(site):
    runner(site, sbatch=["--comment=no-memory"])
    found = granted(site, TWO_GPUS)
    assert (found["cpus"], found["memory"]) == ("1", "512M")
    assert "refused its GPUs' share" in found["notes"][0]


def test_sbatch_variables_apply_where_the_runner_is_silent_and_a_jobs_own_do_not(site):
    runner(site, partition="lean")
    profile = {"SBATCH_ACCOUNT": "project", "SBATCH_QOS": "long", "SBATCH_PARTITION": "urgent"}
    outer = {"SLURM_JOB_ID": "9", "SLURM_JOB_ACCOUNT": "closed", "SBATCH_MEM_PER_NODE": "9T"}
    found = granted(site, **profile, **outer, SBATCH_ARRAY_INX="1-3", SLURM_NTASKS="4")
    assert list(found.values()) == ["project", "long", "lean", "6:02:00", "1", "512M", []]


def test_a_run_keeps_its_sbatch_variables_when_attached_and_a_rerun_reads_them_again(site):
    site.workflow(f"""
        on: push
        jobs:
          a: {{runs-on: linux, steps: [run: 'echo a >> "$TRACE"; {GATE}']}}
          b: {{runs-on: linux, needs: a, steps: [run: 'echo $SLURM_JOB_ACCOUNT >> "$TRACE"']}}
    """)
    process = site.start("run", *ON_SLURM, SBATCH_ACCOUNT="project")
    wait_until(lambda: site.trace)
    process.kill()
    process.wait()
    site.release()
    site.roost("attach", SBATCH_ACCOUNT="closed")
    site.roost("rerun", SBATCH_ACCOUNT="short")
    assert site.trace == ["a", "project", "a", "short"]


@pytest.mark.parametrize(
    ("account", "words"),
    [
        (
            "closed",
            ["AssocMaxSubmitJobLimit", "the account closed limits jobs to 0", "runner's account"],
        ),
        ("group-closed", ["AssocGrpSubmitJobsLimit", "group-closed-parent", "runner's account"]),
        ("no-jobs", ["AssocMaxJobsLimit", "runner's account"]),
        ("group-stopped", ["AssocGrpJobsLimit", "runner's account"]),
        ("one-gpu", ["QOSMaxGRESPerUser", "the QOS one-gpu limits GPUs to 1", "gpus="]),
        ("one-gpu-denied", ["QOSMaxGRESPerUser", "gpus="]),
        ("no-time", ["AssocGrpWallLimit", "limits minutes to 0", "runner's account"]),
        ("group-gpu", ["AssocGrpGRES", "gpus="]),
        ("nobodys", ["Invalid account", "SBATCH_ACCOUNT"]),
    ],
)
def test_a_request_that_can_never_start_fails_with_the_reason_and_the_setting(site, account, words):
    runner(site, account=account)
    reason = failure(site, TWO_GPUS)
    assert [word for word in words if word not in reason] == []


@pytest.mark.parametrize(
    ("account", "word"), [("closed", "AssocMaxSubmitJobLimit"), ("one-gpu", "QOSMaxGRESPerUser")]
)
def test_a_hidden_limit_that_stops_the_users_only_job_fails_it(site, account, word):
    wrap(site, "sacctmgr", REFUSED)
    runner(site, account=account)
    site.env |= impatient(site)
    assert word in failure(site, TWO_GPUS)


def test_a_job_over_a_limit_fails_also_while_it_is_only_behind_others(site):
    blocker = ["sbatch", "--parsable", "-t5", "-N3", "--exclusive", "-o", "/dev/null"]
    ids = [ask(site, *blocker, "--wrap", "sleep 300").strip() for _ in range(2)]
    try:
        runner(site, account="one-gpu")
        site.steps("- run: ':'", job=TWO_GPUS)
        assert "limits GPUs to 1" in job(site.run(code=1, **impatient(site)))["reason"]
    finally:
        ask(site, "scancel", *ids)


def test_a_partition_that_is_for_other_accounts_fails_the_job(site):
    runner(site, partition="theirs")
    setting = failure(site).partition("; change ")[2]
    assert "partition" in setting and "account" in setting


def test_an_account_that_is_closed_while_the_job_waits_fails_it(site):
    runner(site, account="closing", sbatch=["--hold"])
    site.steps("- run: ':'")
    process = site.start("run")
    wait_until(lambda: "JobHeld" in process.log.read_text())
    ask(site, "sacctmgr", "-i", "modify", "account", "closing", "set", "GrpJobs=0")
    ask(site, "scontrol", "release", job(site.show())["reason"].split()[2])
    assert process.wait(120) == 1
    assert "the account closing limits jobs to 0" in job(site.show())["reason"]


def test_a_job_does_not_wait_for_the_job_that_roost_runs_in(site):
    outer = ["sbatch", "--parsable", "-A", "one-job", "-t5", "-o", "/dev/null"]
    job_id = ask(site, *outer, "--wrap", "sleep 300").strip()
    try:
        runner(site, account="one-job")
        site.env |= impatient(site) | {"SLURM_JOB_ID": job_id}
        assert "AssocMaxJobsLimit (you have no other job" in failure(site)
    finally:
        ask(site, "scancel", job_id)


def test_a_submit_plugins_refusal_stands_whatever_its_words(site):
    runner(site, sbatch=["--comment=refuse"])
    reason = failure(site)
    assert "try again with --comment=project" in reason and "roost.toml" in reason


@pytest.mark.parametrize(
    ("account", "reason", "is_hidden"),
    [("one-gpu", "QOSMaxGRESPerUser", False), ("one-in-queue", "QOSMaxSubmitJobPerUser", True)],
)
def test_a_job_waits_for_the_users_other_jobs(site, account, reason, is_hidden):
    if is_hidden:
        wrap(site, "sacctmgr", REFUSED)
    queries = wrap(site, "squeue", 'exec $real "$@"')
    runner(site, account=account, gpus=1)
    site.steps(f"- run: {GATE}", job="strategy: {matrix: {n: [1, 2]}}\ntimeout-minutes: 5")
    process = site.start("run", **impatient(site))
    wait_until(lambda: reason in process.log.read_text())
    before = queries()
    wait_until(lambda: queries() > before + 2)
    site.release()
    assert process.wait(120) == 0


def held_for(site, reason):
    """Holds jobs, and has squeue give a reason that real jobs have only briefly, or after days."""
    runner(site, sbatch=["--hold"])
    return wrap(site, "squeue", f'$real "$@" | sed -E "s/[|]PENDING[|][^|]*/|PENDING|{reason}/"')


def test_an_invalid_account_fails_the_job_if_it_does_not_pass(site):
    held_for(site, "InvalidAccount")
    site.env |= impatient(site, "_LONG_SECONDS")
    assert "InvalidAccount; change the runner's account" in failure(site)


def test_a_spent_budget_fails_the_job(site):
    held_for(site, "AssocGrpBillingMinutes")
    wrap(site, "scontrol", '$real "$@" | sed s/,safe//')
    site.env |= impatient(site)
    assert "(the budget is spent); change the runner's account" in failure(site)


def test_a_job_that_slurm_fails_in_the_queue_has_slurms_reason(site):
    runner(site, sbatch=["--hold"])
    wrap(site, "squeue", '$real "$@" | sed -E "s/[|]CANCELLED[|][^|]*/|FAILED|InvalidQOS/"')
    wrap(site, "sbatch", 'id=$($real "$@"); scancel $id; echo $id')
    assert "InvalidQOS; change the runner's qos" in failure(site)


def test_an_invalid_account_that_passes_cancels_nothing(site):
    queries = held_for(site, "InvalidAccount")
    site.steps("- run: ':'")
    process = site.start("run")
    wait_until(lambda: "is pending: InvalidAccount" in process.log.read_text())
    before = queries()
    wait_until(lambda: queries() > before + 1)
    ask(site, "scontrol", "release", job(site.show())["reason"].split()[2])
    assert process.wait(120) == 0


def test_training_outside_a_workflow_is_fitted_too_and_is_told_which_flag_to_change(site):
    site.write("show.py", f"import os; os.system({SHOW!r})")
    site.env["TRACE"] = str(site.trace_file)
    train = ("train", *ON_SLURM, "--gpus", 2)
    site.roost(*train, "script", "show.py", SBATCH_ACCOUNT="short")
    assert set(site.trace) == {"short short gpu 1:30:00 4 6000M"}
    shown = site.roost(*train, "--time", "5h", "script", "show.py").output
    assert "it asks for 300 minutes, but the QOS normal allows only 240" in shown
    shown = site.roost(*train, "script", "show.py", code=1, SBATCH_ACCOUNT="one-gpu").output
    assert "the QOS one-gpu limits GPUs to 1); change --gpus" in shown


def test_a_limit_of_one_job_in_the_queue_is_named_at_submission(site):
    runner(site, account="one-in-queue")
    site.workflow(TWO_JOBS)
    output = " ".join(site.roost("run", "--detach").output.split())
    assert "needs its coordinator" in output and "QOSMaxSubmitJobPerUserLimit" in output
    site.release()
    wait_for_end(site)
    assert site.trace[-1] == "b"


@pytest.mark.parametrize(
    "keys",
    [
        {"account": "two-in-queue"},
        {"account": "one-job"},
        {"account": "gpus-only", "gpus": 2},
        {"sbatch": ["--comment=no-memory"]},
    ],
    ids=repr,
)
def test_a_run_goes_on_alone_within_the_limits(site, keys):
    runner(site, **keys)
    workflow = site.steps(FIRST_ATTEMPT_HANGS)
    later = "  {}: {{runs-on: linux, needs: {}, steps: [run: echo later >> $TRACE]}}\n"
    workflow.write_text(workflow.read_text() + later.format("b", "a") + later.format("c", "b"))
    assert "needs its coordinator" not in leave_alone(site)
    preempt_by_signal(site)
    wait_for_end(site)
    assert site.trace[2:] == ["later", "later"] and listed_status(site) == "success"


def test_a_follow_up_that_is_slow_to_end_does_not_strand_the_run(site):
    lingers = f'"{sys.executable}" "$@"\ncase $SLURM_JOB_NAME in *follow-up) sleep 4 ;; esac\n'
    python = write(site.folder / "python", f"#!/bin/sh\n{lingers}")
    python.chmod(0o755)
    runner(site, account="two-in-queue")
    settings = site.folder / "roost.toml"
    settings.write_text(f'{settings.read_text()}\n[slurm]\npython = "{python}"\n')
    workflow = site.steps(FIRST_ATTEMPT_HANGS)
    later = "  b: {runs-on: linux, needs: a, steps: [run: echo later >> $TRACE]}\n"
    workflow.write_text(workflow.read_text() + later)
    leave_alone(site)
    preempt_by_signal(site)
    wait_for_end(site)
    assert site.trace[-1] == "later"


def test_a_hidden_limit_that_was_found_out_holds_for_the_jobs_that_nodes_submit(site):
    wrap(site, "sacctmgr", REFUSED)
    submissions = wrap(site, "sbatch", 'exec $real "$@"')
    runner(site, account="short")
    site.workflow(TWO_JOBS)
    site.roost("run", "--detach")
    started(site)
    kill_login_processes(site)
    tries = submissions()
    site.release()
    wait_for_end(site)
    assert tries > 1 and submissions() == tries + 1 and site.trace[-1] == "b"
