"""The checks of a job's nodes, with a stand-in for NVML, on this machine and on a real Slurm."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from roost.gpus import find_gpus
from tests.backends.test_slurm import wrap
from tests.executors.test_environment import site  # noqa: F401
from tests.hardware import ALWAYS, HERE, WHERE, avoided, configure, failed
from tests.nvml import stand_in
from tests.project import ROOST, is_running, job, wait_until, write
from tests.real_parts import missing


@pytest.mark.parametrize(
    "setting, reason",
    [
        (("ecc", 1), "has 1 uncorrectable memory error"),
        (("nvmlInitWithFlags", stand_in.VERSION_MISMATCH), "version mismatch"),
        (("process", os.getpid(), 30000), f"(PID {os.getpid()})"),
        (("used", 30000), "31 GB of its 43 GB taken by a process that cannot be seen"),
    ],
    ids=["memory", "driver", "filled", "filled-unseen"],
)
def test_nothing_runs_on_a_node_with_a_bad_gpu(slurm, project, nvml, setting, reason):
    configure(project, "slurm", setup=f"echo setup >> {project.trace_file}")
    nvml.set(*setting)
    project.steps(ALWAYS)
    result = failed(project, "infrastructure")
    assert reason in result["reason"] and project.trace == []
    assert list(avoided(project)) == [(result["node"], result["gpus"][0])]


def test_a_job_leaves_a_bad_node_and_later_runs_keep_away(slurm, project, nvml):
    configure(project, "slurm", retries=2, health="[ $SLURMD_NODENAME != node2 ]")
    nvml.set("ecc", 1, node="node1")
    project.steps(ALWAYS)
    first, second = job(project.run()), job(project.run())
    assert project.trace == ["node3 0"] * 2
    assert (first["attempts"], second["attempts"]) == (1 + len(avoided(project)), 1)


def test_only_the_jobs_own_gpus_count_and_half_full_is_not_full(slurm, project, nvml):
    configure(project, "slurm")
    nvml.set("count", 3)
    nvml.set("error", stand_in.GPU_IS_LOST, gpu=2)
    nvml.set("used", 20480)
    marked = subprocess.Popen(["sleep", "600"], env={"RUNNER_TRACKING_ID": "roost-another-job"})
    project.started.append(marked)
    nvml.set("process", marked.pid, 10000)
    project.steps(ALWAYS)
    project.run()
    assert len(project.trace) == 1 and not avoided(project)


@pytest.mark.parametrize("by", ["setting", "shards"])
def test_a_job_can_share_a_filled_gpu(slurm, project, nvml, by):
    configure(project, "slurm", machine=f"share = {json.dumps(by == 'setting')}")
    if by == "shards":  # The test cluster has none, so this is only Slurm's sign of them.
        wrap(project, "sbatch", 'SLURM_SHARDS_ON_NODE=1 exec $real "$@"')
    nvml.set("used", 40000)
    project.steps(ALWAYS)
    project.run()


def test_a_broken_driver_is_not_taken_for_a_machine_without_gpus(project, nvml):
    configure(project)
    project.steps(ALWAYS)
    nvml.set("nvmlInitWithFlags", stand_in.VERSION_MISMATCH)
    assert "version mismatch" in failed(project, "infrastructure")["reason"]
    nvml.set("nvmlInitWithFlags", stand_in.DRIVER_NOT_LOADED)
    assert "this machine has none" in failed(project, "code")["reason"]


def test_a_job_without_gpus_never_asks_nvml(project, nvml):
    configure(project, gpus=0)
    project.steps("- run: exit 1")
    report = project.roost("run", code=1, PYTHONPROFILEIMPORTTIME="1").stderr
    assert "roost.worker.health.checks" in report and "pynvml" not in report


def test_slots_without_hardware_are_no_fault_before_or_after_a_failure(project, nvml):
    configure(project, gpus=3, machine='devices = ["0", "1", "2"]')
    project.steps(f"- run: {WHERE}; exit 1")
    failed(project, "code")
    assert project.trace == ["here 0,1,2"] and not avoided(project)


def test_every_node_of_a_job_is_checked_and_each_fault_is_told(slurm, project, nvml):
    configure(project, "slurm", gpus=2, nodes=3)
    nvml.set("ecc", 2, gpu=1, node="node2")
    nvml.set("count", 1, node="node3")
    project.steps(ALWAYS)
    failed(project, "infrastructure")
    assert avoided(project) == {
        ("node2", "1"): f"GPU 1 ({nvml.uuid(1, 'node2')}) has 2 uncorrectable memory errors",
        ("node3", "1"): "GPU 1 cannot be reached: NVML finds only 1",
    }
    assert project.trace == []


def test_the_script_runs_on_each_node_with_the_runners_environment(slurm, project):
    script = f"""
        echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $FROM_ENV $FROM_SETUP $PWD" >> {project.trace_file}
        seq 30000; echo "::add-mask::fan"; printf '\\e[31mthe fan of %s is hunter%s\\n\\n' $SLURMD_NODENAME 2
        [ $SLURMD_NODENAME != node3 ]
        true
    """
    more = 'env = { FROM_ENV = "env" }'
    configure(project, "slurm", 2, nodes=3, setup="export FROM_SETUP=up", health=script, more=more)
    project.steps(ALWAYS, "env: {KEY: '${{ secrets.KEY }}'}")
    failed(project, "infrastructure", "--secret", "KEY=hunter2")
    assert sorted(project.trace) == [f"node{n} 0,1 env up {project.home}" for n in (1, 2, 3)]
    reason = "the runner's health script exited with 1: the fan of node3 is ***"
    assert avoided(project) == {("node3", ""): reason}
    assert project.stored_files_with("the fan of node2 is ***")
    assert not project.stored_files_with("hunter2")


def test_the_script_has_the_sites_modules_on_each_node(slurm, site):  # noqa: F811
    script = f"module load cc; echo $(base-tool; cc-tool) >> {site.trace_file}"
    configure(site, "slurm", gpus=0, nodes=2, health=script)
    site.steps("- run: ':'")
    site.run()
    assert site.trace == ["base1 cc2"] * 2


def test_a_failing_setup_marks_no_node(project):
    configure(project, gpus=0, setup="false", health="false")
    project.steps(ALWAYS)
    assert "the setup of" in failed(project, "infrastructure")["reason"] and not avoided(project)


def test_no_node_is_called_bad_where_srun_reaches_none(slurm, project):
    configure(project, "slurm", nodes=2)
    wrap(project, "srun", "echo 'no steps here'; exit 1")
    project.steps(ALWAYS)
    assert "could not be checked: node" in job(project.run())["annotations"][0]["message"]


@pytest.mark.parametrize("times", [1, 2])
def test_a_node_that_twice_cannot_start_a_task_is_bad(slurm, project, times):
    configure(project, "slurm", nodes=3)
    fails = f"echo >> {project.folder}/tries; [ $(wc -l < {project.folder}/tries) -gt {times} ]"
    prolog = write(
        project.folder / "prolog", f"#!/bin/sh\n[ $SLURMD_NODENAME != node3 ] || ({fails})"
    )
    prolog.chmod(0o755)
    steps = wrap(project, "srun", f'exec $real --task-prolog={prolog} "$@"')
    project.steps(ALWAYS)
    project.run(code=times - 1)
    assert steps() == 2
    assert (list(avoided(project)), len(project.trace)) == (
        ([], 1) if times == 1 else ([("node3", "")], 0)
    )


def check_in_job(project, occupants, **variables):
    """The faults of one node's GPUs, in a job to which Slurm gave these variables."""
    code = f"""if True:
        import json
        from roost.worker.health.node import GpuCheck, check_node
        print(json.dumps(check_node(GpuCheck(None, True, "{occupants}"), lambda: None).gpus))
    """
    env = project.env | {"CUDA_VISIBLE_DEVICES": "0"} | variables
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))


