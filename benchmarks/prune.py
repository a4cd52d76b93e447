"""Measures how the CPU time of `roost du` and `roost prune` grows with the number of stored runs.

The runs are copies of a real one that failed. Each has a kept workspace, and a snapshot with a file
of its own. The budget takes all the workspaces, and then about half of the runs with their sources.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKFLOW = """
on: push
jobs:
  a: {runs-on: ubuntu-latest, steps: [uses: actions/checkout@v4, run: exit 1]}
"""


def roost(home, *arguments, code=0):
    """Returns the command's output, and the CPU seconds of it and of the processes below it."""
    own = {"ROOST_HOME": home, "XDG_CONFIG_HOME": home, "ROOST_CONFIG": home.parent / "roost.toml"}
    command = [sys.executable, "-m", "roost", *arguments]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command, cwd=home.parent / "project", env=os.environ | own, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == code, done.stderr
    return done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def add_commits(pool, count):
    commit = "commit refs/load\ncommitter a <a> 0 +0000\ndata 0\nM 644 inline f\ndata 512\n{}\n"
    stream = "".join(commit.format(os.urandom(256).hex()) for _ in range(count))
    git = ["git", f"--git-dir={pool}"]
    subprocess.run([*git, "fast-import", "--quiet"], input=stream, text=True, check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "refs/load"], text=True).split()


def fill(home, count):
    seed = home / "runs" / json.loads(roost(home, "run", "ci.yml", "--json", code=1)[0])["id"]
    assert any(seed.rglob("failed-step.json"))
    record = json.loads((seed / "run.json").read_bytes())
    for number, sha in enumerate(add_commits(Path(record["snapshot"]["objects"]).parent, count)):
        name = time.strftime("%Y%m%d-%H%M%S-000000", time.gmtime(1.7e9 + 60 * number))
        (workspace := home / "work" / name / "ci+a/1").mkdir(parents=True)
        (workspace / "file").write_text("kept")
        record |= {"id": name, "scratch": str(home / "work" / name)}
        record["snapshot"]["commit"] = sha
        copy = shutil.copytree(seed, home / "runs" / name)
        (copy / "run.json").write_text(json.dumps(record))


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        home, config = Path(folder, "home"), Path(folder, "roost.toml")
        subprocess.run(["git", "init", "-q", "project"], cwd=folder, check=True)
        Path(folder, "project/ci.yml").write_text(WORKFLOW)
        config.touch()
        fill(home, count)
        report, du = roost(home, "du", "--json")
        half = json.loads(report)["budgets"]["runs-budget"]["kinds"]["runs"] // 2048
        config.write_text(f'[storage]\nruns-budget = "{half}K"')
        _, prune = roost(home, "prune")
        assert 0.3 * count < len(os.listdir(home / "runs")) < 0.6 * count
        return {"du": du, "prune": prune, "prune --all": roost(home, "prune", "--all")[1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=(1000, 10_000), metavar="N")
    sizes = parser.parse_args().runs
    small, large = map(measure, sizes)
    print(f"{'stored runs':12}{sizes[0]:10,}{sizes[1]:10,}   times")
    for name in small:
        print(f"{name:12}{small[name]:8.2f} s{large[name]:8.2f} s{large[name] / small[name]:8.1f}")


if __name__ == "__main__":
    main()
