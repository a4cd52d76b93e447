"""`roost train` in a job's container."""

import json
import os
import re
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.containers.sandbox import only_on
from tests.project import job, wait_until
from tests.training.steps import EXAMPLES, LOOPBACK, PATIENCE, horovod_python, python_of

RANK = """
    import os, sys
    print("rank", os.environ["RANK"], open("/installed").read().strip(), os.environ["WORD"])
    print("throughput: 12 x/s")
    open(os.environ["ROOST_CHECKPOINT_DIR"] + "/saved", "a").close()
    if sys.argv[1:] == [os.environ["RANK"]]:
        raise ValueError("bad batch")
"""


def container(project, *volumes):
    options = " ".join(f"-v {volume}" for volume in (f"{project.shared}:/shared", *volumes))
    return f"container: {{image: '{project.site.image('python')}', options: '{options}'}}\n"


def frameworks(python=None):
    """Volumes that lend the image a Python's environment, and the C libraries that it needs."""
    libraries = f"/lib/{sysconfig.get_config_var('MULTIARCH')}"
    return [
        f"{folder}:{folder}:ro"
        for folder in (Path(python or horovod_python()).parents[1], libraries)
    ]


def test_ranks_run_with_what_earlier_steps_installed(boxed):
    boxed.write("rank.py", RANK)
    boxed.steps(
        """
        - uses: actions/checkout@v4
        - run: echo here >/installed
        - id: train
          env: {WORD: "it's two"}
          run: |
            roost train --per-node 2 --post 'ls $ROOST_CHECKPOINT_DIR/saved' script rank.py
        - run: roost train --per-node 2 script rank.py 1
          env: {WORD: again}
        """,
        container(boxed) + "outputs: {rate: '${{ steps.train.outputs.throughput }}'}",
    )
    run = boxed.run(code=1)
    assert job(run)["outputs"] == {"rate": "12"}
    assert "rank 1 here it's two" in boxed.roost("logs", "last", "--rank", "1").stdout
    assert re.search("rank 1 on .* raised ValueError", boxed.roost("logs", "last").stdout)


def test_the_host_opens_no_path_that_the_step_names(podman):
    target = podman.folder / "of-the-host"
    podman.write("rank.py", "print('throughput: 1 x/s')")
    podman.steps(
        f"""
        - uses: actions/checkout@v4
        - run: |
            GITHUB_OUTPUT={target}/output roost train --checkpoint-dir {target} script rank.py
            grep throughput=1 {target}/output
        """,
        container(podman),
    )
    podman.run()
    assert not target.exists()


def test_checkpoints_in_a_containers_workspace_outlast_a_budget(podman):
    podman.write("rank.py", "open('ckpt/model.pt', 'w').close()")
    steps = "- uses: actions/checkout@v4\n- run: roost train --checkpoint-dir ckpt script rank.py"
    podman.steps(f"{steps}; exit 1", container(podman))
    podman.run(code=1)
    podman.config('[storage]\nruns-budget = "1K"')
    podman.roost("prune")
    assert list(podman.roost_home.rglob("model.pt"))


def test_a_cancel_reaches_the_ranks_and_post(engine):
    engine.write("rank.py", "import time; open('/shared/ready', 'w').close(); time.sleep(600)")
    engine.steps(
        """
        - uses: actions/checkout@v4
        - run: |
            roost train --post 'echo $ROOST_TRAIN_STATUS >/shared/post' script rank.py
            touch /shared/later
        """,
        container(engine),
    )
    process = engine.start("run")
    wait_until((engine.shared / "ready").exists, PATIENCE)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    assert (engine.shared / "post").read_text() == "cancelled\n"
    assert not (engine.shared / "later").exists()


def test_mpi_on_one_node_runs_inside_the_container_without_srun(podman, slurm):
    podman.write("sum.py", "from mpi4py import MPI; print('sum', MPI.COMM_WORLD.allreduce(21))")
    podman.steps(
        f"""
        - uses: actions/checkout@v4
        - run: roost train --python {horovod_python()} --per-node 2 script sum.py
        """,
        container(podman, *frameworks()),
    )
    podman.run("--backend", "slurm", SLURM_CONF=str(slurm))
    assert "sum 42" in podman.roost("logs", "last", "--rank", "1").stdout


