"""Which GPUs real runtimes give to each kind of container."""

import contextlib
import re
import subprocess

import pytest

from tests.containers.gpu_node import GpuNode
from tests.containers.sandbox import BoxedProject
from tests.containers.test_forks import as_fork
from tests.containers.test_training import install_and_train
from tests.nvml.stand_in import Nvml
from tests.project import wait_until

# A line that names the container, its devices, and the variables that pick from those.
SHOW = (
    "echo WHO has $(find /gpus /dev/kfd /dev/dri ! -type d 2>/dev/null)"
    " [$CUDA_VISIBLE_DEVICES] [$ROCR_VISIBLE_DEVICES]"
)


@pytest.fixture(scope="module")
def node():
    with contextlib.ExitStack() as stack:
        yield GpuNode(stack)


@pytest.fixture(params=["podman", "docker"])
def on_node(request, node):
    node.site.offer(request.param)
    with contextlib.closing(BoxedProject(node.site, request.param)) as project:
        project.env["SLURM_CONF"] = str(node.slurm_conf)
        project.config(
            f'[gpus]\ndevices = ["1"]\nleases = "{project.folder}/leases"', 'network = "host"'
        )
        yield project


@pytest.fixture
def first_gpus_taken(node):
    """Another job has GPU 0 of each node."""

    def slurm(command):
        argv = [*node.enter, "env", f"SLURM_CONF={node.slurm_conf}", "sh", "-c", command]
        return subprocess.check_output(argv, text=True).strip()

    number = slurm("sbatch --parsable -N3 --gres=gpu:1 -o /dev/null --wrap 'sleep 600'")
    wait_until(lambda: slurm(f"squeue --noheader --states=running --jobs={number}"))
    yield
    slurm(f"scancel {number}")


def show(who):
    return SHOW.replace("WHO", who)


def action(project):
    return f"""
        - uses: docker://{project.site.image()}
          with: {{args: 'sh -c "{show("action")}"'}}
    """


def run_everywhere(project, options, labels, *arguments, more_steps=""):
    """What each container had, of a job whose own container and first service have `options`."""

    def service(name, options):
        script = f"{show(name)} >/shared/{name}; exec sleep 600"
        options += f' -v {project.shared}:/shared --health-cmd "test -s /shared/{name}"'
        image = project.site.image()
        return f"""{{image: "{image}", command: 'sh -c "{script}"', options: '{options}'}}"""

    project.write("rank.py", "")
    project.steps(
        f"""
        - run: {show("job")}; cat /shared/asking /shared/plain
        {action(project)}
        {more_steps}
        """,
        f"""
        runs-on: [self-hosted, {labels}]
        container:
          image: {project.site.image("python")}
          options: -v {project.shared}:/shared {options}
        services:
          asking: {service("asking", options)}
          plain: {service("plain", "")}
        """,
    )
    return what_each_had(project.roost("run", *arguments).output)


def what_each_had(output):
    return dict(re.findall(r"^\[[^]]*\] (?:.* )?(\w+) has ([^$\n]*)$", output, re.MULTILINE))


def run_on_two_nodes(project, options):
    """What each container had, and the job's nodes. A node's own container goes by its name."""
    train = f"""
        - uses: actions/checkout@v4
        - run: roost train --pre '{show("$SLURMD_NODENAME")}' script rank.py
    """
    had = run_everywhere(project, options, "gpus=1, nodes=2", "--backend=slurm", more_steps=train)
    first, second = sorted(name for name in had if name.startswith("node"))
    return had, first, second


def test_containers_get_the_leased_gpu_by_its_uuid(node, on_node):
    node.fit("nvidia")
    own = f"/gpus/{Nvml.uuid(1)} [0] []"
    had = run_everywhere(on_node, "--gpus all", "gpu")
    assert had == {"job": own, "asking": own, "action": own, "plain": "[] []"}


@pytest.mark.parametrize("on_node", ["podman"], indirect=True)
def test_a_gpu_that_roost_toml_names_by_uuid_is_found_through_nvml(node, on_node):
    node.fit("nvidia")
    (node.root / "dev/nvidiactl").unlink()
    on_node.config(f'[gpus]\ndevices = ["{Nvml.uuid(1)}"]\nleases = "{on_node.folder}/leases"')
    on_node.steps(action(on_node), "runs-on: [self-hosted, gpu]")
    had = what_each_had(on_node.roost("run").output)
    assert had == {"action": f"/gpus/{Nvml.uuid(1)} [0] []"}


@pytest.mark.usefixtures("first_gpus_taken")
@pytest.mark.parametrize("on_node", ["podman"], indirect=True)
def test_on_the_host_rocm_is_left_the_jobs_amd_gpu_in_steps_and_ranks(node, on_node):
    node.fit("amd")
    picks = "[$ROCR_VISIBLE_DEVICES] [$CUDA_VISIBLE_DEVICES] [$GPU_DEVICE_ORDINAL]"
    seen = on_node.shared / "seen"
    on_node.write("rank.py", f"import os; os.system('echo {picks} >>{seen}')")
    steps = f"""
        - uses: actions/checkout@v4
        - run: echo {picks} >> {seen}; roost train script rank.py
    """
    on_node.steps(steps, "runs-on: [self-hosted, gpus=1, nodes=2]")
    on_node.run("--backend=slurm")
    assert seen.read_text().splitlines() == ["[1] [0] [0]"] * 3


