"""Measures the memory of `roost serve` while many clients ask for something large, and stall.

Each kind of reply gets a fresh server. docs/benchmarks.md has the figures.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

ROOST = str(Path(sys.executable).with_name("roost"))
TOKEN = "benchmark"
WORKFLOW = """
on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: head -c 16000000 /dev/zero | tr '\\0' x | fold -w 8000
      - run: head -c 1000000 /dev/zero | tr '\\0' x > "$GITHUB_STEP_SUMMARY"
      - run: head -c 200M /dev/zero > model; mkdir many; (cd many; seq 5000 | xargs truncate -s 4K)
      - {uses: actions/upload-artifact@v4, with: {name: model, path: model}}
      - {uses: actions/upload-artifact@v4, with: {name: many, path: many}}
"""
PATHS = {
    "artifact as a zip": "/api/runs/{}/artifacts/ci:model/zip",
    "artifact's file": "/api/runs/{}/artifacts/ci:model/files/model",
    "zip of 5,000 files": "/api/runs/{}/artifacts/ci:many/zip",
    "log": "/api/runs/{}/log/text?job=ci/a",
    "2,000 long lines": "/api/runs/{}/log/lines?job=ci/a&step=1&count=2000",
    "summaries": "/api/runs/{}/summaries",
    "run's page": "/runs/{}",
}


def environment(folder):
    own = {"ROOST_HOME": str(folder / "home"), "ROOST_TOKEN": TOKEN, "ROOST_CONFIG": os.devnull}
    return os.environ | own | {"XDG_CONFIG_HOME": str(folder)}


def make_run(folder):
    (folder / "project").mkdir()
    (folder / "project/ci.yml").write_text(WORKFLOW)
    command, env = [ROOST, "run", "ci.yml", "--json"], environment(folder)
    done = subprocess.run(command, cwd=folder / "project", env=env, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)["id"]


@contextmanager
def serving(folder):
    command = [ROOST, "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, env=environment(folder), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.pid, int(re.search(r":(\d+)", server.stdout.readline())[1])
        finally:
            server.terminate()


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def wait_until_still(pid):
    before = None
    while (now := cpu_seconds(pid)) - (before or 0) > 0.02:
        before = now
        time.sleep(1)


def speed(pid, url, headers):
    """The megabytes that the server sends in a second of CPU."""
    began = cpu_seconds(pid)
    with httpx.stream("GET", url, headers=headers, trust_env=False, timeout=60) as reply:
        size = sum(map(len, reply.iter_raw()))
    return size / 1024**2 / max(cpu_seconds(pid) - began, 0.01)


def measure(folder, path, clients):
    """The server's megabytes before and at most, and its speed with and without stalled clients."""
    with serving(folder) as (pid, port), ExitStack() as connections:
        url, headers = f"http://127.0.0.1:{port}{path}", {"Authorization": f"Bearer {TOKEN}"}
        httpx.get(url.removesuffix(path), headers=headers, trust_env=False, timeout=60)
        before = megabytes(pid, "VmRSS")
        request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
        stalled = [socket.create_connection(("127.0.0.1", port)) for _ in range(clients)]
        for connection in stalled:
            connections.enter_context(connection).sendall(request.encode())
        for connection in stalled:
            assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until_still(pid)
        peak, among_stalled = megabytes(pid, "VmHWM"), speed(pid, url, headers)
        connections.close()
        wait_until_still(pid)
        return before, peak, among_stalled, speed(pid, url, headers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=160)
    parser.add_argument("--only", default="", help="a word of the kinds to measure")
    options = parser.parse_args()
    print("| Reply | MB before | MB at most | MB sent in a second of CPU | The same, alone |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        run_id = make_run(folder := Path(name))
        for kind in (kind for kind in PATHS if options.only in kind):
            figures = measure(folder, PATHS[kind].format(run_id), options.clients)
            print(f"| {kind} |", *(f"{figure:.0f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
