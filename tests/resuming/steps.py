"""Steps and projects for the tests of `roost resume`, holds and preparation."""

import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.project import wheel, write

CHECKOUT = "- uses: actions/checkout@v4"
TEST = "- {name: Test, run: 'echo \"test $(cat answer)\" >> $TRACE; grep -qx right answer'}"
# It needs nothing from an index, so that the real pip can install the project anywhere.
_BACKEND = """
    import pathlib, zipfile

    def build_wheel(folder, config_settings=None, metadata_directory=None):
        return _wheel(folder, {str(f): f.read_text() for f in pathlib.Path("lib").rglob("*.py")})

    def build_editable(folder, config_settings=None, metadata_directory=None):
        return _wheel(folder, {"lib.pth": str(pathlib.Path.cwd())})

    def _wheel(folder, files):
        name, info = "lib-1-py3-none-any.whl", "lib-1.dist-info"
        files[f"{info}/METADATA"] = "Metadata-Version: 2.1\\nName: lib\\nVersion: 1\\n"
        files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        files[f"{info}/RECORD"] = ""
        with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        return name
"""


def says(word, more=""):
    """A step of this name, which reports that it has run."""
    return f"- {{name: {word}, run: 'echo {word} >> $TRACE; {more}'}}"


def failing(project, *steps, job="", options=()):
    """Runs a job that checks out, has these steps, and fails while `answer` is wrong."""
    project.write("answer", "wrong\n")
    project.steps("\n".join([CHECKOUT, *steps]), job)
    project.commit()
    return project.run(*options, code=1)


def fix(project):
    project.write("answer", "right\n")


def resume(project, *arguments, code=0, **env):
    """The resumed run's JSON. What steps had reported before is forgotten."""
    project.trace_file.write_text("")
    return json.loads(project.roost("resume", "--json", *arguments, code=code, **env).stdout)


def reused(job):
    return [step["name"] for step in job["steps"] if step["reused"]]


def notices(job):
    return [note["message"] for note in job["annotations"] if note["level"] == "notice"]


def write_package(project):
    """A package, and a test that sees only an installed copy of it."""
    backend = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project.write("pyproject.toml", f"[build-system]\n{backend}")
    project.write("backend.py", _BACKEND)
    project.write("lib/__init__.py", "ANSWER = 1\n")
    project.write("tests/check.py", "import lib\nassert lib.ANSWER == 2\n")


@contextmanager
def index_with(folder, name):
    """Serves a package index on loopback, with one package. Yields pip's options for it."""
    (folder / name).mkdir(parents=True)
    wheel(folder / name, name, "1", {f"{name}.py": "WORD = 'installed'"})
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield f"--quiet --disable-pip-version-check --no-cache-dir --retries 0 -i {address}"
        server.shutdown()


def closed_nodes(project, python):
    """roost.toml for a Slurm whose jobs have no network, and which are prepared on this machine."""
    script = f'#!/bin/sh\nexec unshare --map-current-user --net {python} "$@"\n'
    write(wrapper := project.folder / "python-on-node", script).chmod(0o755)
    return f"""
[slurm]
python = "{wrapper}"
[[runner]]
name = "nodes"
backend = "slurm"
gpus = 1
prepare-on = "login"
prepare-until = "install*"
[[runner]]
name = "login"
labels = []
"""
