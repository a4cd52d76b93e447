"""Times `roost runs` and the dashboard's first page over a short and a long history, in turns.

The stored runs are copies of a real run that passed and, for the oldest three, of one that failed.
So a search for those has to get past all the others. docs/benchmarks.md has the figures.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx

ROOST = str(Path(sys.executable).with_name("roost"))
WORKFLOW = "on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps: [run: exit $CODE]\n"
TARGET_MS = 100  # that the long history may add
FAILURES, OLD_COMMIT = 3, "5f3a9c1e" * 5
REQUESTS = 11  # in a round, of those that leave nothing changed


def environment(home):
    # An installed Roost has its bytecode.
    own = {"ROOST_HOME": str(home), "ROOST_TOKEN": "benchmark", "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | own | {"ROOST_CONFIG": os.devnull, "XDG_CONFIG_HOME": str(home)}


def real_run(home, code=0):
    command = [ROOST, "run", "ci.yml", "--json", f"--env=CODE={code}"]
    done = subprocess.run(command, cwd=home.parent, env=environment(home), capture_output=True)
    assert done.returncode == code, done.stderr
    return home / "runs" / json.loads(done.stdout)["id"]


class History:
    def __init__(self, home, passed, failed, size):
        self.home, self.size, self.ids = home, size, []
        self.server = self.client = None
        chance = random.Random(size)
        for number in range(size):
            if number < FAILURES:
                self.copy(failed, "old", "Try a larger batch", OLD_COMMIT, "Ada Lovelace")
            else:
                sha = chance.randbytes(20).hex()
                self.copy(passed, f"topic-{number // 9}", f"Tune the rate, take {number}", sha)

    def copy(self, run, branch, message, sha, author="Grace Hopper"):
        created = time.gmtime(1.7e9 + 60 * len(self.ids))
        self.ids.append(time.strftime("%Y%m%d-%H%M%S-000000", created))
        copy = self.home / "runs" / self.ids[-1]
        copy.mkdir(parents=True)
        (copy / "journal.jsonl").hardlink_to(run / "journal.jsonl")
        (copy / "jobs").symlink_to(run / "jobs")
        record = json.loads((run / "run.json").read_bytes()) | {"id": copy.name}
        record["event"] |= {"ref": f"refs/heads/{branch}", "sha": sha}
        record["event"]["payload"]["head_commit"] = {"message": message, "author": {"name": author}}
        (copy / "run.json").write_text(json.dumps(record))

    def start_server(self):
        self.stop_server()
        command, env = [ROOST, "serve", "--port", "0"], environment(self.home)
        self.server = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        url = re.search(r"http://\S+", self.server.stdout.readline())[0]
        headers = {"Authorization": "Bearer benchmark"}
        self.client = httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)
        self.client.get("/static/roost.svg").raise_for_status()  # waits until it answers

    def stop_server(self):
        if self.server:
            self.client.close()
            self.server.kill()
            self.server.communicate()

    def check(self, shown, limit, rare):
        assert shown == (self.ids[:FAILURES] if rare else self.ids)[::-1][:limit], shown

    def command(self, *options, rare=False):
        command, start = [ROOST, "runs", *options], time.perf_counter()
        listing = subprocess.check_output(command, env=environment(self.home), text=True)
        seconds = time.perf_counter() - start
        self.check([line.split()[0] for line in listing.splitlines()], 20, rare)
        return seconds

    def page(self, rare=False, **query):
        start = time.perf_counter()
        page = self.client.get("/", params=query).text
        seconds = time.perf_counter() - start
        self.check(re.findall(r'id="run-([^"]+)"', page), 25, rare)
        assert '<option value="old"' in page, "the menu lacks the oldest branch"
        return seconds

    def pages(self, **query):
        return statistics.median(self.page(**query) for _ in range(REQUESTS))

    def page_after_a_start(self, **query):
        self.start_server()
        return self.page(**query)

    def page_after_a_run(self, **query):
        self.ids.append(real_run(self.home).name)
        return self.page(**query)


CASES = {
    "roost runs": History.command,
    "  --status, which few have": lambda runs: runs.command("--status=failure", rare=True),
    "first page, after a start": History.page_after_a_start,
    "first page": History.pages,
    "  a status that most have": partial(History.pages, status="success", event="push"),
    "  a status that few have": partial(History.pages, rare=True, status="failure"),
    "  a branch and an event": partial(History.pages, rare=True, branch="old", event="push"),
    "  a word that all have": partial(History.pages, q="ci"),
    "  words that few have": partial(History.pages, rare=True, q="larger batch"),
    "  an author": partial(History.pages, rare=True, q="lovelace"),
    "  a commit": lambda runs: runs.pages(rare=True, q=OLD_COMMIT[:7]),
    "first page, after a run": History.page_after_a_run,
    "  a status that few have ": partial(History.page_after_a_run, rare=True, status="failure"),
}


def compare(name, measure, short, long, rounds):
    """Returns the median of the rounds' differences, in ms. The first round only warms up."""
    pairs = [(measure(short), measure(long)) for _ in range(rounds + 1)][1:]
    low, added, high = statistics.quantiles(1000 * (b - a) for a, b in pairs)
    a, b = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"{name:32}{a:9.1f} ms{b:9.1f} ms{added:7.1f} ms  ({low:.1f} to {high:.1f})", flush=True)
    return added


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=(100, 10_000), metavar="N")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        Path(scratch, "ci.yml").write_text(WORKFLOW)
        seeds = [real_run(Path(scratch, "seeds"), code) for code in (0, 1)]
        short, long = (History(Path(scratch, str(i)), *seeds, n) for i, n in enumerate(args.runs))
        for history in (short, long):
            servers.callback(history.stop_server)
            command = history.command("--status=failure", rare=True)
            page = history.page_after_a_start(rare=True, status="failure")
            once = f"{command:.1f} s by command, and {page:.1f} s on the dashboard"
            print(f"The first search of {history.size} runs that were never read takes {once}.")
        print(f"{'stored runs':32}{short.size:12}{long.size:12}     added  (quartiles)")
        worst = max(compare(*case, short, long, args.rounds) for case in CASES.items())
    print(f"most added {worst:.0f} ms, target {TARGET_MS}; load average {os.getloadavg()[0]:.1f}")
    return int(worst > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
