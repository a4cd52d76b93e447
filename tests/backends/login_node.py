"""What a login node does to a user's processes, and how a test then waits without Roost's help."""

import json
from contextlib import suppress

import psutil

from tests.backends.steps import ask
from tests.project import wait_until


def kill_login_processes(project):
    """Kill all that the project's `roost` commands have left outside Slurm."""

    def kill_some():
        found = False
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                if env.get("ROOST_HOME") == str(project.roost_home) and "SLURM_JOB_ID" not in env:
                    process.kill()
                    found = True
        return found

    wait_until(lambda: not kill_some())


def leave_alone(project, *arguments):
    """Start a run, and kill all of it that is outside Slurm. Returns what it printed."""
    output = project.roost("run", "--detach", *arguments).output
    kill_login_processes(project)
    return output


def listed_status(project):
    return json.loads(project.roost("runs", "--json").stdout)[0]["status"]


def run_folder(project):
    return max((project.roost_home / "runs").glob("2*"))


def jobs_in_slurm(project, states="all"):
    """The id, state and name of each job of the newest run."""
    rows = ask(project, "squeue", "-h", f"--states={states}", "-o", "%i %T %j").splitlines()
    return [row.split() for row in rows if run_folder(project).name in row]


def journal(project, run=None):
    return ((run or run_folder(project)) / "journal.jsonl").read_text()


def wait_for_end(project, run=None, seconds=120):
    """Reads the journal, since a `roost` command would itself take a turn."""

    def explain():
        outputs = (file.read_text() for file in (run or run_folder(project)).glob("*.out"))
        return "\n".join([journal(project, run), *outputs, ask(project, "squeue")])

    wait_until(lambda: '"RunConcluded"' in journal(project, run), seconds, explain)