def test_a_preemption_reaches_ranks_in_a_container(engine, slurm):
    source = """
        import os, roost_stop, time
        stop = roost_stop.Stop()
        with open("/shared/job.new", "w") as file:
            file.write(os.environ["SLURM_JOB_ID"])
        os.rename("/shared/job.new", "/shared/job")
        while not stop.agreed(0):
            time.sleep(0.05)
        open("/shared/saved", "w").close()
    """
    engine.write("rank.py", source)
    engine.steps(
        "- uses: actions/checkout@v4\n- run: roost train script rank.py", container(engine)
    )
    process = engine.start("run", "--backend", "slurm", SLURM_CONF=str(slurm))
    wait_until((engine.shared / "job").exists, PATIENCE)
    number = (engine.shared / "job").read_text()
    wait_until(lambda: f"{number}.0" in subprocess.getoutput(f"squeue --steps --jobs={number}"))
    subprocess.run(["scancel", "--signal=TERM", number], check=True)
    assert process.wait(PATIENCE) == 1
    assert (engine.shared / "saved").exists()


@only_on("podman", "apptainer", "enroot")
def test_ddp_spans_two_nodes_in_the_jobs_image(boxed, slurm):
    boxed.env["SLURM_CONF"] = str(slurm)
    boxed.write("train.py", (EXAMPLES / "train_ddp.py").read_text())
    boxed.steps(
        f"""
        - uses: actions/checkout@v4
        - env: {{GLOO_SOCKET_IFNAME: lo, KEY: '${{{{ secrets.KEY }}}}'}}
          run: >-
            roost train --python {horovod_python()} --pre 'echo $KEY in $PWD on $SLURMD_NODENAME'
            script train.py --steps 21
        """,
        container(boxed, *frameworks()) + "runs-on: [self-hosted, nodes=2]",
    )
    secret = f"s3cret-{os.urandom(6).hex()}"
    boxed.run("--backend", "slurm", "--secret", "KEY", KEY=secret)
    search = ["podman", "unshare", "grep", "-rlsF", "--exclude-dir=vfs", "-e", secret]
    assert boxed.site.call(*search, boxed.site.folder / "store", check=False) == ""
    places = re.findall(r"\*\*\* in /__w/\S+ on (node\d)", boxed.roost("logs", "last").stdout)
    logs = [boxed.roost("logs", "last", "--rank", rank).stdout for rank in "01"]
    assert len(set(places)) == 2
    assert len({re.search(r"weights (\w+)", log)[1] for log in logs}) == 1
    assert not boxed.site.leftovers()


INSTALL = """
    mkdir -p /opt/tool/bin /tmp/built && cd /usr/lib/python3.*
    cp /usr/bin/python3 /opt/tool/bin/python && ln /opt/tool/bin/python /opt/tool/bin/same
    echo 'word = "new"' >'added.py' && echo 'word = "changed"' >this.py && : >'/tmp/built/a b'
    rm -r antigravity.py wsgiref xmlrpc && ln -s json xmlrpc
    echo "$KEY" >/etc/login
"""
LOOK = """
    import os, sys, added, this
    os.chdir(os.path.dirname(this.__file__))
    there = ["/tmp/built/a b", "/opt/tool/bin/same", "xmlrpc/decoder.py"]
    gone = ["antigravity.py", "wsgiref", "xmlrpc/client.py", "xmlrpc.replaced"]
    assert list(filter(os.path.exists, there + gone)) == there
    print(os.environ["SLURMD_NODENAME"], added.word, this.word, open("/etc/login").read())
"""


def install_and_train(project, slurm, train, image="python", ranks=2, code=0):
    """Returns the job's secret and its log."""
    project.env["SLURM_CONF"] = str(slurm)
    project.write("install.sh", INSTALL)
    project.write("rank.py", LOOK)
    project.steps(
        f"""
        - uses: actions/checkout@v4
        - env: {{KEY: '${{{{ secrets.KEY }}}}'}}
          run: sh -e install.sh
        - run: {train}
        """,
        f"container: {project.site.image(image)}\nruns-on: [self-hosted, nodes=2]",
    )
    secret = f"s3cret-{os.urandom(6).hex()}"
    project.run("--backend", "slurm", "--secret", "KEY", KEY=secret, code=code)
    shown = project.roost("logs", "last").stdout
    assert "new changed" in shown, shown
    logs = [project.roost("logs", "last", "--rank", rank).stdout for rank in range(ranks)]
    seen = [re.search(r"(node\d) new changed \*\*\*", log) for log in logs]
    assert len({found[1] for found in seen}) == 2, shown
    copied = re.search(r"earlier steps changed to each node \((\d+) files", shown)
    assert int(copied[1]) < 200, "the image itself has a thousand"
    return secret, shown


