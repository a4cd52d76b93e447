"""What Roost adds to a Slurm job: `roost run --backend slurm` beside `sbatch --wait`, in turns.

It uses the cluster that this machine belongs to; tests/slurm/cluster starts one on loopback.
`sbatch --wait` itself polls slowly, so the time until the script starts is compared too.

Then it times how long after Slurm has ended a job Roost returns, for one that passes and one that
fails. With --cached, Roost is behind the tests' 30 s lookup cache for that, which needs root.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

ROUNDS = 9
ROOST = ["roost", "run", "--backend", "slurm"]


def write_workflow(folder, script):
    workflow = folder / ".github/workflows/one.yml"
    workflow.parent.mkdir(parents=True, exist_ok=True)
    job = f"  a:\n    runs-on: linux\n    steps:\n      - run: {script}\n"
    workflow.write_text(f"on: push\njobs:\n{job}")


def run(command, folder, code=0):
    """Returns the time of its end, and its output."""
    env = os.environ | {"ROOST_HOME": str(folder / "roost")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.time(), done.stdout


def spread(seconds):
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def compare_with_sbatch(folder):
    script = f"date +%s.%N > {folder}/started"
    write_workflow(folder, script)
    commands = {
        "roost": ROOST,
        "sbatch --wait": ["sbatch", "--wait", "--output=/dev/null", "--wrap", script],
    }
    results = {tool: [] for tool in commands}
    for _ in range(ROUNDS):
        for tool, command in commands.items():
            began = time.time()
            ended, _ = run(command, folder)
            started = float((folder / "started").read_text())
            assert started > began, f"{tool} did not run the script"
            results[tool].append((ended - began, started - began))
    for tool, runs in results.items():
        totals, starts = zip(*runs, strict=True)
        print(
            f"{tool}: returns after {spread(totals)}; "
            f"the script starts after {statistics.median(starts):.2f} s"
        )


def slurms_word(id_file, roost):
    """The time at which squeue first shows that the job has ended."""
    while True:
        has_returned = roost.done()
        if job_id := id_file.read_text().strip():
            ask = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job_id}"]
            if subprocess.check_output(ask, text=True).strip() != "RUNNING":
                return time.time()
        elif has_returned:
            sys.exit(f"the script did not run:\n{roost.result()[1]}")
        time.sleep(0.05)


def time_endings(folder, launcher):
    id_file = folder / "id"
    for outcome, code in (("passes", 0), ("fails", 1)):
        write_workflow(folder, f"echo $SLURM_JOB_ID | tee {id_file}; exit {code}")
        delays = []
        for _ in range(ROUNDS):
            id_file.write_text("")
            with ThreadPoolExecutor() as pool:
                roost = pool.submit(run, [*launcher, *ROOST], folder, code)
                word = slurms_word(id_file, roost)
                ended, output = roost.result()
            assert f"[a] {id_file.read_text()}" in output, f"the log is not whole:\n{output}"
            delays.append(ended - word)
        print(f"a job that {outcome}: roost returns {spread(delays)} after Slurm's word")


def lookup_cache(folder):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.caching import LOOKUPS, caching_host, can_cache

    if not can_cache():
        sys.exit("--cached needs bindfs, /dev/fuse and root")
    return caching_host(folder, LOOKUPS, seconds=30)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cached", action="store_true", help="end jobs behind a lookup cache")
    is_cached = parser.parse_args().cached
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:  # which the nodes must share
        folder = Path(name)
        with lookup_cache(folder / "roost") if is_cached else nullcontext([]) as enter:
            compare_with_sbatch(folder)
            time_endings(folder, [*enter, "env", f"--chdir={folder}"])


if __name__ == "__main__":
    main()
