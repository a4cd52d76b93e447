"""The options that say where and how `roost train` is submitted."""

import json
import re
import shlex
import shutil

import pytest

from tests.project import write
from tests.training.steps import LOOP, wait_until


def last_run(roost):
    return json.loads(roost("show", "last", "--json"))


def test_detached_it_prints_its_id_and_trains_on(roost, tmp_path):
    waiting = "if Path('go').exists(): sys.exit(print('trained'))"
    shown = roost("train", "-d", "script", LOOP, "", waiting)
    wait_until((tmp_path / "ready-0").exists)
    assert f"Run {last_run(roost)['id']}: train loop.py" in shown
    (tmp_path / "go").touch()
    assert "trained" in roost("logs", "last", "--follow")
    assert last_run(roost)["status"] == "success"


def test_detach_is_refused_inside_a_job(train):
    assert "inside a job" in train("--detach", "script", LOOP, code=2).log


def test_in_a_job_older_options_get_a_note_and_newer_ones_are_refused(train):
    step = train("--backend", "slurm", "--mem", "1G", "script", LOOP, "sys.exit()")
    assert "ignoring --backend, --mem: inside a job" in step.log
    assert "--account cannot be used inside" in train("--account", "a", "script", LOOP, code=2).log


SLURM = "--backend slurm"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--account lab", "--account needs Slurm; add --backend slurm"),
        ("--sbatch=--exclusive", "--sbatch needs Slurm"),
        ("--gpu-type a100", "add --gpus N"),
        ("--gpus 999", "it asks for 999 GPUs"),
        ("--gpus 1 --gpu-type a100:2", "write the model alone"),
        ("--name ''", "one line"),
        ("--image 'no good'", "not the name of an image"),
        ("--image absent.sif", "there is no file absent.sif"),
        ("--python absent/python", "cannot run absent/python"),
        ("--python absent", "cannot run absent"),
        ("--launcher srun", "needs a Slurm allocation"),
        ("--per-node 2 --scale 1,4", "4 ranks do not fit"),
        ("--per-node 1 --mpirun-options='-np 2'", "ask for 2 ranks"),
        ("--checkpoint-dir train.py", "is not a folder"),
        ("--parallel 2", "add --sweep"),
        ("--sweep lr", "write --sweep NAME=A,B"),
        ("--sweep bs=1,2", "--sweep bs is used nowhere"),
        ("--sweep lr=1 --sweep LR=2", "names LR twice"),
        ("--sweep lr=1,,2", "has an empty value"),
        ("--sweep lr=1,1", 'has the value "1" twice'),
        ("--sweep include=1", "choose another name"),
        (" ".join(f"--sweep {name}=1,2,3" for name in "abcdef"), "729 combinations"),
        ("--sweep lr=1,11 --sweep b=1,11 --checkpoint-dir {lr}{b}", "checkpoints in 111"),
        (f"{SLURM} --sweep lr=1,2 --partition {{lr}}", "cannot fill --partition"),
        (f"{SLURM} --sbatch=exclusive", '"exclusive" is none'),
        (f"{SLURM} --sbatch='-J mine'", "give --name"),
        (f"{SLURM} --sbatch=--out=x", "roost logs shows it"),
        (f"{SLURM} --sbatch=--array=1-3", "give --sweep"),
        (f"{SLURM} --time 5 --sbatch='-t 9'", "--sbatch sets what --time does"),
        (f"{SLURM} --gpus 1 --sbatch=--gres=gpu:2", "--sbatch sets what --gpus does"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(project, options, complaint):
    project.write("train.py", "")
    done = project.roost("train", *shlex.split(options), "script", "train.py", "{lr}", code=2)
    assert complaint in done.stderr
    assert not project.roost_home.exists()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("script absent.py", "there is no file absent.py"),
        ("--sbatch=--nonsense script train.py", "unrecognized option '--nonsense'; correct"),
        ("--partition absent script train.py", "change --partition"),
        ("--constraint absent script train.py", "change --constraint"),
        ("--gpus 1 --gpu-type absent script train.py", "--gpu-type"),
        ("--nodes 9 script train.py", "--nodes"),
    ],
)
def test_what_slurm_would_never_take_is_refused_at_once(project, slurm, options, complaint):
    project.write("train.py", "")
    assert complaint in project.roost("train", *f"{SLURM} {options}".split(), code=2).stderr
    assert not project.roost_home.exists()


def test_a_dry_run_prints_what_is_then_submitted(project, slurm):
    real, calls = shutil.which("sbatch"), project.folder / "calls"
    note = f'case "$*" in *command+main*) printf "%s\\n" sbatch "$@" >{calls}; esac'
    spy = f'#!/bin/sh\n{note}\nexec {real} "$@"\n'
    write(project.folder / "bin/sbatch", spy).chmod(0o755)
    project.env["PATH"] = f"{project.folder}/bin:{project.env['PATH']}"
    project.config('[[runner]]\nname = "big"\nbackend = "slurm"\nsbatch = ["-A", "other"]')
    project.write("train.py", "import os; os.system('squeue -h -o %l/%k/%a -j $SLURM_JOB_ID')")
    options = [*SLURM.split(), "--account", "lab", "--qos", "low", "--gpus", 1]
    options += ["--name", "my ${{ try }}", "--sbatch=--nice=5 -w node2", "script", "train.py"]
    *_, sbatch, command = project.roost("train", "--dry-run", *options).stdout.splitlines()
    assert command == "roost train --gpus 1 script train.py"
    assert not project.roost_home.exists()

    assert "365-00:00:00/my ${{ try }}/lab" in project.roost("train", *options).stdout
    run = project.show()["id"]
    assert calls.read_text().splitlines() == shlex.split(sbatch.replace("RUN", run))
    assert "my ${{ try }}" in project.roost("runs").stdout


def test_a_dry_run_shows_each_combination_and_needs_no_slurm(project):
    project.write("train.py", "")
    options = f"{SLURM} --gpus 2 --gpu-type a100 --constraint ib&x --freeze".split()
    options += ["--sweep", "lr=1,2", "--dry-run", "script", "train.py", "--lr={lr}"]
    (project.folder / "git").symlink_to(shutil.which("git"))
    done = project.roost("train", *options, PATH=str(project.folder))
    assert done.stdout.count("--gres=gpu:a100:2 '--constraint=ib&x'") == 2
    assert re.findall("train.py --lr=(.)", done.stdout) == ["1", "2"]
    assert "sbatch is not installed" in done.stderr
    assert not project.roost_home.exists()


@pytest.mark.parametrize(
    ("options", "word", "told"),
    [([], "new", "has changed since submission: helper.py."), (["--freeze"], "old", "frozen")],
)
def test_a_rerun_after_an_edit_warns_unless_it_is_frozen(project, options, word, told):
    project.write("train.py", "import helper")
    project.write("helper.py", "print('it is old')")
    assert told not in project.roost("train", *options, "script", "train.py").output
    project.write("helper.py", "print('it is new now')")
    shown = project.roost("rerun", "--verbose").output
    assert f"it is {word}" in shown
    assert told in shown
