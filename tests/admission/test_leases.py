import os
import random
import resource
import signal
from contextlib import suppress

import psutil
import pytest

from roost.admission.leases import Ticket, claimants
from roost.admission.line import Claimant
from roost.gpus import find_gpus
from tests.project import job, wait_until

GPU_JOB = "runs-on: [self-hosted, gpu]"


def test_a_large_request_is_not_starved_by_small_ones(tmp_path):
    def ticket(run, count):
        return Ticket(tmp_path, Claimant("me", run, "job", count, ("0", "1")))

    holder, large, small = ticket("A", 1), ticket("B", 2), ticket("C", 1)
    assert [t.try_to_take() for t in (holder, large, small)] == [True, False, False]
    assert (
        small.look().obstacle(small.claimant)
        == "me's run A has GPU 0; 1 ahead in the queue: me's run B"
    )
    holder.close()
    assert [t.try_to_take() for t in (small, large)] == [False, True]
    large.close()
    assert small.try_to_take()
    small.close()
    assert claimants(tmp_path) == []


def test_a_suspended_waiter_is_passed_and_later_served(project):
    project.config(f'[gpus]\ndevices = ["0", "1"]\nleases = "{project.folder}/leases"')
    project.steps("- run: echo ${{ vars.N }} >> $TRACE", GPU_JOB)
    holder = Ticket(project.folder / "leases", Claimant("ada", "A", "job", 2, ("0", "1")))
    assert holder.try_to_take()
    waiter = project.start("run", "--var", "N=first")
    wait_until(lambda: "ada's run A has GPU 0,1" in waiter.log.read_text())
    first = project.show()["id"]
    second = project.start("run", "--var", "N=second")
    wait_until(lambda: f"'s run {first}" in second.log.read_text())
    waiter.send_signal(signal.SIGSTOP)
    holder.close()
    assert second.wait(90) == 0
    waiter.send_signal(signal.SIGCONT)
    assert waiter.wait(90) == 0
    assert project.trace == ["second", "first"]


def test_a_job_that_waited_for_a_slot_passes_nobody_who_waited_for_gpus(project):
    project.config(f'[gpus]\ndevices = ["0", "1"]\nleases = "{project.folder}/leases"')
    step = "- run: echo ${{ matrix.n }} >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done"
    project.steps(step, f"{GPU_JOB}\nstrategy: {{matrix: {{n: [0, 1, 2]}}}}")
    small = project.start("run", "--parallel", "1")
    wait_until(lambda: project.trace)
    project.steps("- run: echo large >> $TRACE", "runs-on: [self-hosted, gpus=2]")
    large = project.start("run")
    wait_until(lambda: "waiting for 2 GPUs" in large.log.read_text())
    project.release()
    assert (small.wait(90), large.wait(90)) == (0, 0)
    assert project.trace == ["0", "large", "1", "2"]


def test_256_waiting_gpu_jobs_fit_in_256_file_descriptors(project):
    project.config(f'[gpus]\ndevices = ["0", "1"]\nleases = "{project.folder}/leases"')
    project.steps("- run: ':'", f"{GPU_JOB}\nstrategy: {{matrix: {{n: {list(range(256))}}}}}")
    done = project.roost("run", limit=(resource.RLIMIT_NOFILE, 256))
    assert "256 of 256 jobs succeeded" in done.stdout, done.stdout[-2000:] + done.stderr


@pytest.mark.parametrize(("outer", "ids"), [("3,1", ["3", "1"]), ("", []), ("0,-1,2", ["0"])])
def test_an_outer_cuda_visible_devices_is_respected(monkeypatch, outer, ids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", outer)
    assert [gpu.id for gpu in find_gpus(["0", "1", "2", "3"])] == ids


def test_without_a_gpu_the_job_fails_at_once_unless_told_to_try(project):
    project.config("[gpus]\ndevices = []")
    project.steps('- run: echo "[$CUDA_VISIBLE_DEVICES]" >> "$TRACE"', job=GPU_JOB)
    assert "this machine has none; --no-gpu" in job(project.run(code=1))["reason"]
    assert "--no-gpu: it asks for 1 GPU" in project.roost("run", "--no-gpu").output
    assert project.trace == ["[]"]


def test_twenty_runs_never_share_four_gpus_while_holders_are_killed(project):
    project.config(f'[gpus]\ndevices = ["0", "1", "2", "3"]\nleases = "{project.folder}/leases"')
    # The step locks a file for each of its GPUs, as a witness that owes nothing to Roost.
    project.steps(
        """
        - shell: perl {0}
          run: |
            open(TRACE, ">>", $ENV{TRACE}); select(TRACE); $| = 1;
            for $gpu (split /,/, $ENV{CUDA_VISIBLE_DEVICES}) {
              open($held{$gpu}, ">", "$ENV{TRACE}.$gpu");
              flock($held{$gpu}, 6) or print "shared\\n";
            }
            print "holding $$ $ENV{CUDA_VISIBLE_DEVICES}\\n";
            select(undef, undef, undef, 0.05) until -e "$ENV{TRACE}.go";
            sleep 1;  # If a kill wrongly ends the lease, another run has this long to show it.
        """,
        job="runs-on: [self-hosted, 'gpus=${{ vars.N }}']",
    )
    rng = random.Random(4)
    counts = [rng.choice([1, 1, 2, 4]) for _ in range(20)]
    runs = [project.start("run", "--var", f"N={count}") for count in counts]
    wait_until(lambda: any("waiting for" in run.log.read_text() for run in runs), 240)
    project.release()
    for seen in range(20):
        line = wait_until(lambda: project.trace[seen:], 240)[0]  # noqa: B023
        assert line != "shared"
        if rng.random() < 0.5:
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                step = psutil.Process(int(line.split()[1]))
                family = [step, *step.parents()][:4]  # with its worker, keeper and coordinator
                if family[-1].pid in [run.pid for run in runs]:
                    os.kill(rng.choice(family).pid, signal.SIGKILL)
    for run in runs:
        run.wait(120)
    assert sorted(len(line.split()[2].split(",")) for line in project.trace) == sorted(counts)
    wait_until(lambda: claimants(project.folder / "leases") == [])


@pytest.mark.gpu
def test_a_real_gpu_is_found_leased_and_measured(project):
    if not find_gpus():
        pytest.skip("NVML finds no GPU")
    pytest.importorskip("torch")
    project.config(f'[gpus]\nleases = "{project.folder}/leases"')
    project.workflow("""
        on: push
        jobs:
          a:
            strategy: {matrix: {labels: [[self-hosted, gpu], [self-hosted, gpu], [linux]]}}
            runs-on: ${{ matrix.labels }}
            steps:
              - shell: python
                run: |
                  import os, time, torch
                  print(torch.cuda.device_count(), file=open(os.environ["TRACE"], "a"))
                  if torch.cuda.device_count():
                      x, until = torch.ones(16384, 16384, device="cuda"), time.time() + 4
                      while time.time() < until:
                          (x @ x).sum().item()
    """)
    first, second, _ = project.run()["jobs"]
    assert sorted(project.trace) == ["0", "1", "1"]
    assert first["gpus"] != second["gpus"] or first["ended"] <= second["started"] + 0.5
    assert first["usage"]["gpu_peak_memory"] > 2**30
    assert first["usage"]["gpu_utilisation"] > 10
