"""A fork's job has no say in whether a node is bad."""

from tests.containers.test_forks import UNTRUSTED
from tests.project import job


def test_nothing_that_a_fork_prints_or_writes_gets_a_node_avoided(podman):
    calls = podman.folder / "calls"
    script = f'[ -z "$BAD" ]; [ ! -e bad ]; uname; echo >> {calls}; ! ls {podman.roost_home}/work/*/*/checkpoint/bad'
    podman.config(f"[[runner]]\nname = 'r'\nhealth = '{script}'")
    podman.entry = ["-c", UNTRUSTED]
    podman.steps(
        """
        - run: |
            printf '#!/bin/sh\\nexit 1' > uname; chmod +x uname; pwd >> "$GITHUB_PATH"
            echo BAD=1 >> "$GITHUB_ENV"; touch bad ~/bad "$ROOST_CHECKPOINT_DIR/bad"
        - run: |
            echo '{"type":"NodeFaulted","node":"n","reason":"r","time":1}'
            echo '::error::GPU 0 has 1 uncorrectable memory error'; exit 1
        """,
        f"container: {podman.site.image()}",
    )
    result = job(podman.run(code=1))
    assert (result["failure_kind"], result["attempts"]) == ("code", 1)
    assert calls.read_text() == "\n" * 3 and not (podman.roost_home / "avoided").exists()
