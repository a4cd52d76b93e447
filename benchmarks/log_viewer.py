"""Measures the server's CPU time for what the log viewer asks of a long log.

docs/benchmarks.md has the figures.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import httpx
from downloads import ROOST, TOKEN, cpu_seconds, environment, megabytes, serving

# Each is the format of one line, or of one update of a bar.
KINDS = {
    "Plain lines": r"step %d of the run, with a loss of 0.31\n",
    "Coloured lines": r"step \033[32m%d\033[39m of the run, with a loss of 0.31\n",
    "One progress bar": r"\rstep %d of the run, with a loss of 0.31",
}


def make_run(folder, count):
    prints = (f'for (n = 0; n < {count}; n++) printf "{form}", n' for form in KINDS.values())
    steps = [{"run": f"awk 'BEGIN {{ {loop} }}'"} for loop in prints]
    workflow = {"on": "push", "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": steps}}}
    (project := folder / "project").mkdir()
    (project / "ci.yml").write_text(json.dumps(workflow))
    command, env = [ROOST, "run", "ci.yml", "--json"], environment(folder)
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return json.loads(subprocess.run(command, cwd=project, env=env, check=True, **quiet).stdout)[
        "id"
    ]


def measure(folder, run_id, step, count):
    """The seconds for each request, and the server's peak megabytes."""
    requests = (
        ("lines", {"step": step, "count": 1}),  # The first makes the index.
        ("lines", {"step": step, "count": 250, "start": count // 2}),
        ("search", {"q": "absent", "within": f"{step}:1"}),
        ("plain", {"step": step}),
    )
    with serving(folder) as (pid, port):
        url = f"http://127.0.0.1:{port}/api/runs/{run_id}"
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "trust_env": False}
        httpx.get(url, timeout=60, **options)
        for path, query in requests:
            began, query["job"] = cpu_seconds(pid), "ci/a"
            httpx.get(f"{url}/log/{path}", params=query, timeout=600, **options).raise_for_status()
            yield f"{cpu_seconds(pid) - began:.2f} s"
        yield f"{megabytes(pid, 'VmHWM'):.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=3_000_000)
    count = parser.parse_args().lines
    print("| Log | First look | 250 lines | A search | Copying all | The server's peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        run_id = make_run(folder := Path(name), count)
        for step, kind in enumerate(KINDS, 1):
            print("|", " | ".join([kind, *measure(folder, run_id, step, count)]), "|", flush=True)


if __name__ == "__main__":
    main()
