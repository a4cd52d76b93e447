"""`roost init`, for an ordinary user whose default account is closed."""

import subprocess
import tomllib

import pytest

from tests.project import statuses
from tests.slurm.newcomer import EVERYTHING, USER

BOTH_KINDS = """
    on: push
    jobs:
      cpu: {runs-on: ubuntu-latest, steps: [run: test -z "$CUDA_VISIBLE_DEVICES"]}
      gpu: {runs-on: [self-hosted, gpu], steps: [run: test -n "$CUDA_VISIBLE_DEVICES"]}
"""


def drafted(user, *keys, **env):
    """These settings of the runners cpu and gpu."""
    runners = tomllib.loads(user.roost("init", "-o", "-", **env).stdout)["runner"]
    return [tuple(runner.get(key) for key in keys) for runner in runners[1:]]


@pytest.fixture
def extra_qos(newcomer):
    """Gives the account `project` the QOS `extra`, and returns what changes that."""
    admin, association = newcomer.site.admin, f"user {USER} where Account=project"
    admin(f"sacctmgr -i add qos extra && sacctmgr -i modify {association} set QOS+=extra")
    yield lambda settings: admin(f"sacctmgr -i modify qos extra set {settings}")
    admin("sacctmgr -i delete qos extra")


@pytest.mark.parametrize("hidden", ["", "nodes", EVERYTHING])
def test_the_file_works_at_the_first_try(newcomer, hidden):
    newcomer.site.hide(hidden)
    scratch = newcomer.folder / "scratch ë😀"
    scratch.mkdir()
    newcomer.roost("init", SCRATCH=str(scratch))
    written = tomllib.loads((newcomer.home / ".config/roost/roost.toml").read_text())
    assert {(r["account"], r["qos"]) for r in written["runner"]} == {("project", "normal")}
    assert written["storage"] == {"scratch": f"{scratch}/roost"}
    newcomer.workflow(BOTH_KINDS)
    assert statuses(newcomer.run()) == {"cpu": "success", "gpu": "success"}


def test_it_names_the_qos_that_the_partition_wants_and_keeps_within_it(newcomer, extra_qos):
    extra_qos("MaxTRESPerUser=gres/gpu=1 MaxTRES=node=2")
    newcomer.site.admin("scontrol update PartitionName=gpu AllowQos=extra")
    found = drafted(newcomer, "partition", "qos", "max-nodes", "max-gpus")
    assert found == [("gpu", "extra", 2, None), ("gpu", "extra", 2, 1)]


def test_the_users_variables_come_first_if_they_work(newcomer, extra_qos):
    env = {"SBATCH_PARTITION": "urgent", "SBATCH_QOS": "extra", "SBATCH_ACCOUNT": "another"}
    keys = ("partition", "account", "qos")
    assert set(drafted(newcomer, *keys, **env)) == {("urgent", "project", "extra")}
    extra_qos("MaxJobsPerUser=0")
    assert set(drafted(newcomer, *keys, **env)) == {("urgent", "project", "normal")}


def test_it_passes_over_a_partition_that_is_not_for_this_user(newcomer):
    newcomer.site.admin("scontrol update PartitionName=gpu AllowAccounts=lab")
    assert set(drafted(newcomer, "partition", "account")) == {("urgent", "project")}


def test_it_keeps_within_the_time_that_a_submit_plugin_allows(newcomer):
    assert set(drafted(newcomer, "max-minutes")) == {(None,)}
    newcomer.site.hide("", longest=60)
    assert set(drafted(newcomer, "max-minutes")) == {(60,)}


def test_a_queue_that_is_full_for_now_changes_nothing(newcomer, extra_qos):
    extra_qos("MaxSubmitJobsPerUser=1")
    held = ["sbatch", "--hold", "--account=project", "--qos=extra", "--time=1", "--wrap=true"]
    subprocess.run(newcomer.command(*held), env=newcomer.env, cwd=newcomer.root, check=True)
    try:
        assert set(drafted(newcomer, "qos", SBATCH_QOS="extra")) == {("extra",)}
    finally:
        newcomer.site.admin(f"scancel -u {USER}")


def test_it_needs_neither_sinfo_nor_scontrol(newcomer):
    newcomer.lose("sinfo", "scontrol", on_login_node=True)
    assert set(drafted(newcomer, "backend", "account")) == {("slurm", "project")}


def test_it_says_so_if_slurm_takes_no_job_at_all(newcomer):
    for name in ("gpu", "urgent"):
        newcomer.site.admin(f"scontrol update PartitionName={name} DenyAccounts=project")
    done = newcomer.roost("init", "-o", "-")
    assert "Slurm refuses the jobs of the runner gpu" in done.stderr
    assert "SBATCH_ACCOUNT" in done.stderr
    assert len(tomllib.loads(done.stdout)["runner"]) == 3
