"""What the built-in checks of a job's nodes cost. The target is under 0.3 s.

It times "Set up job" for jobs with and without GPUs, in turns, and on Slurm too if this machine
belongs to a cluster. Without a real GPU it uses the tests' stand-in for NVML, which leaves out the
driver's own time. Run it from the repository's root: python -m benchmarks.health
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from roost.gpus import find_gpus
from roost.worker.health import scratch
from tests.nvml.stand_in import Nvml

ROUNDS = 9
LOCAL = [("local", "gpus=0"), ("local", "gpus=1")]
SLURM = [("slurm", "gpus=0"), ("slurm", "gpus=1"), ("slurm", "gpus=1, nodes=2")]


def set_up_seconds(folder, env, backend, labels):
    job = f"  a:\n    runs-on: [linux, {labels}]\n    steps:\n      - run: ':'\n"
    (folder / ".github/workflows/one.yml").write_text(f"on: push\njobs:\n{job}")
    command = [sys.executable, "-m", "roost", "run", "--json", "--backend", backend]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{backend} with {labels} failed:\n{done.stdout}{done.stderr}")
    [result] = json.loads(done.stdout)["jobs"]
    if result["annotations"]:
        sys.exit(f"{backend} with {labels} gave a warning: {result['annotations']}")
    [events] = folder.glob(f"roost/runs/{json.loads(done.stdout)['id']}/jobs/*/1/events.jsonl")
    entries = map(json.loads, events.read_text().splitlines())
    began, ended = (entry["time"] for entry in entries if entry.get("number") == 0)
    return ended - began


def main():
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:  # which the nodes must share
        folder = Path(name)
        (folder / ".github/workflows").mkdir(parents=True)
        subprocess.run(["git", "init", "-q", folder], check=True)
        (folder / ".gitignore").write_text("roost\n")
        env = os.environ | {"ROOST_HOME": str(folder / "roost")}
        if not find_gpus():
            print("NVML: the stand-in")
            Nvml(folder / "nvml", env)
        has_slurm = (
            shutil.which("sinfo") and not subprocess.run("sinfo", capture_output=True).returncode
        )
        results = {case: [] for case in LOCAL + (SLURM if has_slurm else [])}
        for _ in range(ROUNDS):
            for case, seconds in results.items():
                seconds.append(set_up_seconds(folder, env, *case))
        began = time.perf_counter()
        for _ in range(100):
            scratch.fullness(folder)
        print(f"the check of scratch space: {10 * (time.perf_counter() - began):.2f} ms")
    for (backend, labels), seconds in results.items():
        median = statistics.median(seconds)
        added = median - statistics.median(results[backend, "gpus=0"])
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(f"{backend}, {labels}: set-up takes {median:.3f} s ({spread}), {added:.3f} s more")


if __name__ == "__main__":
    main()
