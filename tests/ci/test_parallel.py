"""`[serve] parallel` caps the local jobs of all of a server's runs."""

import json
import os
import signal

import pytest

from roost.admission.leases import Ticket, claimants
from roost.admission.line import Claimant
from roost.admission.slots import ServerSlots
from roost.coordinator.local_resources import default_parallelism
from roost.store.home import Home
from roost.store.lease import coordinator_of
from tests.ci.serving import ended_runs, runs
from tests.project import wait_until
from tests.server.served import Served


def settings(project, parallel=None, more=""):
    gpus = f'[gpus]\ndevices = ["0"]\nleases = "{project.folder}/leases"\n'
    return gpus + more + (f"[serve]\nparallel = {parallel}\n" if parallel else "")


def jobs(project, name, legs=1, labels=(), on="pull_request", waits=True):
    """Writes a workflow whose legs note their name, and then wait to be released."""
    script = f"echo {name} >> {project.trace_file}"
    if waits:
        script += f"; until [ -e {project.trace_file}.go ]; do sleep 0.05; done"
    job = {"runs-on": ["self-hosted", *labels], "steps": [{"run": script}]}
    job["strategy"] = {"matrix": {"n": list(range(legs))}}
    project.workflow(json.dumps({"on": on, "jobs": {"a": job}}))


def waiting(project, count, text="waiting for a slot"):
    """Waits until so many runs have a job that gives this reason, and returns the reasons."""

    def reasons():
        found = [next((j.reason for j in r.jobs if text in j.reason), "") for r in runs(project)]
        return len(found := list(filter(None, found))) == count and found

    return wait_until(reasons)


@pytest.mark.parametrize(
    ("parallel", "labels", "what"),
    [(1, (), "a slot"), (None, ("gpu",), "1 GPU")],
    ids=["slot", "gpu"],
)
def test_a_matrix_does_not_hold_back_a_later_pull_request(project, site, parallel, labels, what):
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    site.start(more=settings(project, parallel))
    jobs(project, "large", 6, labels)
    site.push_pull(1)
    waiting(project, 1, f"waiting for {what}")
    jobs(project, "small", 2, labels)
    site.push_pull(2)
    assert runs(project)[0].record.id in waiting(project, 2, f"waiting for {what}")[1]
    assert project.trace == ["large"]
    project.release()
    ended_runs(project, 2)
    turns = [place for place, name in enumerate(project.trace) if name == "small"]
    assert turns == ([1, 3] if parallel else [2, 4])


def test_slots_outlast_the_server_and_coordinators_and_follow_the_setting(project, site):
    site.start(more=settings(project, 1))
    jobs(project, "job")
    for number in (1, 2, 3):
        site.push_pull(number)
    assert "team/models" not in waiting(project, 2)[0]
    wait_until(lambda: project.trace)
    site.stop()
    for run in runs(project):
        coordinator_of(run.folder).signal(signal.SIGKILL)
    site.configure(more=settings(project, 2))
    site.restart()
    waiting(project, 1, "allows 2 jobs")
    assert wait_until(lambda: project.trace[1:]) == ["job"]
    project.release()
    assert {run.status for run in ended_runs(project, 3)} == {"success"}
    assert os.listdir(project.folder / "leases") == []


def test_a_suspended_run_keeps_no_slot_from_others(project, site):
    site.start(more=settings(project, 1))
    jobs(project, "first", 2)
    site.push_pull(1)
    waiting(project, 1)
    wait_until(lambda: project.trace)
    suspended = coordinator_of(runs(project)[0].folder)
    suspended.signal(signal.SIGSTOP)
    try:
        jobs(project, "second", 2)
        site.push_pull(2)
        project.release()
        wait_until(lambda: project.trace == ["first", "second", "second"])
    finally:
        suspended.signal(signal.SIGCONT)
    assert {run.status for run in ended_runs(project, 2)} == {"success"}


