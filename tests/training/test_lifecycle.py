"""Checks, hooks, and what a rank finds when it starts."""

import json
import os
import subprocess
import sys

import pytest

from tests.project import is_running
from tests.training.steps import LOOP, horovod_python, launcher_options, user_environment

DONE = "note('ran'); sys.exit()"


@pytest.mark.parametrize("launcher", ["torch", "mpich", "openmpi", "openmpi5"])
def test_ranks_get_torchruns_variables_and_their_own_arguments(train, script, launcher):
    file = script("import json, os, sys; print(json.dumps([dict(os.environ), sys.argv, __name__]))")
    arguments = ["--nodes", "two words", "", ":", "$HOME", "-n"]
    step = train(*launcher_options(launcher), "--per-node", 3, "script", file, *arguments)
    for rank in range(3):
        env, argv, name = json.loads(step.rank_log(rank))
        assert (argv, name) == ([str(file), *arguments], "__main__")
        assert env["RANK"] == env["LOCAL_RANK"] == str(rank)
        assert env["WORLD_SIZE"] == env["LOCAL_WORLD_SIZE"] == "3"
        assert (env["GROUP_RANK"], env["MASTER_ADDR"]) == ("0", "127.0.0.1")
        assert "ROOST_TRAIN_TOKEN" not in env
    assert step.outputs["status"] == "success"


def test_ranks_get_every_variable_that_torchrun_sets(train, script, tmp_path):
    file = script(
        "import json, os\nif os.environ['RANK'] == '1': print(json.dumps({**os.environ}))"
    )
    argv = [horovod_python(), "-m", "torch.distributed.run", "--nproc-per-node=2"]
    argv += ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", file]
    given = user_environment(tmp_path) | {"TMPDIR": str(tmp_path)}
    theirs = json.loads(subprocess.check_output(argv, env=given, stderr=subprocess.DEVNULL))
    options = ["--python", horovod_python(), "--framework", "torch", "--per-node", 2]
    ours = json.loads(train(*options, "script", file).rank_log(1))
    differing = {name for name in theirs.keys() - given.keys() if theirs[name] != ours.get(name)}
    # Roost has its own way to learn of a rank's error.
    assert differing - {"MASTER_ADDR", "MASTER_PORT"} == {
        "TORCHELASTIC_RUN_ID",
        "TORCHELASTIC_ERROR_FILE",
    }


def test_open_mpis_slots_are_the_ranks_and_not_the_cores(train):
    ranks = min(os.cpu_count() + 1, 5)
    options = ["--mpirun-options=--map-by slot --bind-to none", "--per-node", ranks]
    assert train(*launcher_options("openmpi"), *options, "script", LOOP, DONE).has(
        f"ran-{ranks - 1}"
    )


def test_only_rank_0_is_shown_and_every_rank_is_kept(train, script):
    source = r"""
import os, sys
rank = os.environ["RANK"].encode()
os.write(1, b"100%25 of caf\xc3")
os.write(2, b"\xa9 from " + rank + b"\r\n\xff\nbar 1\rbar 2\rno newline")
"""
    step = train("--per-node", 2, "script", script(source))
    for rank in range(2):
        assert step.rank_log(rank) == f"100%25 of café from {rank}\n�\nbar 1\rbar 2\rno newline"
    assert "from 0" in step.shown
    assert "from 1" not in step.shown


def test_no_line_of_a_flood_is_lost(train, script):
    step = train("--per-node", 2, "script", script("print(*range(200_000), sep='\\n')"))
    assert step.rank_log(0) == step.rank_log(1) == "\n".join(map(str, range(200_000)))


def test_a_mask_from_any_rank_reaches_the_worker_before_the_secret(train, script):
    source = "import os\nif os.environ['RANK'] == '1': print('::add-mask::hunter2\\nis hunter2')"
    step = train("--per-node", 2, "script", script(source))
    mentions = [line for line in step.log.splitlines() if "hunter2" in line]
    assert mentions == ["::add-mask::hunter2", "::roost-log name=rank-1::is hunter2"]


def test_it_says_which_python_and_mpirun_options_it_uses(train, script):
    python, file = horovod_python(), script("import os, mpi4py; print(os.environ['COLOUR'])")
    step = train("--python", python, "--mpirun-options=-genv COLOUR 'sea green'", "script", file)
    assert f"python         {python} (3.9." in step.shown
    assert f"launcher       {os.path.dirname(python)}/mpirun -n 1" in step.shown
    assert "mpirun options -genv COLOUR 'sea green'" in step.shown
    assert step.rank_log(0) == "sea green"