def test_a_gpu_that_a_cgroup_renumbers_is_named_as_the_site_knows_it(project, nvml):
    nvml.set("first", 2)
    nvml.set("ecc", 1, gpu=3)
    faults = check_in_job(project, "any", CUDA_VISIBLE_DEVICES="0,1", SLURM_JOB_GPUS="2,3")
    assert faults == {"2": "", "3": f"GPU 3 ({nvml.uuid(3)}) has 1 uncorrectable memory error"}


def test_a_mig_slice_that_nvml_does_not_know_is_not_missing(project, nvml):
    assert check_in_job(project, "any", CUDA_VISIBLE_DEVICES="MIG-0a1b", SLURM_JOB_GPUS="5") == {}


def test_memory_that_is_just_being_freed_fills_no_gpu(project, nvml):
    nvml.set("ending", 40000)
    assert check_in_job(project, "any") == {"0": ""}


def test_a_suspended_script_does_not_run_out_of_time(project):
    script = (
        f"echo $PPID >> {project.trace_file}; until [ -e {project.folder}/go ]; do sleep 0.05; done"
    )
    configure(project, gpus=0, health=script, health_seconds=3)
    project.steps(ALWAYS)
    running = project.start("run")
    wait_until(lambda: project.trace)
    os.kill(worker := int(project.trace[0]), signal.SIGSTOP)
    time.sleep(3)
    os.kill(worker, signal.SIGCONT)
    (project.folder / "go").touch()
    assert running.wait(60) == 0


