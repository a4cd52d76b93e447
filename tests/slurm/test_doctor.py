"""`roost doctor` on the nodes of a site with limits, for an ordinary user."""

import json
import signal

import pytest

from roost.store.home import Home
from tests.caching import LOOKUPS, caching_host
from tests.nvml.stand_in import Nvml
from tests.project import wait_until, write
from tests.real_parts import program
from tests.slurm.newcomer import EVERYTHING, USER


def runner(name, *lines, account="project"):
    opening = f'[[runner]]\nname = "{name}"\nbackend = "slurm"\naccount = "{account}"'
    return "\n".join([opening, *lines, ""])


def examined(user, *arguments, code, **env):
    """For each runner and subject, the states and details as text."""
    report = json.loads(user.roost("doctor", "--json", *arguments, code=code, **env).stdout)
    found = {}
    for place, findings in report.items():
        by_subject = found[place.removeprefix("a compute node of the runner ")] = {}
        for finding in findings:
            earlier = by_subject.get(finding["subject"], "")
            by_subject[finding["subject"]] = f"{earlier}{finding['state']}: {finding['detail']}\n"
    return found


def queue(user):
    return user.site.admin(f"squeue -h -u {USER}")


def test_it_tells_what_a_job_gets_and_leaves_nothing_behind(newcomer):
    program("/usr/share/lmod/lmod/libexec/lmod")
    newcomer.site.hide("accounts,jobs,usage,users")
    Nvml(newcomer.folder / "nvml", nvml_env := {})
    modules, scratch = newcomer.folder / "modules", newcomer.folder / "scratch"
    write(modules / "cuda/12.lua", 'setenv("CUDA_HOME", "/cuda")')
    setup, health = f"module use {modules}; module load cuda", "test $CUDA_HOME = /cuda"
    gpu = runner("gpu", "gpus = 1", f'setup = "{setup}"', f'health = "{health}"')
    newcomer.config(f'{gpu}[storage]\nscratch = "{scratch}"')
    libraries = f"{newcomer.env['LD_LIBRARY_PATH']}:{nvml_env['LD_LIBRARY_PATH']}"
    env = {"HF_HOME": f"{newcomer.folder}/hf", "SCRATCH": "/no/such", "LD_LIBRARY_PATH": libraries}
    found = examined(newcomer, code=0, **env)["gpu"]
    assert "account project, QOS normal, partition gpu, 2 CPUs, 3000M" in found["Slurm"]
    assert "240 minutes, all that the QOS normal allows" in found["time"]
    assert found["modules"] == "ok: module works in steps, and they have cuda/12 loaded\n"
    assert found["folders"].startswith("missing: the node lacks SCRATCH (/no/such)")
    assert f"ok: packages go to {Home(newcomer.roost_home, scratch).cache}/" in found["caches"]
    assert f"models go to {newcomer.folder}/hf/hub" in found["caches"]
    assert "no memory error" in found["GPUs"]
    for subject in ("ROOST_HOME", "scratch", "file system", "setup", "TMPDIR", "health", "Python"):
        assert found[subject].startswith("ok: ")
    assert not list(newcomer.roost_home.iterdir())
    assert not list(scratch.iterdir())


def test_each_mistake_names_the_setting_to_change(newcomer):
    newcomer.site.hide(EVERYTHING, longest=60)
    newcomer.lose("sinfo", on_login_node=True)
    function = "unset BASH_ENV; module() { :; }; export -f module"
    runners = [
        runner("large", "gpus = 5"),
        runner("function", f'setup = "{function}"', "max-minutes = 60"),
        runner("closed", account="closed"),
        runner("qos", 'qos = "long"'),
        runner("setup", "setup = 'echo no such module; yes \"\" | head -5; false'"),
        runner("health", 'health = "echo too hot; false"'),
        runner("one-bad", """health = 'mkdir ~/bad && exit 1; test -d ~/bad'"""),
        runner("tmp", 'env = {TMPDIR = "/no/such"}', 'image = "debian"', "gpus = 1"),
    ]
    newcomer.config("".join(runners) + '[containers]\nruntime = "docker"')
    found = examined(newcomer, code=1)
    assert found["this machine"]["sbatch"].startswith("ok")
    expected = {
        ("closed", "Slurm"): ("broken", "SBATCH_ACCOUNT"),
        ("large", "Slurm"): ("broken", "; change the runner's"),
        ("function", "modules"): ("ok", "module works in steps"),
        ("function", "time"): ("ok", "60 minutes"),
        ("one-bad", "time"): ("broken", "Long jobs need approval"),
        ("qos", "Slurm"): ("broken", "SBATCH_QOS"),
        ("setup", "setup"): ("broken", "exited with 1 (no such module); correct setup"),
        ("health", "health"): ("broken", "too hot; tell the site, or correct"),
        ("one-bad", "health"): ("missing", "jobs go elsewhere"),
        ("tmp", "TMPDIR"): ("broken", "cannot write to /no/such"),
        ("tmp", "containers"): ("broken", "change runtime under [containers]"),
        ("tmp", "Slurm"): ("missing", "set cpus and memory"),
    }
    for (name, subject), (state, words) in expected.items():
        assert found[name][subject].startswith(state) and words in found[name][subject], found[name]
    assert "node" not in newcomer.roost("nodes", "--json").stdout


