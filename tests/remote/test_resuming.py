"""A far job that failed gets the edits and secrets of this machine."""

from tests.project import wait_until

STEPS = """
    - uses: actions/checkout@v4
    - run: echo built >> "$TRACE"
    - run: echo "$(cat file) $TOKEN" | rev >> "$TRACE"; grep -q right file
      env: {TOKEN: "${{ secrets.TOKEN }}"}
    """


def test_resume_goes_on_with_the_edits(laptop):
    laptop.steps(STEPS)
    laptop.write("file", "wrong")
    laptop.write("keys.env", "TOKEN=token")
    laptop.run("--secret-file", "keys.env", code=1)
    laptop.write("file", "right")
    laptop.roost("resume")
    assert laptop.trace == ["built", "wrong token"[::-1], "right token"[::-1]]


def test_a_shell_with_the_edits_holds_up_no_other_command(laptop):
    laptop.steps(STEPS)
    laptop.write("file", "wrong")
    laptop.run(code=1)
    laptop.write("file", "edited\n")
    shell = laptop.start("shell", "--sync", "-c", 'cat file >> "$TRACE"; exec sleep 100')
    wait_until(lambda: "edited" in laptop.trace, explain=shell.log.read_text)
    assert laptop.start("plan").wait(30) == 0
    assert shell.poll() is None
