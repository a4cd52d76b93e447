"""`--sweep`: one run, with a job for each combination."""

import json
import os
import signal
import subprocess

import pytest

from roost.training.request import sweep
from roost.training.request.kinds import program_for
from roost.training.request.settings import Settings
from tests.project import wait_until

NOTING = """
    import json, os, sys
    if int(os.environ["RANK"]) < int(os.environ["WORLD_SIZE"]) - 1:
        sys.exit()
    folder = os.environ["ROOST_CHECKPOINT_DIR"]
    os.mkdir("busy")  # No other job is at work.
    json.dump(sys.argv[1:], open(folder + "/arguments", "w"))
    print("metric: loss=0.25")
    os.rmdir("busy")
    sys.exit(sys.argv[1] == "--lr=1e-3" and os.path.exists("broken"))
"""
ODD = """it's "$(touch hit)" ${{ github.sha }} `touch hit` {lr} }}"""


def test_each_combination_gets_its_values_as_text_and_a_folder_of_its_own(project):
    project.write("train.py", NOTING)
    project.write("broken", "")
    options = ["--sweep", "lr=1e-3,010", "--sweep", f"model.tag={ODD}", "--parallel", 1]
    options += ["--checkpoint-dir", "kept", "--post", "echo {model.tag} >post-{lr}"]
    arguments = ["--lr={lr}", "{model.tag}", "{epoch}"]
    shown = project.roost("train", *options, "script", "train.py", *arguments, code=1).stdout
    assert "0.25" in shown.partition("✓ lr=010")[2]
    jobs = project.show()["jobs"]
    assert [(job["matrix"], job["status"]) for job in jobs] == [
        ({"lr": "1e-3", "model.tag": ODD}, "failure"),
        ({"lr": "010", "model.tag": ODD}, "success"),
    ]
    noted = sorted(json.loads(file.read_text()) for file in project.root.glob("kept/*/arguments"))
    assert noted == [[f"--lr={lr}", ODD, "{epoch}"] for lr in ("010", "1e-3")]
    assert (project.root / "post-010").read_text() == f"{ODD}\n"
    assert not (project.root / "hit").exists()

    for name in ("broken", "post-010"):
        (project.root / name).unlink()
    project.roost("rerun", "--failed")
    assert not (project.root / "post-010").exists()


@pytest.mark.parametrize(
    "hook",
    [
        "printf %s {x}",
        "printf %s '{x}'",
        'printf %s "{x}"',
        """: "it's" '\\' \\" ; printf %s {x}""",
        'printf %s "$(printf %s {x})"',
        """printf %s "$(printf %s '{x}')" """,
    ],
)
@pytest.mark.parametrize("value", ["0.1", "a  b *", ODD])
def test_a_hook_gets_a_value_whole_however_it_quotes_it(hook, value, tmp_path):
    settings = Settings(program_for("script", ["x.py"]), pre=(hook,))
    (filled,) = sweep.fill_options(settings, {"x": value}).pre
    env = os.environ | {sweep.variable("x"): value}
    assert subprocess.check_output(filled, shell=True, env=env, cwd=tmp_path, text=True) == value


@pytest.mark.parametrize(
    ("written", "folder"),
    [("", ""), ("c", "c/lr-0.1_bs-8"), ("c/{lr}", "c/0.1/bs-8"), ("{bs}/{lr}", "8/0.1")],
)
def test_a_checkpoint_folder_gets_the_names_that_it_lacks(written, folder):
    settings = Settings(program_for("script", ["x.py"]), checkpoint_dir=written)
    assert sweep.fill_options(settings, {"lr": "0.1", "bs": "8"}).checkpoint_dir == folder


def test_spaces_around_values_go_and_an_escaped_comma_stays():
    assert sweep.parse_sweep([r"size = [1\,2], 3"]) == {"size": ("[1,2]", "3")}


def test_after_sigterm_no_more_jobs_start(project):
    project.write("train.py", "import sys, time; open('began-' + sys.argv[1], 'w'); time.sleep(99)")
    options = ["--sweep", "n=1,2", "--parallel", 1, "--warn-before", 2]
    process = project.start("train", *options, "script", "train.py", "{n}")
    wait_until((project.root / "began-1").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 1
    assert [job["status"] for job in project.show()["jobs"]] == ["failure", "cancelled"]
    assert not (project.root / "began-2").exists()


def test_detached_and_frozen_on_slurm_each_job_resumes_the_old_code(project, slurm):
    resuming = """
        import os, pathlib, signal, sys, helper
        saved = pathlib.Path(os.environ["ROOST_CHECKPOINT_DIR"], "saved")
        if saved.exists():
            os.makedirs("out", exist_ok=True)
            sys.exit(print(saved.read_text(), helper.WORD, file=open("out/" + sys.argv[1], "w")))
        saved.write_text(sys.argv[1] + " " + helper.WORD)
        signal.signal(signal.SIGUSR2, lambda *_: sys.exit())
        os.system("scancel --signal=USR2 $SLURM_JOB_ID &")
        signal.pause()
    """
    project.write("train.py", resuming)
    project.write("helper.py", "WORD = 'old'")
    options = ["--backend", "slurm", "--sweep", "n=a,b", "--requeue", 1, "--freeze", "--detach"]
    project.roost("train", *options, "script", "train.py", "{n}")
    project.write("helper.py", "WORD = 'new'")
    (project.root / "train.py").unlink()
    shown = project.roost("attach", "last", "--verbose").output
    assert "does not see the edits to train.py, helper.py" in shown
    for name in "ab":
        assert (project.root / "out" / name).read_text() == f"{name} old old\n"


def test_in_an_allocation_the_jobs_take_turns_on_all_its_nodes(project, slurm):
    project.write("train.py", NOTING)
    project.launcher = ["salloc", "--nodes=2"]
    options = ["--sweep", "n=1,2", "--partition", "other", "--checkpoint-dir", "kept"]
    assert (
        "ignoring --partition"
        in project.roost("train", *options, "script", "train.py", "{n}").stderr
    )
    assert [(project.root / f"kept/n-{n}/arguments").read_text() for n in "12"] == [
        '["1"]',
        '["2"]',
    ]
    refused = project.roost("train", "--freeze", "script", "train.py", code=2).stderr
    assert "--freeze cannot be used inside an allocation" in refused