def test_a_rank_keeps_the_users_sitecustomize_and_its_children_get_none_of_ours(train, script):
    custom = script("import builtins; builtins.customised = True", "sitecustomize.py")
    source = """
import subprocess, sys
print(customised)
subprocess.run([sys.executable, "-c", "import sys; print(customised, type(sys.exit).__name__)"])
"""
    step = train("script", script(source), env={"PYTHONPATH": str(custom.parent)})
    assert step.rank_log(0) == "True\nTrue builtin_function_or_method"


def test_a_module_can_be_the_program(train):
    assert train("script", "-m", "calendar", "2024", "2").rank_log(0).split()[0] == "February"


def test_hooks_run_in_order_around_the_ranks(train):
    hooks = ["--pre", "echo a >> order", "--pre", "echo b >> order; echo hello"]
    hooks += ["--post", "echo $ROOST_TRAIN_STATUS >> order"]
    step = train(*hooks, "script", LOOP, "print('rank', file=open('order', 'a')); sys.exit()")
    assert step.read("order").split() == ["a", "b", "rank", "success"]
    assert ": hello" in step.shown


def test_what_pre_starts_lasts_until_post_has_run(train):
    pre, post = "sleep 600 & echo $! > monitor", "kill -0 $(cat monitor)"
    step = train("--pre", pre, "--post", post, "script", LOOP, DONE)
    assert not is_running(int(step.read("monitor")))


def test_a_failed_pre_hook_launches_nothing_and_post_still_runs(train):
    hooks = [
        "--pre",
        "exit 3",
        "--pre",
        "touch second",
        "--post",
        "echo $ROOST_TRAIN_STATUS > post",
    ]
    step = train(*hooks, "script", LOOP, DONE, code=1)
    assert step.commands("error") == ["the --pre hook failed: exit 3"]
    assert not step.has("ran-0")
    assert not step.has("second")
    assert step.read("post") == "failure\n"


def test_a_failed_post_hook_fails_the_job_and_the_next_still_runs(train):
    step = train("--post", "false", "--post", "touch second", "script", LOOP, DONE, code=1)
    assert step.has("ran-0", "second")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--framework", "horovod"], f"{sys.executable} has no horovod"),
        (["--gpus", "2"], "it needs 2 GPUs and sees"),
        (["--python", "/no/python"], "cannot start /no/python"),
        (["--python", "false"], "false did not start on"),
        (["--mpirun", "/no/mpirun"], "cannot run /no/mpirun"),
        (["--launcher", "srun"], "needs a Slurm allocation"),
        (["--per-node", "2", "--scale", "1,3"], "3 ranks cannot be shared equally"),
    ],
)
def test_a_failed_check_launches_nothing(train, options, complaint):
    options = ["--python", sys.executable, *options, "--pre", "touch pre"]
    step = train(*options, "script", LOOP, DONE, env={"CUDA_VISIBLE_DEVICES": "0"}, code=1)
    assert complaint in step.shown
    assert not step.has("ran-0")
    assert not step.has("pre")


def test_a_missing_file_fails_the_check(train):
    assert "cannot read absent.py" in train("script", "absent.py", code=1).shown


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "say what to train"),
        (["scrip", "x.py"], "the kinds are script, synthetic-benchmark, cnn-benchmark, magpie"),
        (["x.py"], 'did you mean "script x.py"?'),
        (["script"], "script needs a file"),
        (["script", "--nodes", "2", "x.py"], 'options go before "script"'),
        (["--nodes", "2", "script", "x.py"], "this job has one machine"),
        (["--per-node", "0", "script", "x.py"], "not a whole number from 1 up"),
        (["--time", "soon", "script", "x.py"], "not a duration"),
        (["--warn-signal", "KILL", "script", "x.py"], "choose from: USR2"),
        (["--fail-below", "most", "script", "x.py"], "write it like 95%"),
        (["--mpirun-options='", "script", "x.py"], "no closing quotation"),
        (["synthetic-benchmark", "--batch-size=0"], "at least 1"),
        (["cnn-benchmark", "x.py", "--variable_update", "replicated"], "not replicated"),
    ],
)
def test_bad_usage_is_explained(train, arguments, complaint):
    step = train(*arguments, code=2)
    assert complaint in step.log
    assert "Traceback" not in step.log
