"""Times `roost usage` and the Usage and Throughput pages over a short and a long history, in turns.

The stored runs are copies of a real one, whose two jobs each had a GPU and measured a throughput.
docs/benchmarks.md has the figures.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from history import ROOST, History, compare, environment

WORKFLOW = """
on: push
jobs:
  a:
    runs-on: gpu
    strategy: {matrix: {n: [1, 2]}}
    steps:
      - run: |
          echo '::roost-record kind=throughput::{"value": 1, "unit": "x/s", "series": "net"}'
"""
TARGET_MS = 400  # that the long history may add


def real_run(folder):
    (folder / "ci.yml").write_text(WORKFLOW)
    (folder / "roost.toml").write_text(f'[gpus]\ndevices = ["0"]\nleases = "{folder}/leases"\n')
    env = environment(folder / "seed") | {"ROOST_CONFIG": str(folder / "roost.toml")}
    command = [ROOST, "run", "ci.yml", "--json"]
    report = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout
    return folder / "seed/runs" / json.loads(report)["id"]


def command(history):
    start = time.perf_counter()
    printed = subprocess.check_output([ROOST, "usage", "--json"], env=environment(history.home))
    seconds = time.perf_counter() - start
    assert json.loads(printed)["total"]["jobs"] == 2 * history.size
    return seconds


def page(history, path, expected):
    start = time.perf_counter()
    text = history.client.get(path).text
    seconds = time.perf_counter() - start
    assert expected in text
    return seconds


CASES = {
    "roost usage": command,
    "the Usage page": lambda history: page(history, "/usage", f"in {2 * history.size} jobs"),
    "the Throughput page": lambda history: page(history, "/throughput", "a (n: 2)"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=(100, 10_000), metavar="N")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        seed = real_run(Path(scratch))
        both = [History(Path(scratch, str(i)), seed, seed, n) for i, n in enumerate(args.runs)]
        for history in both:
            servers.callback(history.stop_server)
            print(f"Reading {history.size} runs for the first time takes {command(history):.1f} s.")
            history.start_server()
        print(f"{'stored runs':32}{both[0].size:12}{both[1].size:12}     added  (quartiles)")
        added = [compare(*case, *both, args.rounds) for case in CASES.items()]
        for history in both:
            prune = [ROOST, "prune", "--all"]
            subprocess.check_output(prune, env=environment(history.home))
        added.append(compare("roost usage, all pruned", command, *both, args.rounds))
        line = (both[1].home / "usage.jsonl").stat().st_size / both[1].size
    print(f"A pruned run takes {line:.0f} bytes.")
    load = os.getloadavg()[0]
    print(f"most added {max(added):.0f} ms, target {TARGET_MS}; load average {load:.1f}")
    return int(max(added) > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
