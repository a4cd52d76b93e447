"""A throwaway git repository, HOME and ROOST_HOME, and the real `roost` command to run in them."""

import json
import os
import resource
import subprocess
import sys
import textwrap
import time
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

ROOST = [sys.executable, "-m", "roost"]
GATE = 'until [ -e "$TRACE.go" ]; do sleep 0.1; done'  # waits for `Project.release`
_GIT_IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


def git(folder, *arguments):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-C", folder, *_GIT_IDENTITY, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(
        command, env=env, check=True, capture_output=True, text=True
    ).stdout.strip()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def wheel(folder, name, version, files):
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def wait_until(condition, seconds=90, explain=lambda: ""):
    """Returns the condition's first true value."""
    give_up = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < give_up, f"the condition never came true\n{explain()}"
        # A condition that starts a program must leave the cores to what it waits for.
        time.sleep(min(0.05 + 2 * (time.monotonic() - asked), 1))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Project:
    """Steps report to the test by appending lines to the file $TRACE."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "my repo"
        self.home = folder / "home"
        self.roost_home = folder / "roost"
        self.mirror = folder / "mirror"
        self.trace_file = folder / "trace"
        for path in (self.root, self.home, self.mirror):
            path.mkdir()
        self.trace_file.touch()
        git(self.root, "init", "-qb", "main")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "GITHUB_"))}
        self.env = inherited | {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "ROOST_HOME": str(self.roost_home),
            "ROOST_CONFIG": str(write(folder / "roost.toml", "")),
            "ROOST_ACTIONS_URL": self.mirror.as_uri(),
        }
        self.started = []
        self.launcher = []  # goes before each `roost` command

    def write(self, path, text):
        return write(self.root / path, text)

    def workflow(self, text, name="ci.yml"):
        return self.write(f".github/workflows/{name}", text)

    def steps(self, text, job=""):
        """A workflow of one job, `a`, with these steps and any more keys of the job."""
        keys = textwrap.indent(textwrap.dedent(job).strip("\n"), "    ")
        steps = textwrap.indent(textwrap.dedent(text).strip("\n"), "      ")
        runs_on = "" if "runs-on" in job else "    runs-on: ubuntu-latest\n"
        return self.workflow(f"on: push\njobs:\n  a:\n{runs_on}    steps:\n{steps}\n{keys}\n")

    def config(self, text):
        write(self.folder / "roost.toml", text)

    def git(self, *arguments):
        return git(self.root, *arguments)

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-qm", message, "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def publish(self, name, files, tag="v1"):
        """Puts a repository on the mirror that `uses:` fetches from."""
        folder = self.mirror / name
        for path, text in files.items():
            write(folder / path, text)
        git(folder, "init", "-qb", "main")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Publish")
        git(folder, "tag", "-f", "-a", "-m", tag, tag)
        return folder

    def _argv(self, arguments):
        trace = ["--env", f"TRACE={self.trace_file}"] if arguments[0] == "run" else []
        return [*self.launcher, *ROOST, *map(str, arguments), *trace]

    def roost(self, *arguments, code=0, limit=None, **env):
        """Checks the exit code, unless that is None. The result's `output` is both streams.

        `limit` is a resource of `setrlimit`, and the most of it that Roost gets.
        """
        done = subprocess.run(
            self._argv(arguments),
            cwd=self.root,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            preexec_fn=limit and partial(resource.setrlimit, limit[0], (limit[1], limit[1])),
        )
        done.output = done.stdout + done.stderr
        assert code in (None, done.returncode), done.output[-5000:]
        assert 'roost/cli/main.py", line' not in done.output, done.output[-5000:]
        assert "a bug in Roost" not in done.output, done.output[-5000:]
        return done

    def run(self, *arguments, code=0, **env):
        """Runs workflows, and returns the run's JSON."""
        return json.loads(self.roost("run", "--json", *arguments, code=code, **env).stdout)

    def start(self, *arguments, **env):
        """Starts Roost without waiting. Its output goes to the file `process.log`."""
        log = self.folder / f"output-{len(self.started)}"
        with log.open("wb") as file:
            process = subprocess.Popen(
                self._argv(arguments),
                cwd=self.root,
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.log = log
        self.started.append(process)
        return process

    def show(self, run="last"):
        return json.loads(self.roost("show", run, "--json").stdout)

    @property
    def trace(self):
        return self.trace_file.read_text().splitlines()

    def release(self):
        """Lets the steps that wait for the file $TRACE.go go on."""
        self.trace_file.with_suffix(".go").touch()

    def stored_files_with(self, text):
        """Files may come and go meanwhile."""
        found = []
        for folder, _, names in os.walk(self.roost_home):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    if path.is_file() and text.encode() in path.read_bytes():
                        found.append(path)
        return found

    def close(self):
        """A test that failed halfway must not leave a run behind."""
        for run in (self.roost_home / "secrets").glob("2*"):
            self.roost("cancel", "--force", run.name, code=None)
        for hold in (self.roost_home / "holds").glob("roost-*"):
            self.roost("cancel", hold.name[6:28], code=None)
        for process in self.started:
            process.kill()
            process.wait()


def statuses(run):
    return {job["name"]: job["status"] for job in run["jobs"]}


def job(run, name="a"):
    return next(job for job in run["jobs"] if job["name"] == name)