@only_on("podman", "apptainer", "enroot")
def test_ranks_on_every_node_see_what_earlier_steps_installed(boxed, slurm):
    """Even their Python. After a failure only the job's own files stay, for a resume or shell."""
    train = "roost train --python /opt/tool/bin/python script rank.py; exit 1"
    secret, shown = install_and_train(boxed, slurm, train, "python_with_gnu_tar", code=1)
    assert "lacks some" not in shown
    search = ["podman", "unshare", "grep", "-rlsF", "-e", secret, boxed.folder]
    holders = boxed.site.call(*search, check=False).splitlines()
    own = ("/1/containers/job/", "/1/containers/layer.tar")
    assert [file for file in holders if not any(part in file for part in own)] == []
    assert not boxed.site.leftovers()


def test_an_image_needs_no_tar_and_what_cannot_be_copied_is_named(podman, slurm):
    train = "mv /usr/lib/python3.*/curses /moved; roost train script rank.py"
    shown = install_and_train(podman, slurm, train, "python_without_tar")[1]
    assert re.search(r"node\d lacks some of what earlier steps installed: /moved/\S+ is", shown)


# These nodes share a kernel, so MPI would take them for one and try memory that they do not share.
OVER_TCP = LOOPBACK | {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}


def on_two_nodes(project, slurm, python, arguments):
    project.env["SLURM_CONF"] = str(slurm)
    project.steps(
        f"""
        - uses: actions/checkout@v4
        - env: {json.dumps(OVER_TCP)}
          run: roost train --python {python} {arguments}
        """,
        container(project, *frameworks(python)) + "runs-on: [self-hosted, nodes=2]",
    )


def test_an_engine_on_a_network_of_its_own_refuses_to_span_nodes(docker, slurm):
    on_two_nodes(docker, slurm, horovod_python(), "script rank.py")
    output = docker.roost("run", "--backend", "slurm", code=1).output
    assert "docker: its engine has a network of its own, where ranks" in output
    assert job(docker.show())["steps"][0]["status"] == "success"


def test_horovod_spans_two_nodes_in_the_jobs_image(daemonless, slurm):
    daemonless.write("train.py", (EXAMPLES / "train_horovod.py").read_text())
    on_two_nodes(daemonless, slurm, horovod_python(), "script train.py --steps 41")
    daemonless.run("--backend", "slurm")
    logs = [daemonless.roost("logs", "last", "--rank", rank).stdout for rank in "01"]
    losses = [[float(loss) for loss in re.findall(r"loss (\d+\.\d+)", log)] for log in logs]
    assert len({re.search(r"weights (\w+)", log)[1] for log in logs}) == 1
    assert losses[0] != losses[1]
    assert all(own[-1] < own[0] / 2 for own in losses)


@pytest.mark.parametrize(
    ("boxed", "part"),
    [("podman", "horovod"), ("apptainer", "openmpi4"), ("enroot", "openmpi4")],
    indirect=["boxed"],
)
def test_mpi_ranks_in_two_nodes_containers_agree_to_stop_when_preempted(boxed, slurm, part):
    source = """
        import os, roost_stop, time
        from mpi4py import MPI
        stop = roost_stop.Stop()
        places = MPI.COMM_WORLD.allgather(os.environ["SLURMD_NODENAME"])
        if MPI.COMM_WORLD.rank == 0:
            os.symlink(os.environ["SLURM_JOB_ID"], "/shared/job")
        while not stop.agreed(0):
            time.sleep(0.05)
        print(os.getcwd(), os.environ["LOCAL_RANK"], *places)
    """
    boxed.write("rank.py", source)
    on_two_nodes(boxed, slurm, python_of(part), "--per-node 2 script rank.py")
    process = boxed.start("run", "--backend", "slurm")
    wait_until(lambda: (boxed.shared / "job").is_symlink() or process.poll() is not None, PATIENCE)
    assert process.poll() is None, process.log.read_text()
    subprocess.run(["scancel", "--signal=TERM", (boxed.shared / "job").readlink()], check=True)
    assert process.wait(PATIENCE) == 1
    last = boxed.roost("logs", "last", "--rank", 3).stdout
    assert re.search(r"^/__w/.* 1 (node\d) \1 (?!\1)(node\d) \2$", last, re.M), (
        process.log.read_text()
    )
    assert not boxed.site.leftovers()
