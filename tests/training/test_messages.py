"""What a researcher reads of a training: the command, its attempts, and no false alarm."""

import io
import re
import signal

from roost.cli.display.tree import TreeDisplay
from roost.store.home import Home
from roost.store.view import RunView
from tests.project import GATE, job, wait_until
from tests.server.served import Served

# Warned, as by `scancel --signal`, in each attempt before the one that its argument names.
PROGRAM = """
    import os, signal, sys, time, psutil
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit())
    attempt = os.environ["ROOST_JOB_ATTEMPT"]
    open(os.path.join(os.environ["ROOST_CHECKPOINT_DIR"], attempt), "w")
    if attempt != sys.argv[1]:
        supervisor = next(p for p in psutil.Process().parents() if "train" in p.cmdline())
        supervisor.send_signal(signal.SIGUSR1)
        time.sleep(600)
"""
OF_A_WORKFLOW = re.compile(r'command\.yml|workflow_dispatch|step "|-m roost|exit code|roost shell')


def test_no_view_of_a_failed_training_speaks_of_a_workflow(project):
    shown = [project.roost("train", "script", project.write("fit.py", "1 / 0"), code=1).output]
    for command in ("show", "logs", "attach", "rerun"):
        shown.append(project.roost(command, "last", code=None).output)
    assert all("ZeroDivisionError" in text for text in shown)
    run = project.show()
    with Served(project) as served:
        page = f"/runs/{run['id']}"
        shown += map(served.get, ("/", page, f"{page}/jobs/{run['jobs'][0]['key']}"))
    shown.append(project.roost("runs").output)
    assert [found for text in shown for found in OF_A_WORKFLOW.findall(text)] == []


def test_a_planned_requeue_is_no_error_and_each_attempt_is_marked(project):
    program = project.write("fit.py", PROGRAM)
    shown = project.roost("train", "--requeue", 2, "script", program, 3).output
    for text in (shown, project.roost("logs", "last").output):
        marks = re.findall(r"requeued \(\d of 2\)|Attempt \d", text)
        assert marks == ["requeued (1 of 2)", "Attempt 2", "requeued (2 of 2)", "Attempt 3"]
        assert not re.search("Error|exit code|fail", text.replace(str(project.folder), ""))


def test_in_a_workflow_only_the_stop_after_the_last_requeue_is_a_failure(project):
    project.steps(f"""
        - run: roost train --requeue 1 script '{project.write("fit.py", PROGRAM)}' 9
        - run: echo next >> "$TRACE"
        - {{if: failure(), run: 'echo "alarm $ROOST_JOB_ATTEMPT" >> "$TRACE"'}}
        - {{if: always(), run: 'echo "always $ROOST_JOB_ATTEMPT" >> "$TRACE"'}}
    """)
    result = job(project.run(code=1))
    assert project.trace == ["always 1", "alarm 2", "always 2"]
    assert result["reason"] == "Training was stopped by SIGUSR1, and has used up --requeue 1"
    assert project.roost("logs", "last").output.count("Error") == 1


def test_the_live_tree_shows_the_whole_of_a_running_jobs_note(project, monkeypatch):
    reason = "a reason that is longer than the terminal is wide"
    project.steps(f"""
        - run: |
            [ $ROOST_JOB_ATTEMPT = 2 ] || {{ echo "::roost-requeue limit=1::{reason}"; exit 1; }}
            echo >> "$TRACE"; {GATE}
    """)
    running = project.start("run")
    wait_until(lambda: project.trace)
    monkeypatch.setenv("COLUMNS", "40")
    run = RunView.read(Home(project.roost_home).run(project.show()["id"]))
    screen, on_resume = io.StringIO(), signal.getsignal(signal.SIGCONT)
    TreeDisplay(screen, run).update(run.jobs)
    signal.signal(signal.SIGCONT, on_resume)
    project.release()
    assert reason in " ".join(screen.getvalue().split()) and running.wait(90) == 0
