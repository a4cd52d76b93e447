"""Times what --remote adds to a run. docs/benchmarks.md has the figures.

It runs one job that checks out a repository of many files: on this machine, and in turn through a
real sshd on loopback. Run it from the top of a clone: python -m benchmarks.remote
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.remote.far_side import HOST, Account, FarSide
from tests.remote.laptop import Laptop


def measure(laptop, remote, files):
    """The seconds that a run takes, and the bytes that ssh sends."""
    laptop.remote, sent, started = remote, laptop.far.network.bytes_up, time.perf_counter()
    laptop.run()
    seconds = time.perf_counter() - started
    assert laptop.trace[-1] == str(files), "the job did not get every file"
    return seconds, laptop.far.network.bytes_up - sent


def compare(laptop, title, args, edit=lambda: None):
    rounds = []
    for _ in range(args.rounds):
        edit()
        rounds.append((measure(laptop, None, args.files)[0], *measure(laptop, HOST, args.files)))
    here, there, sent = map(statistics.median, zip(*rounds, strict=True))
    added = sorted(far - near for near, far, _ in rounds)
    print(
        f"{title}: {here:.2f} s here, {there:.2f} s with --remote, which adds "
        f"{statistics.median(added):.2f} s ({added[0]:.2f} to {added[-1]:.2f}) "
        f"and sends {sent / 1000:.1f} kB",
        flush=True,
    )


def benchmark(laptop, args):
    def edit():
        laptop.write("files/0/0.txt", os.urandom(500).hex())

    laptop.steps('- uses: actions/checkout@v4\n- run: git ls-files files | wc -l >> "$TRACE"')
    for number in range(args.files):
        laptop.write(f"files/{number % 100}/{number}.txt", os.urandom(500).hex())
    laptop.git("config", "gc.auto", "0")
    laptop.commit()
    laptop.git("gc", "--quiet")
    measure(laptop, None, args.files)
    seconds, sent = measure(laptop, HOST, args.files)
    print(f"first run: {seconds:.2f} s, and sends {sent / 1e6:.1f} MB", flush=True)
    second = measure(laptop, HOST, args.files)[0] - measure(laptop, None, args.files)[0]
    print(f"second run: adds {second:.2f} s", flush=True)
    compare(laptop, "unchanged", args)
    compare(laptop, "one file edited", args, edit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    account = Account()
    far = FarSide(account)
    # The tests choose a quick key exchange, and users get ssh's default.
    far.ssh_config.write_text(far.ssh_config.read_text().replace("KexAlgorithms", "#"))
    try:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Laptop(Path(folder), far), args)
    finally:
        far.close()
        shutil.rmtree(account.folder)


if __name__ == "__main__":
    main()