def test_it_advises_against_a_home_for_workspaces_and_caches(newcomer):
    newcomer.config(runner("r"))
    env = {"ROOST_HOME": f"{newcomer.home}/roost", "SCRATCH": str(newcomer.mirror)}
    found = examined(newcomer, code=0, **env)["r"]
    advice = f'set scratch under [storage] to "{newcomer.mirror}/roost"'
    assert advice in found["scratch"] and advice in found["caches"]
    assert f"packages go to {newcomer.home}/roost/cache/" in found["caches"]


def test_a_job_that_does_not_start_is_withdrawn(newcomer):
    stuck = runner("stuck", 'setup = "echo mounting; sleep 1h"')
    newcomer.config(runner("r", 'sbatch = ["--begin=now+1hour"]') + stuck)
    found = examined(newcomer, "--wait", 0.2, code=1)
    assert "BeginTime); wait longer with --wait" in found["r"]["Slurm"]
    assert "mounting" in found["stuck"]["setup"] and "correct setup" in found["stuck"]["setup"]
    assert not queue(newcomer)
    doctor = newcomer.start("doctor")
    wait_until(lambda: " R " in queue(newcomer))
    doctor.send_signal(signal.SIGINT)
    assert doctor.wait() == 130
    assert not queue(newcomer) and not list(newcomer.roost_home.iterdir())


def test_it_times_a_file_system_that_caches_lookups(newcomer):
    newcomer.config(runner("r"))
    newcomer.roost_home.mkdir()
    with caching_host(newcomer.roost_home, LOOKUPS) as enter:
        newcomer.launcher = enter
        found = examined(newcomer, code=0)["r"]["file system"]
    newcomer.launcher = []
    assert found.startswith("ok: Roost sees") and "other programs may take over 5 s" in found


@pytest.mark.parametrize(("name", "subject"), [("roost", "ROOST_HOME"), ("scratch", "scratch")])
def test_it_finds_a_folder_that_only_the_login_node_has(newcomer, name, subject):
    newcomer.config(f'{runner("r")}[storage]\nscratch = "{newcomer.folder}/scratch"')
    (folder := newcomer.folder / name).mkdir()
    mount = f'mount -t tmpfs none {folder} && exec "$@"'
    newcomer.launcher = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    # From 23.02 on, the node makes the missing folder, and waits there for the job's files.
    wait = 0.25 if subject == "ROOST_HOME" else 2
    found = examined(newcomer, "--wait", wait, code=1)["r"]
    assert found[subject].startswith(f"broken: the node cannot see {folder}")


def test_a_full_home_is_named(newcomer):
    newcomer.config(runner("r"))
    (folder := newcomer.roost_home).mkdir()
    fill = f'mount -t tmpfs -o size=4k none {folder} && echo >{folder}/x && exec "$@"'
    newcomer.launcher = ["unshare", "--mount", "sh", "-c", fill, "sh"]
    found = examined(newcomer, code=1)["this machine"]
    assert found["ROOST_HOME"].startswith(f"broken: {folder} is full")


def test_a_bad_gpu_of_this_machine_is_named(project):
    Nvml(project.folder / "nvml", project.env).set("ecc", 2, gpu=1)
    engine = f"unix://{project.folder}/no-engine"
    found = examined(project, "--backend", "local", code=0, DOCKER_HOST=engine)["this machine"]
    assert found["GPUs"].startswith("missing") and "GPU 1 has" in found["GPUs"]