def test_a_script_that_hangs_means_a_bad_node(project):
    script = f"echo $$ >> {project.trace_file}; echo waiting; sleep 600"
    configure(project, gpus=0, health=script, health_seconds=1)
    project.steps(ALWAYS)
    assert "past its health-seconds of 1: waiting" in failed(project, "infrastructure")["reason"]
    [pid] = project.trace
    assert list(avoided(project)) == [(HERE, "")] and not is_running(pid)


def test_a_cancel_ends_the_script_and_marks_no_node(project):
    configure(project, gpus=0, health=f"echo >> {project.trace_file}; sleep 600")
    project.steps(ALWAYS)
    running = project.start("run")
    wait_until(lambda: project.trace)
    project.roost("cancel", "last")
    running.wait(60)
    assert job(project.show())["status"] == "cancelled" and not avoided(project)


def test_a_gpu_runners_script_is_not_run_for_a_job_that_takes_no_gpu(project):
    configure(project, health='[ -n "$CUDA_VISIBLE_DEVICES" ]')
    project.steps(ALWAYS, "runs-on: [linux, gpus=0]")
    project.run()


def test_a_gpu_that_breaks_under_a_step_ends_the_job_there(project, nvml):
    configure(project)
    project.steps(
        f"- run: sleep 600\n  background: true\n"
        f"- name: Test\n  run: {nvml.command('error', stand_in.GPU_IS_LOST)}; exit 1\n{ALWAYS}"
    )
    assert "GPU 0 cannot be reached" in failed(project, "infrastructure")["reason"]
    assert list(avoided(project)) == [(HERE, "0")] and project.trace == []
    wait_until(lambda: not list(project.roost_home.glob("work/*/*/1")))


def test_a_job_that_hangs_on_a_broken_gpu_is_the_sites_failure(project, nvml):
    configure(project)
    project.steps(f"- run: {nvml.command('ecc', 1)}; exec sleep 600", "timeout-minutes: 0.1")
    assert "uncorrectable" in failed(project, "infrastructure")["reason"]


# Nothing here can be made to hang in a driver, so Roost's signals to `sleep` are dropped instead.
STUCK_SLEEP = """
import os, runpy
from roost import process_table, processes
from roost.worker.output import pump
def sparing(kill):
    return lambda pid, number: process_table.read(pid, "comm") == b"sleep\\n" or kill(pid, number)
os.kill, os.killpg = sparing(os.kill), sparing(os.killpg)
processes.DYING_SECONDS = process_table._SEARCH_SECONDS = 1
pump._ESCALATION = pump._ESCALATION[-1:]
runpy.run_module("roost", run_name="__main__")
"""


def test_the_gpu_of_a_step_that_cannot_be_killed_is_still_checked(project, nvml, monkeypatch):
    configure(project)
    monkeypatch.setattr("tests.project.ROOST", [sys.executable, "-c", STUCK_SLEEP])
    script = f'echo $$ >> "$TRACE"; {nvml.command("error", stand_in.GPU_IS_LOST)}; exec sleep 600'
    project.steps(f"- run: {script}", "timeout-minutes: 0.1")
    try:
        assert "GPU is lost" in failed(project, "infrastructure")["reason"]
        assert is_running(project.trace[0])
    finally:
        os.kill(int(project.trace[0]), signal.SIGKILL)


def test_a_failure_that_the_workflow_allows_brings_no_check(project, nvml):
    configure(project)
    project.steps(f"- run: {nvml.command('ecc', 1)}; exit 1\n  continue-on-error: true\n{ALWAYS}")
    project.run()
    assert len(project.trace) == 1


def test_a_jobs_own_processes_make_no_node_bad(slurm, project, nvml):
    pids = project.folder / "pids"
    setup = f"sleep 600 & echo $! > {pids}.daemon"
    script = f"""
        alive() {{ grep -qs . /proc/$1/cmdline; }}
        alive $(cat {pids}.daemon)
        for pid in $(cat {pids}); do if alive $pid; then exit 1; fi; done
        echo checked >> {project.trace_file}
    """
    pids.touch()
    configure(project, "slurm", retries=2, setup=setup, health=script)
    project.steps(f"""
        - run: |
            for way in env 'env -i setsid'; do
              $way sleep 600 > /dev/null 2>&1 &
              echo $! >> {pids}; {nvml.command("process", "$!", 15000)}
            done
            {nvml.command("used", 25000)}; exit 1
    """)
    assert failed(project, "code")["attempts"] == 1
    assert project.trace == ["checked"] * 2 and not avoided(project)
    assert list(project.roost_home.glob("work/*/*/1"))  # for `roost shell`


