"""Containers and caches: the user's own of Hugging Face, and those in scratch space."""

from tests.containers.sandbox import only_on
from tests.containers.test_forks import as_fork
from tests.project import write


@only_on("docker", "apptainer")
def test_a_trusted_job_has_the_users_models_without_the_token_and_a_fork_neither(boxed):
    own = write(boxed.folder / "hf/token", "hf_secret").parent
    write(own / "hub/model", "weights")
    boxed.steps(
        f"""
        - run: |
            echo "found [$(cat "$HF_HUB_CACHE/model" {own}/token)] [$HF_HOME]"
            mkdir -p "$HF_HUB_CACHE"; echo new >> "$HF_HUB_CACHE/added"
        """,
        f"container: {boxed.site.image('python')}",
    )
    assert "found [weights] []" in boxed.roost("run", HF_HOME=str(own)).output
    assert "found [] []" in as_fork(boxed).roost("run", HF_HOME=str(own)).output
    assert (own / "hub/added").read_text() == "new\n"


def test_images_go_to_scratch_and_those_in_the_home_are_still_used(apptainer):
    scratch = apptainer.folder / "scratch"
    apptainer.steps("- run: ':'", f"container: {apptainer.site.image()}")
    assert "Pulling" in apptainer.roost("run").output
    apptainer.config(f'[storage]\nscratch = "{scratch}"')
    assert "Pulling" not in apptainer.roost("run").output
    apptainer.roost("prune", "--all")
    assert "Pulling" in apptainer.roost("run").output
    assert list(scratch.glob("cache-*/images/*/pulled"))
    assert not list(apptainer.roost_home.glob("cache/images/*/pulled"))
