"""The user's Hugging Face cache in a container."""

from tests.containers.test_forks import as_fork
from tests.project import write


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
