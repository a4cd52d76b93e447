"""`roost train --image`: training in a container, in the user's own folder."""

from tests.containers.sandbox import only_on
from tests.project import write

RANK = """
    import os, sys, helper
    assert os.path.exists("/__roost"), "it is not in a container"
    os.makedirs("out", exist_ok=True)
    facts = [helper.WORD, os.environ["WORD"], open("data.txt").read(), sys.argv[1]]
    print(*facts, file=open("out/" + os.environ["RANK"], "w"))
    open(os.environ["ROOST_CHECKPOINT_DIR"] + "/saved", "a").close()
"""


def prepare(project):
    project.write("rank.py", RANK)
    project.write("helper.py", "WORD = 'old'")
    project.write(".gitignore", "data.txt\nout/")
    (project.root / "data.txt").symlink_to(write(project.folder / "sets/data.txt", "data"))
    return ["--image", project.site.image("python"), "--checkpoint-dir", project.shared / "kept"]


@only_on("podman", "apptainer")
def test_it_trains_in_the_users_folder_with_their_variables_and_frozen_code(boxed):
    options = [*prepare(boxed), "--freeze", "--per-node", 2, "--sweep", "n=a b"]
    boxed.roost("train", *options, "script", "rank.py", "{n}", WORD="first")
    assert (boxed.root / "out/1").read_text() == "old first data a b\n"
    assert list(boxed.shared.glob("kept/*/saved"))
    boxed.write("helper.py", "WORD = 'new'")
    boxed.roost("rerun", WORD="again")
    assert (boxed.root / "out/1").read_text() == "old again data a b\n"


def test_it_spans_the_nodes_of_a_slurm_job(podman, slurm):
    options = [*prepare(podman), "--backend", "slurm", "--nodes", 2, "--freeze"]
    podman.roost("train", *options, "script", "rank.py", "x", WORD="mine", SLURM_CONF=str(slurm))
    assert [(podman.root / "out" / rank).read_text() for rank in "01"] == ["old mine data x\n"] * 2
