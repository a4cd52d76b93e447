"""A long history, made quickly."""

import json
import shutil

from roost.store.home import Home


class Copies:
    """A home of copies of a real run."""

    def __init__(self, folder, original):
        self.home, self._original = Home(folder), original
        self.home.prepare()

    def add(self, run_id, status="success", branch="main", directory="", **event):
        """`event` replaces fields of the run's event, such as its `payload`."""
        record = json.loads((self._original / "run.json").read_bytes()) | {"id": run_id}
        record["event"] |= {"ref": f"refs/heads/{branch}"} | event
        record["directory"] = directory or record["directory"]
        self.home.run(run_id).path.mkdir()
        (self.home.runs / run_id / "run.json").write_text(json.dumps(record))
        if status != "interrupted":
            self.end(run_id, status)

    def end(self, run_id, status):
        entry = json.dumps({"type": "RunConcluded", "status": status, "time": 1})
        self.home.run(run_id).journal.write_text(f"{entry}\n")

    def remove(self, run_id):
        shutil.rmtree(self.home.run(run_id).path)
