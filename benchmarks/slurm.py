"""What Roost adds to a Slurm job: `roost run --backend slurm` beside `sbatch --wait`, in turns.

It uses the cluster that this machine belongs to; tests/slurm/cluster starts one on loopback.
`sbatch --wait` itself polls slowly, so the time until the script starts is compared too.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 9


def main():
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:  # which the nodes must share
        folder = Path(name)
        script = f"date +%s.%N > {folder}/started"
        workflow = folder / ".github/workflows/one.yml"
        workflow.parent.mkdir(parents=True)
        job = f"  a:\n    runs-on: linux\n    steps:\n      - run: {script}\n"
        workflow.write_text(f"on: push\njobs:\n{job}")
        commands = {
            "roost": ["roost", "run", "--backend", "slurm"],
            "sbatch --wait": ["sbatch", "--wait", "--output=/dev/null", "--wrap", script],
        }
        env = os.environ | {"ROOST_HOME": str(folder / "roost")}
        results = {tool: [] for tool in commands}
        for _ in range(ROUNDS):
            for tool, command in commands.items():
                began = time.time()
                done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(f"{tool} failed:\n{done.stdout}{done.stderr}")
                started = float((folder / "started").read_text())
                assert started > began, f"{tool} did not run the script"
                results[tool].append((time.time() - began, started - began))
    for tool, runs in results.items():
        totals, starts = zip(*runs, strict=True)
        print(
            f"{tool}: returns after {statistics.median(totals):.2f} s "
            f"({min(totals):.2f} to {max(totals):.2f}); "
            f"the script starts after {statistics.median(starts):.2f} s"
        )


if __name__ == "__main__":
    main()
