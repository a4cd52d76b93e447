"""A login node with Slurm behind it."""

import pytest

from tests.project import GATE, job, wait_until

TRAINING = """
    import os, pathlib, sys, time
    trace, settings = sys.argv[1:]
    pathlib.Path("model.txt").write_text("trained")
    while not os.path.exists(trace + ".go"):
        time.sleep(0.05)
    import model
    print("result:", model.NAME, open(settings).read(), "SLURM_JOB_ID" in os.environ)
    """


@pytest.fixture(autouse=True)
def login_node(slurm, far):
    far.login_script.write_text(f"echo Welcome; export SLURM_CONF={slurm}")


def test_a_slurm_job_outlasts_a_dropped_connection(laptop, far):
    laptop.steps(f"""
        - uses: actions/checkout@v4
        - run: echo "$SLURMD_NODENAME" >> "$TRACE"; {GATE}; cat file; echo "$TOKEN" | rev
          env: {{TOKEN: "${{{{ secrets.TOKEN }}}}"}}
        """)
    laptop.write("file", "uncommitted ")
    process = laptop.start("run", "--backend", "slurm", "-s", "TOKEN", TOKEN="nekot")
    wait_until(lambda: laptop.trace, explain=process.log.read_text)
    far.network.cut()
    laptop.release()
    assert process.wait(60) == 0
    assert "uncommitted token" in process.log.read_text()
    assert len(laptop.trace) == 1 and laptop.trace[0]
    assert job(laptop.show())["status"] == "success"


def test_a_training_is_frozen_and_keeps_what_it_writes(laptop, far):
    script, settings = laptop.write("train.py", TRAINING), laptop.write("settings.txt", "first")
    laptop.write("model.py", "NAME = 'first'")
    options = ("--backend", "slurm", "--detach")
    started = laptop.roost("train", *options, "script", script, laptop.trace_file, settings)
    wait_until((far.mirror / "model.txt").exists, explain=lambda: laptop.roost("logs").output)
    laptop.write("model.py", "NAME = 'second'")
    laptop.write("settings.txt", "second")
    laptop.steps("- uses: actions/checkout@v4\n- run: test ! -e model.txt")
    laptop.run()
    assert (far.mirror / "model.txt").read_text() == "trained"
    laptop.release()
    run_id = started.stdout.split()[1].removesuffix(":")
    assert "result: first first True" in laptop.roost("attach", run_id).stdout
