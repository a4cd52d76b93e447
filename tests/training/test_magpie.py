import re
import subprocess

import pytest

from roost.errors import RoostError
from roost.training.request.magpie import settings_from
from tests.training.steps import PATIENCE, horovod_python, user_environment

ON = {"TENSORFLOW_HOROVOD_SETUP": "yes"}
SUBMISSION = """#!/bin/sh
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=20
#SBATCH --job-name="my job"
#SBATCH --output=slurm.out
export MAGPIE_SUBMISSION_TYPE=sbatchmpirun MAGPIE_JOB_TYPE=tensorflow-horovod
export MAGPIE_PYTHON={python}
export MAGPIE_SHUTDOWN_TIME=5
export MAGPIE_PRE_JOB_RUN="$PWD/hook a,$PWD/hook b" MAGPIE_POST_JOB_RUN="$PWD/hook c"
export TENSORFLOW_HOROVOD_SETUP=yes TENSORFLOW_HOROVOD_JOB=synthetic-benchmark
export MAGPIE_TF_SYNTHETIC_BENCHMARK_PARAMETERS=" \\
--no-cuda --model=Tiny \\
--num-warmup-batches=1 --num-batches-per-iter=2 --num-iters=2 \\
"
export MPIRUN_OPTIONS="-genvall -genv MV2_USE_APM 0"
exec roost train magpie
"""
HOOK = """#!/bin/sh
echo $1 $MAGPIE_NODE_COUNT $MAGPIE_JOB_NAME $MAGPIE_TIMELIMIT_MINUTES >>$MAGPIE_CLUSTER_NODERANK
"""


def test_a_submission_script_runs_its_benchmark_and_hooks(slurm, script, roost, tmp_path):
    script(HOOK, "hook").chmod(0o755)
    file = script(SUBMISSION.format(python=horovod_python()), "job.sbatch")
    env = user_environment(tmp_path)
    done = subprocess.run(["sbatch", "--wait", file], cwd=tmp_path, env=env, timeout=PATIENCE)
    shown = (tmp_path / "slurm.out").read_text()
    assert done.returncode == 0, shown
    for node in "01":
        assert (tmp_path / node).read_text() == "".join(f"{n} 2 my_job 20\n" for n in "abc")
    assert "mpirun options -genvall -genv MV2_USE_APM 0" in shown
    assert "SIGUSR2 5 min before" in shown
    assert "2 (1 per node on 2 nodes)" in shown
    assert re.search(r"Total on 2 ranks: \S+ ± \S+ images/s", roost("logs", "last"))


def test_options_win_over_variables(train, script):
    file = script("import sys; print(sys.argv[1:])")
    env = ON | {
        "TENSORFLOW_HOROVOD_JOB": "script",
        "TENSORFLOW_HOROVOD_SCRIPT_PATH": f"{file} --epochs 3",
        "MAGPIE_PYTHON": "/no/python",
    }
    step = train("--python", horovod_python(), "--per-node", 2, "magpie", env=env)
    assert step.rank_log(1) == "['--epochs', '3']"


def test_the_cnn_benchmark_gets_its_file_and_parameters():
    env = ON | {
        "TENSORFLOW_HOROVOD_JOB": "cnn-benchmark",
        "MAGPIE_TF_CNN_BENCHMARK_PY_FILE": "/b/cnn.py",
        "MAGPIE_TF_CNN_BENCHMARK_PARAMETERS": "--model=resnet50",
    }
    settings = settings_from(env)
    assert settings.program.arguments[:2] == ("/b/cnn.py", "--model=resnet50")
    assert settings.program.arguments[2:] == ("--variable_update=horovod",)
    assert settings.warn_before == 30 * 60


def test_testall_is_the_synthetic_benchmark():
    env = ON | {"MAGPIE_JOB_TYPE": "testall", "TENSORFLOW_HOROVOD_JOB": "script"}
    assert settings_from(env).program.kind == "synthetic-benchmark"


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({}, "TENSORFLOW_HOROVOD_SETUP is not exported"),
        ({"TENSORFLOW_HOROVOD_SETUP": "no"}, 'is "no"'),
        (ON | {"TENSORFLOW_HOROVOD_JOB": "x"}, "script, synthetic-benchmark, cnn-benchmark"),
        (ON | {"TENSORFLOW_HOROVOD_JOB": "script"}, "TENSORFLOW_HOROVOD_SCRIPT_PATH must be"),
        (ON | {"MAGPIE_JOB_TYPE": "spark"}, "Roost runs tensorflow-horovod"),
        (ON | {"MAGPIE_SHUTDOWN_TIME": "5m"}, "a number of minutes"),
        (ON | {"MAGPIE_JOB_TYPE": "testall", "MPIRUN_OPTIONS": "'"}, "split MPIRUN_OPTIONS"),
    ],
)
def test_a_bad_variable_is_named(env, complaint):
    with pytest.raises(RoostError, match=complaint):
        settings_from(env)