def test_by_default_a_server_runs_as_many_jobs_as_one_run_does(project, site):
    site.start(more=settings(project))
    jobs(project, "job", most := default_parallelism())
    site.push_pull(1)
    wait_until(lambda: len(project.trace) == most)
    jobs(project, "late")
    site.push_pull(2)
    waiting(project, 1, f"allows {most} jobs")
    project.release()
    ended_runs(project, 2)


def test_without_a_folder_for_slots_a_run_keeps_to_a_limit_of_its_own(project, site):
    (project.folder / "leases").touch()
    site.start(more=settings(project))
    jobs(project, "job", (most := default_parallelism()) + 1)
    site.push_pull(1)
    waiting(project, 1, f"--parallel allows {most} jobs")
    wait_until(lambda: len(project.trace) == most)
    project.release()
    [run] = ended_runs(project, 1)
    assert run.status == "success"
    assert "set leases under [gpus]" in run.jobs[0].notes[0]


def test_a_job_holds_neither_a_slot_nor_a_gpu_while_it_waits_for_the_other(project, site):
    holder = Ticket(project.folder / "leases", Claimant("ada", "A", "job", 1, ("0",)))
    assert holder.try_to_take()
    site.start(more=settings(project, 1))
    jobs(project, "gpu", labels=["gpu"])
    site.push_pull(1)
    waiting(project, 1, "ada's run A has GPU 0")
    jobs(project, "cpu", 2)
    site.push_pull(2)
    wait_until(lambda: project.trace)
    holder.close()
    waiting(project, 2)
    wait_until(lambda: claimants(project.folder / "leases") == [])
    project.release()
    ended_runs(project, 2)
    assert project.trace == ["cpu", "gpu", "cpu"]


def test_a_slurm_job_takes_no_slot(slurm, project, site):
    cluster = '[[runner]]\nname = "far"\nbackend = "slurm"\nlabels = ["self-hosted", "far"]\n'
    site.start(more=settings(project, 1, f'[[runner]]\nname = "here"\nlabels = ["s*"]\n{cluster}'))
    jobs(project, "here")
    site.push_pull(1)
    wait_until(lambda: project.trace)
    jobs(project, "far", labels=["far"])
    site.push_pull(2)
    assert wait_until(lambda: project.trace[1:]) == ["far"]
    project.release()
    ended_runs(project, 2)


def test_the_dashboards_runs_count_and_the_command_lines_do_not(project):
    project.config(settings(project, 1))
    with Served(project) as served:
        jobs(project, "first", on="workflow_dispatch")
        served.client.post("/api/dispatch", json={"workflow": ".github/workflows/ci.yml"})
        wait_until(lambda: project.trace)
        jobs(project, "again", on="push", waits=False)
        served.client.post(f"/api/runs/{project.run()['id']}/rerun", json={})
        waiting(project, 1)
        assert project.trace == ["first", "again"]
        project.release()
        ended_runs(project, 3)


def test_slots_go_round_among_pull_requests_however_many_runs_each_has(tmp_path):
    def join(party):
        slots = ServerSlots(Home(tmp_path), tmp_path / "leases", party, party)
        return party, slots, slots.join(next(arrivals), is_owed=False)

    arrivals, order = iter(range(100, 200)), ""
    line = [join(party) for party in "AAAABBC"]
    while line:
        [served] = [entry for entry in line[::-1] if not entry[1].try_to_take(entry[2], 1)]
        order += served[0]
        line.remove(served)
        served[2].close()
    assert order == "ABCABAA"


def test_a_free_slot_goes_to_the_pull_request_that_has_the_fewest(tmp_path):
    many, few = (ServerSlots(Home(tmp_path), tmp_path / "leases", party, party) for party in "AB")
    first, second, third = many.join(1, False), many.join(2, False), few.join(3, False)
    assert many.try_to_take(first, 2) == few.try_to_take(third, 2) == ""
    fourth = few.join(4, False)
    assert few.try_to_take(fourth, 2) == "A has 1, B has 1"
    third.close()
    assert (many.try_to_take(second, 2), few.try_to_take(fourth, 2)) == ("A has 1", "")
    for ticket in (first, second, fourth):
        ticket.close()
