"""Times what reading test results adds to a job and to `roost show`, in turns with a plain job.

The cases are a report of 100,000 tests, a job without tests in a large workspace, and verdicts over
a long history. docs/benchmarks.md has the figures.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from history import ROOST, environment

TARGET_SECONDS = 2  # that the report may add, to the job and to `show` together
WORKFLOW = "on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n"
COPY = "      - run: cp $REPORT $NAME\n"


def write_report(path, tests, failures):
    failure = (
        '<failure message="assert 0.31 &lt; 0.3">' + "a traceback's line\n" * 20 + "</failure>"
    )
    cases = (
        f'<testcase classname="tests.ops.test_{n // 100}.TestOp" name="test_matmul[float16-{n}]"'
        f' time="{n % 977 / 1000}">{failure if n < failures else ""}</testcase>\n'
        for n in range(tests)
    )
    path.write_text(
        f'<testsuites><testsuite name="pytest">{"".join(cases)}</testsuite></testsuites>'
    )
    return path


class Project:
    def __init__(self, folder, steps):
        self.root, self.home = folder / "project", folder / "home"
        (self.root / ".github/workflows").mkdir(parents=True)
        (self.root / ".github/workflows/ci.yml").write_text(WORKFLOW + steps)
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        for command in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
            subprocess.run(["git", *identity, *command], cwd=self.root, check=True)

    def roost(self, *arguments):
        """Its seconds, and its JSON."""
        command, start = [ROOST, *arguments, "--json"], time.perf_counter()
        done = subprocess.run(
            command, cwd=self.root, env=environment(self.home), capture_output=True
        )
        seconds = time.perf_counter() - start
        assert done.returncode == 0, done.stderr
        return seconds, json.loads(done.stdout)

    def run(self, report, name):
        return self.roost("run", f"--env=REPORT={report}", f"--env=NAME={name}", "-sKEY=a-secret")


def large_report(folder, rounds, failures):
    """The seconds added to `run` and to `show`. The plain job copies the file to another name."""
    project, added = Project(folder, COPY), []
    report = write_report(folder / "report", 100_000, failures)
    for _ in range(rounds):
        plain = project.run(report, "plain.txt")[0], project.roost("show")[0]
        seconds = project.run(report, "junit.xml")[0]
        showing, shown = project.roost("show")
        assert len(shown["jobs"][0]["failed_tests"]) == failures
        added.append((seconds - plain[0], showing - plain[1]))
    return [statistics.median(part) for part in zip(*added, strict=True)]


def large_workspace(folder, rounds):
    """The seconds that 50 short steps gain from 100,000 files, against files out of sight."""
    fill = "mkdir $NAME; cd $NAME; mkdir {1..1000}; for d in *; do touch $d/{1..100}; done"
    project = Project(folder, f"      - run: '{fill}'\n" + "      - run: ':'\n" * 50)

    def after_first_step(name):
        steps = project.run("", name)[1]["jobs"][0]["steps"]
        return steps[-1]["ended"] - steps[0]["ended"]

    return statistics.median(
        after_first_step("data") - after_first_step("node_modules") for _ in range(rounds)
    )


def long_history(folder, rounds, size):
    """The seconds of the first `show`, of later ones and of `roost tests`."""
    project = Project(folder, COPY)
    run_id = project.run(write_report(folder / "report", 1000, 3), "junit.xml")[1]["id"]
    run = project.home / "runs" / run_id
    record = json.loads((run / "run.json").read_bytes())
    for number in range(size):
        copy = run.with_name(time.strftime("%Y%m%d-%H%M%S-000000", time.gmtime(1.7e9 + number)))
        copy.mkdir()
        (copy / "journal.jsonl").hardlink_to(run / "journal.jsonl")
        (copy / "jobs").symlink_to(run / "jobs")
        event = record["event"] | {"tree": f"{number:040}", "sha": f"{number:040}"}
        (copy / "run.json").write_text(json.dumps(record | {"id": copy.name, "event": event}))
    first, shown = project.roost("show")
    assert {test["verdict"] for test in shown["jobs"][0]["failed_tests"]} == {"known"}
    later = [
        statistics.median(project.roost(command)[0] for _ in range(rounds))
        for command in ("show", "tests")
    ]
    return first, *later


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--history", type=int, default=10_000, metavar="RUNS")
    args, is_met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        for failures in (100, 100_000):
            added = large_report(Path(name, str(failures)), args.rounds, failures)
            parts = "{:.2f} s to run and {:.2f} s to show".format(*added)
            print(f"100,000 tests, of which {failures:,} fail, add {parts}")
            is_met = is_met and sum(added) < TARGET_SECONDS
        added = large_workspace(Path(name, "workspace"), args.rounds)
        print(f"100,000 files add {added:.2f} s to 50 steps without tests")
        first, show, tests = long_history(Path(name, "history"), args.rounds, args.history)
        print(f"After {args.history:,} runs: the first show {first:.2f} s,", end=" ")
        print(f"later ones {show:.2f} s, roost tests {tests:.2f} s")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
