"""Secrets reach the far jobs, and are left nowhere."""

import os
import subprocess
from pathlib import Path

from tests.project import GATE, wait_until

VALUES = ("from-the-option", "from-a-variable", "from-the-file")
GIVEN = ("-s", f"A={VALUES[0]}", "-s", "B", "--secret-file", "keys.env")
STEPS = """
    - uses: actions/checkout@v4
    - run: echo "$A $B $C" | rev >> "$TRACE"; echo "$A $B $C"; %s
      env: {A: "${{ secrets.A }}", B: "${{ secrets.B }}", C: "${{ secrets.C }}"}
    """


def holding_a_secret(*folders):
    patterns = [word for value in VALUES for word in ("-e", value)]
    return subprocess.run(["grep", "-rlF", *patterns, *folders], capture_output=True).stdout


def test_secrets_are_in_no_argument_object_or_stored_file(laptop, far):
    laptop.steps(STEPS % GATE)
    laptop.write("keys.env", f"C={VALUES[2]}\n")
    laptop.git("add", "keys.env")
    process = laptop.start("run", *GIVEN, B=VALUES[1])
    wait_until(lambda: laptop.trace, explain=process.log.read_text)
    assert laptop.trace == [" ".join(VALUES)[::-1]]
    own = [process.pid, *(each.pid for each in far.processes())]
    own += Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert not holding_a_secret(*(f"/proc/{pid}/cmdline" for pid in own))
    laptop.release()
    assert process.wait(60) == 0
    assert "*** *** ***" in process.log.read_text()

    laptop.roost("plan")  # Without the option, it is still a secret file.
    assert not (far.mirror / "keys.env").exists()
    blob = laptop.git("hash-object", "keys.env")
    env = os.environ | {"GIT_DIR": str(next(far.roost_home.glob("mirrors/*/git/*")))}
    listing = ["git", "cat-file", "--batch-all-objects", "--batch-check"]
    objects = subprocess.check_output(listing, env=env, text=True)
    assert " blob " in objects and blob not in objects
    assert not holding_a_secret(far.folder, laptop.roost_home)


def test_a_rerun_gets_them_again_from_this_machine(laptop):
    laptop.steps(STEPS % "exit 1")
    file = laptop.write("keys.env", "C=c1\n")
    laptop.run(*GIVEN, B="b1", code=1)
    file.write_text("C=c2\n")
    terminal = laptop.start_at_terminal("rerun", "-s", "B=b2")
    terminal.expect("Secret A: ")
    terminal.type("typed-a\r")
    assert terminal.wait() == 1
    assert "typed-a" not in terminal.shown
    laptop.roost("rerun", A="a3", B="b3", code=1)
    assert [line[::-1] for line in laptop.trace[1:]] == ["typed-a b2 c2", "a3 b3 c2"]
    assert "the secret B is not set" in laptop.roost("rerun", A="a", code=2).stderr
    file.unlink()
    assert "keys.env is gone" in laptop.roost("rerun", A="a", B="b", code=2).stderr


def test_a_shell_gets_them_again_from_this_machine(laptop):
    laptop.steps(STEPS % "exit 1")
    laptop.write("keys.env", "C=c1\n")
    laptop.run(*GIVEN, B="b1", code=1)
    shell = laptop.roost("shell", "-c", 'echo "$B $C" | rev', B="b2")
    assert shell.stdout == "1c 2b\n"


def test_the_far_side_gets_no_secret_that_it_was_never_given(laptop, far):
    laptop.steps("- run: ':'")
    run = laptop.run("-s", "A=a")
    record = far.roost_home / "runs" / run["id"] / "run.json"
    record.write_text(record.read_text().replace('["A"]', '["OTHER"]'))
    assert "pass it with --secret OTHER" in laptop.roost("rerun", OTHER="o", code=2).stderr
