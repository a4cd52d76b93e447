"""A real `roost serve` on the `project` fixture's home, and ways to look at its runs."""

import hmac
import json
import re

import httpx

from roost.store.home import Home
from roost.store.view import RunView
from tests.project import wait_until, write

WEBHOOK_SECRET = "the webhook's secret"
API_TOKEN = "the-dashboard-token-of-these-tests"


def signature(body, secret=WEBHOOK_SECRET):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def toml_table(header, **settings):
    def show(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {show(inner)}" for key, inner in value.items()) + "}"
        return json.dumps(value)

    lines = (f"{key.replace('_', '-')} = {show(value)}\n" for key, value in settings.items())
    return f"{header}\n{''.join(lines)}"


def workflow(on, script="true", *first_steps):
    job = {"runs-on": "ubuntu-latest", "steps": [*first_steps, {"run": script}]}
    return json.dumps({"on": on, "jobs": {"a": job}}, indent=2)


def credential(project, name, text):
    return str(write(project.folder / "credentials" / name, text))


def runs(project, event=None):
    """Oldest first."""
    home = Home(project.roost_home)
    found = (RunView.read(home.run(run_id)) for run_id in reversed(home.run_ids()))
    return [run for run in found if event in (None, run.record.event.name)]


def ended_runs(project, count, event=None):
    def ended():
        found = runs(project, event)
        return len(found) >= count and all(run.conclusion for run in found) and found

    found = wait_until(ended)
    assert len(found) == count
    return found


def results(run):
    return {job.listing.id: job.status for job in run.jobs}


def logs(run):
    """All that the run's jobs printed, and why they ended."""
    texts = [file.read_text() for file in sorted(run.folder.path.glob("jobs/*/*/*.log"))]
    return "\n".join([*texts, *(f"{job.key}: {job.reason}" for job in run.jobs)])


def is_idle(project):
    """Whether every stored event and command has been dealt with, and every result reported."""
    state = project.roost_home / "serve"
    folders = ("events/waiting", "commands/waiting", "commands/answers", "reports")
    return not any(any(state.glob(f"*/*/{folder}/[!.]*")) for folder in folders)


class Server:
    def __init__(self, project, port=0):
        self.process = project.start("serve", "--port", port, ROOST_TOKEN=API_TOKEN)

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on (\S+)", self.log)

        self.url = wait_until(address)[1]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    @property
    def log(self):
        return self.process.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
