"""`roost rerun --failed` goes on from the earlier run's checkpoints."""

import os
import resource

import pytest

# It adds a letter to its checkpoint, in place, and fails unless it is to pass.
COUNT = """
import os, sys
folder = os.environ["ROOST_CHECKPOINT_DIR"]
if not os.path.lexists(f"{folder}/latest"):
    os.mkdir(f"{folder}/deep")
    os.mkfifo(f"{folder}/pipe")
    os.symlink(f"{folder}/deep/count", f"{folder}/latest")
with open(f"{folder}/latest", "a") as file:
    file.write(sys.argv[2])
with open(sys.argv[1], "a") as trace:
    print(open(f"{folder}/latest").read(), os.environ.get("ROOST_TRAIN_NAME"), file=trace)
sys.exit(sys.argv[2] != "p")
"""


def counts(project):
    return [line.split()[0] for line in project.trace]


def names(project):
    return {line.split()[1] for line in project.trace}


def start_first(project, kind, backend):
    project.write("count.py", COUNT)
    if kind == "alone":
        project.roost(
            "train", "--backend", backend, "script", "count.py", project.trace_file, "a", code=1
        )
    else:
        project.steps("""
            - uses: actions/checkout@v4
            - run: roost train script $PWD/count.py $TRACE a $ROOST_CHECKPOINT_DIR
        """)
        project.run("--backend", backend, code=1)
    return project.show()["id"]


@pytest.mark.parametrize("kind", ["alone", "workflow"])
def test_a_chain_of_reruns_goes_on_though_the_other_runs_are_pruned(project, backend, kind):
    first = start_first(project, kind, backend)
    assert "Copying the checkpoints" in project.roost("rerun", "--failed", code=1).stderr
    project.roost("prune", project.show()["id"])
    project.roost("rerun", first, "--failed", code=1)
    project.roost("prune", first)
    project.roost("rerun", "--failed", code=1)
    project.roost("rerun", code=1)
    assert counts(project) == ["a", "aa", "aa", "aaa", "a"]
    assert len(names(project)) == 1


def test_each_failed_job_of_a_frozen_sweep_gets_its_own(project):
    project.write("count.py", COUNT)
    project.commit()
    options = ["--freeze", "--sweep", "letter=a,b,p"]
    project.roost("train", *options, "script", "count.py", project.trace_file, "{letter}", code=1)
    project.write("count.py", "raise SystemExit('edited')")
    project.roost("rerun", "--failed", code=1)
    assert sorted(counts(project)) == ["a", "aa", "b", "bb", "p"]
    assert len(names(project)) == 3
    assert len(list(project.roost_home.glob(f"work/{project.show()['id']}/*/checkpoint"))) == 2


def test_a_job_that_a_rerun_skipped_keeps_its_checkpoint_for_the_next(project):
    project.workflow("""
        on: push
        jobs:
          a:
            runs-on: linux
            steps: [run: test $GITHUB_RUN_ATTEMPT = 3]
          b:
            needs: a
            if: success() || github.run_attempt == 1
            runs-on: linux
            steps: [run: "cd $ROOST_CHECKPOINT_DIR; echo -n b >> f; echo $(cat f) >> $TRACE; false"]
    """)
    project.run(code=1)
    for _ in range(2):
        project.roost("rerun", "--failed", code=1)
    assert project.trace == ["b", "bb"]


def test_a_copy_that_fails_leaves_no_run(project):
    first = start_first(project, "alone", "local")
    (count,) = project.roost_home.glob("work/*/*/checkpoint/deep/count")
    os.truncate(count, 2 << 20)
    done = project.roost("rerun", "--failed", code=2, limit=(resource.RLIMIT_FSIZE, 1 << 20))
    assert "cannot copy the checkpoints" in done.stderr
    assert (
        os.listdir(project.roost_home / "work")
        == os.listdir(project.roost_home / "runs")
        == [first]
    )