@pytest.mark.usefixtures("first_gpus_taken")
def test_under_slurm_each_nodes_containers_get_the_gpu_that_the_job_sees_there(node, on_node):
    node.fit("nvidia")
    node.nvml.set("first", 2)  # As in a cgroup, the job's GPU 1 is not the engine's.
    had, first, second = run_on_two_nodes(on_node, "--gpus all")
    own = {name: f"/gpus/{Nvml.uuid(3, name)} [0]" for name in (first, second)}
    expected = own | dict.fromkeys(["job", "asking", "action"], own[first]) | {"plain": "[]"}
    assert {who: seen.rpartition(" ")[0] for who, seen in had.items()} == expected


@pytest.mark.usefixtures("first_gpus_taken")
def test_under_slurm_containers_get_only_the_jobs_amd_gpu_though_they_ask_for_all(node, on_node):
    node.fit("amd")
    options = "--device=/dev/kfd --device=/dev/dri --group-add render"
    had, first, second = run_on_two_nodes(on_node, options)
    own = "/dev/kfd /dev/dri/renderD129 [0] [0]"
    expected = dict.fromkeys(["job", "asking", "action", first, second], own)
    assert had == expected | {"plain": "[] []"}


@pytest.mark.parametrize("on_node", ["docker"], indirect=True)
def test_on_uneven_nodes_ranks_get_a_gpu_each_and_what_steps_installed(node, on_node):
    """Only here can Docker span nodes."""
    node.fit("nvidia")
    runner = 'name = "odd"\nbackend = "slurm"\nlabels = ["self-hosted"]\nsbatch = ["--gpus=3"]'
    on_node.config(f"[[runner]]\n{runner}", 'network = "host"')
    train = f"roost train --pre '{show('$SLURMD_NODENAME')}' script rank.py"
    shown = install_and_train(on_node, node.slurm_conf, train, ranks=3)[1]
    assert re.search(r"ranks +3 \(2 \+ 1 on 2 nodes\)", shown)
    assert [seen.count("/gpus/") for _, seen in sorted(what_each_had(shown).items())] == [2, 1]
    assert "lacks some" not in shown


def test_an_action_of_a_gpu_job_runs_on_a_machine_without_nvidias_toolkit(node, on_node):
    node.fit("nvidia")
    node.spec.unlink()
    on_node.env["PATH"] = on_node.env["PATH"].replace(f"{node.hook.parent}:", "")
    on_node.steps(action(on_node), "runs-on: [self-hosted, gpu]")
    assert what_each_had(on_node.roost("run").output) == {"action": "[] []"}


without_an_engine = pytest.mark.parametrize("on_node", ["apptainer", "enroot"], indirect=True)
on_enroot = pytest.mark.parametrize("on_node", ["enroot"], indirect=True)


@without_an_engine
@pytest.mark.usefixtures("first_gpus_taken")
def test_without_an_engine_each_nodes_containers_pick_the_jobs_gpu_by_its_uuid(node, on_node):
    node.fit("nvidia")
    node.nvml.set("first", 2)
    had, first, second = run_on_two_nodes(on_node, "--gpus all")
    form = "/gpus/{0} [{0}]" if on_node.runtime == "enroot" else "[{0}]"
    own = {name: form.format(Nvml.uuid(3, name)) for name in (first, second)}
    expected = own | dict.fromkeys(["job", "asking", "action"], own[first]) | {"plain": "[]"}
    assert {who: seen.rpartition(" ")[0] for who, seen in had.items()} == expected


@without_an_engine
@pytest.mark.usefixtures("first_gpus_taken")
def test_without_an_engine_rocm_is_left_the_jobs_amd_gpu(node, on_node):
    node.fit("amd")
    had, first, second = run_on_two_nodes(on_node, "--device=/dev/kfd --device=/dev/dri")
    own = {
        "apptainer": "/dev/dri/renderD128 /dev/dri/renderD129 /dev/kfd [0] [1]",
        "enroot": "/dev/dri/renderD129 /dev/kfd [0] [0]",
    }[on_node.runtime]
    assert "render" not in had.pop("plain")
    assert {who: " ".join(sorted(seen.split())) for who, seen in had.items()} == dict.fromkeys(
        ["job", "asking", "action", first, second], own
    )


@on_enroot
def test_on_enroot_a_fork_gets_its_gpu_without_the_sites_hooks(node, on_node):
    node.fit("nvidia")
    as_fork(on_node, f'[gpus]\ndevices = ["1"]\nleases = "{on_node.folder}/leases"')
    job = f"runs-on: [self-hosted, gpu]\ncontainer: {on_node.site.image()}"
    on_node.steps(f"- run: {show('job')}", job)
    own = "/gpus/{0} [{0}] []".format(Nvml.uuid(1))
    assert what_each_had(on_node.roost("run").output) == {"job": own}


@on_enroot
def test_enroot_names_the_missing_toolkit_to_a_gpu_job_but_still_runs_an_action(node, on_node):
    node.fit("nvidia")
    on_node.env["PATH"] = on_node.env["PATH"].replace(f"{node.hook.parent}:", "")
    on_node.steps(action(on_node), "runs-on: [self-hosted, gpu]")
    assert what_each_had(on_node.roost("run").output) == {"action": "[] []"}
    on_node.steps("- run: 'true'", f"runs-on: [self-hosted, gpu]\ncontainer: {node.site.image()}")
    assert "Enroot needs nvidia-container-cli" in on_node.roost("run", code=1).output
