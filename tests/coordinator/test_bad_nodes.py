"""What follows once a node or a GPU has failed a check: retries, avoidance and `roost nodes`."""

import json
import subprocess

import pytest

from roost.slurm.cluster import Cluster
from tests.hardware import ALWAYS, HERE, avoid, configure, failed
from tests.nvml import stand_in
from tests.project import job, wait_until
from tests.server.served import MARKUP, Served


def listed(project, *arguments):
    entries = json.loads(project.roost("nodes", "--json", *arguments).stdout)
    return sorted((entry["node"], entry["gpu"]) for entry in entries)


def test_a_job_whose_gpu_breaks_is_retried_on_another_until_it_is_cleared(project, nvml):
    configure(project, retries=2)
    lose = nvml.command("error", stand_in.GPU_IS_LOST, gpu=0)
    project.steps(
        f'{ALWAYS}- run: \'[ -e "$TRACE.go" ] || {{ touch "$TRACE.go"; {lose}; false; }}\''
    )
    first = job(project.run())
    assert (first["attempts"], first["failure_kind"]) == (2, None)
    nvml.state.write_text("")
    project.run()
    assert listed(project) == [(HERE, "0")]
    assert "GPU 0 cannot be reached" in project.roost("nodes").stdout
    assert listed(project, "--clear", f"{HERE}:0") == []
    project.run()
    assert project.trace == ["here 0", "here 1", "here 1", "here 0"]


def test_an_ordinary_failure_is_never_retried(backend, project, nvml):
    configure(project, backend, retries=2, health="true")
    project.steps(f"{ALWAYS}- run: echo 'GPU is lost; uncorrectable ECC error'; exit 1")
    failed(project, "code")
    assert len(project.trace) == 1 and listed(project) == []


def test_when_all_nodes_are_bad_this_job_and_the_next_fail_and_say_so(backend, project, nvml):
    configure(project, backend, retries=9)
    nvml.set("ecc", 1)
    project.steps(ALWAYS)
    for _ in range(2):
        reason = failed(project, "infrastructure")["reason"]
        assert "are bad" in reason and "uncorrectable" in reason and "roost nodes --clear" in reason
    assert project.trace == [] and len(listed(project)) == (3 if backend == "slurm" else 2)


def test_a_job_goes_elsewhere_only_within_retries(slurm, project):
    configure(project, "slurm", health="false", retries=1)
    project.steps(ALWAYS)
    result = job(project.run(code=1))
    assert "no healthy node was found in 2 attempts, and [slurm] retries" in result["reason"]
    assert result["attempts"] == len(listed(project)) == 2
    entries = json.loads(project.roost("nodes", "--json").stdout)
    assert {entry["cluster"] for entry in entries} == {Cluster().name} != {""}


def test_a_bad_gpu_keeps_only_gpu_jobs_off_its_node(slurm, project):
    configure(project, "slurm", sbatch=["-x", "node1"])
    avoid(project, "node2", gpu="1")
    avoid(project, "node3")
    project.steps(ALWAYS, "runs-on: [linux, gpus=0]")
    project.run()
    assert project.trace == ["node2 "]
    project.steps(ALWAYS)
    assert "are bad" in job(project.run(code=1))["reason"]


def test_what_is_old_gone_or_not_this_clusters_is_not_excluded(slurm, project):
    configure(project, "slurm", nodes=2)
    avoid(project, "node1", "retired")
    avoid(project, "node2", age=24 * 3600 + 1)
    avoid(project, "node3", backend="local")
    avoid(project, "node2", cluster="another")
    project.steps('- run: echo "$SLURM_JOB_NODELIST" >> "$TRACE"')
    project.run()
    assert project.trace == ["node[2-3]"]
    assert [node for node, _ in listed(project)] == ["node1", "node2", "node3", "retired"]


@pytest.mark.parametrize("too_much", ["cpus = 999", 'constraint = "none"'])
def test_a_refusal_that_has_another_cause_is_not_put_down_to_bad_nodes(slurm, project, too_much):
    configure(project, "slurm", more=too_much)
    avoid(project, "node1")
    project.steps(ALWAYS)
    reason = job(project.run(code=1))["reason"]
    assert too_much.split()[0] in reason and "are bad" not in reason


def test_a_pending_job_keeps_its_place_and_follows_the_list(slurm, project):
    def pending():
        command = ["squeue", "-h", "-t", "pending", "-o", "%i %x %j"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return next((line.split()[:-1] for line in lines if project.show()["id"] in line), None)

    configure(project, "slurm", sbatch=["--begin=now+1hour"])
    avoid(project, "node3")
    project.steps(ALWAYS)
    running = project.start("run")
    wait_until(lambda: "avoiding node3" in running.log.read_text())
    number, _ = pending()
    avoid(project, "node1", "node2")
    project.roost("nodes", "--clear", "node3")
    wait_until(lambda: pending() == [number, "node[1-2]"])
    subprocess.run(["scontrol", "update", f"JobId={number}", "StartTime=now"], check=True)
    assert running.wait(90) == 0 and project.trace == ["node3 0"]


def test_clearing_takes_a_node_a_gpu_or_all_and_refuses_other_names(project):
    avoid(project, "a1", "a2", "a3", gpu="0")
    avoid(project, "a1", "a2", gpu="1", reason="\x1b]0;title\a")
    (project.roost_home / "avoided/torn.json").write_text('{"backend": "slu')
    assert "\x1b" not in project.roost("nodes").stdout
    assert '"a4" is not avoided' in project.roost("nodes", "--clear", "a1", "a4", code=2).stderr
    assert listed(project, "--clear", "a1", "a2:0") == [("a2", "1"), ("a3", "0")]
    assert listed(project, "--clear") == []
    assert project.roost("nodes").stdout == "No node or GPU is avoided.\n"


def test_every_view_tells_the_sites_failure_from_the_codes(project):
    project.steps("- run: exit 1")
    own = project.run(code=1)["id"]
    avoid(project, HERE, backend="local", reason=MARKUP)
    assert "The infrastructure failed, not the code" in project.roost("run", code=1).output
    sites = project.show()["id"]
    kinds = {own: "code", sites: "infrastructure"}
    runs = json.loads(project.roost("runs", "--json").stdout)
    assert {run["id"]: run["failure_kind"] for run in runs} == kinds
    assert project.roost("runs").stdout.count("[infrastructure]") == 1
    with Served(project) as served:
        assert served.get("/").count(">infrastructure<") == 1
        for run, kind in kinds.items():
            assert served.get(f"/api/runs/{run}")["failure_kind"] == kind
            page = served.get(f"/runs/{run}")
            assert (">infrastructure<" in page) == (run == sites) and MARKUP not in page
        assert HERE in (page := served.get("/gpus")) and MARKUP not in page