def test_an_outsider_that_fills_the_gpu_under_a_step_is_the_sites_failure(slurm, project, nvml):
    configure(project, "slurm")
    project.steps(f"- run: {nvml.command('process', os.getpid(), 40000)}; exit 1")
    assert f"(PID {os.getpid()})" in failed(project, "infrastructure")["reason"]


@pytest.mark.parametrize(
    "folder, kind", [("$RUNNER_TEMP", "code"), ("{elsewhere}", "infrastructure")]
)
def test_after_a_failure_the_script_counts_only_without_the_jobs_files(project, folder, kind):
    configure(project, gpus=0, health=f'[ -z "$(find {project.folder} -name big)" ]')
    project.steps(f"- run: touch {folder.format(elsewhere=project.home)}/big; exit 1")
    failed(project, kind)
    assert list(avoided(project)) == ([(HERE, "")] if kind == "infrastructure" else [])


def with_small_scratch(project, options, before=":"):
    """The job of a run whose scratch space is a small file system of its own."""
    scratch = project.folder / "scratch"
    scratch.mkdir()
    script = f"echo > {scratch}/probe && rm {scratch}/probe"
    configure(project, gpus=0, health=script, more=f'[storage]\nscratch = "{scratch}"')
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mount = f"mount -t tmpfs -o {options} tmpfs {scratch}"
    if subprocess.run([*private, mount], capture_output=True).returncode:
        missing("this user cannot make a mount namespace")
    command = [*private, f'{mount}; (cd {scratch}; {before}); "$@" run --json', "sh", *ROOST]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert done.returncode == 1, done.stderr
    return job(json.loads(done.stdout))


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize(
    "options, filler", [("size=2m", "yes > big"), ("nr_inodes=200", "seq 300 | xargs touch")]
)
def test_full_scratch_space_fails_the_job_by_name_and_marks_no_node(project, options, filler, when):
    project.steps(f"- run: {filler}")
    result = with_small_scratch(project, options, filler if when == "before" else ":")
    assert "scratch space is full" in result["reason"] and not avoided(project)
    assert (result["failure_kind"], result["attempts"]) == ("infrastructure", 1)


def test_scratch_space_that_cannot_be_written_is_the_sites_failure(slurm, project):
    configure(project, "slurm", retries=1, more='[storage]\nscratch = "/proc/none"')
    project.steps(ALWAYS)
    result = failed(project, "infrastructure")
    assert "scratch space cannot be used (/proc/none: " in result["reason"]
    assert result["attempts"] == 1 and not avoided(project)


def test_training_goes_on_elsewhere_from_its_checkpoint(slurm, project, nvml):
    """The second of two nodes loses a GPU. This is `roost train` outside a workflow."""
    configure(project, "slurm", gpus=0, retries=1)
    project.write(
        "train.py",
        f"""
        import os, pathlib, subprocess, sys
        saved = pathlib.Path(os.environ["ROOST_CHECKPOINT_DIR"], "saved")
        if os.environ["RANK"] == "1":
            print(os.environ["SLURMD_NODENAME"], saved.exists(), file=open("{project.trace_file}", "a"))
            if not saved.exists():
                saved.touch()
                subprocess.run({nvml.command("error", stand_in.GPU_IS_LOST)!r}, shell=True)
                sys.exit(1)
        """,
    )
    options = ["--runner=r", "--nodes=2", "--gpus=1", f"--python={sys.executable}"]
    project.roost("train", *options, "script", "train.py")
    (bad, had_saved), (other, has_saved) = map(str.split, project.trace)
    assert (had_saved, has_saved) == ("False", "True") and other != bad
    assert [node for node, _ in avoided(project)] == [bad]


@pytest.mark.gpu
def test_a_real_gpu_passes_the_checks_before_and_after_a_failure(project):
    if not find_gpus():
        pytest.skip("NVML finds no GPU")
    configure(project, health='nvidia-smi --id="$CUDA_VISIBLE_DEVICES"')
    project.steps(f"- run: {WHERE}; exit 1")
    assert failed(project, "code")["attempts"] == 1
    assert len(project.trace) == 1 and not avoided(project)
