"""Times `roost train` beside the bare launchers.

    python benchmarks/train.py --python ENV/bin/python [--rounds N] [throughput|overhead|start]

ENV needs Horovod, TensorFlow, PyTorch and an mpirun (`.ci/parts/horovod` makes one). The targets:
throughput within 2% of bare mpirun's, and a first training step no later than torchrun's.
The exit code goes by the means; read their intervals too.

A machine's speed drifts by far more than 2% in a minute. So for throughput, a round starts the same
job under both launchers, and lets them run by turns of a second: all processes of one job, Roost's
own included, are stopped while the other trains. Two launches still differ by a few percent, so
`overhead` looks within one: its ranks train throughout, and Roost's own processes run by turns.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from roost.training.measure.throughput import estimate

PROGRAMS = Path(__file__).with_name("programs")
ENDLESS = PROGRAMS / "endless_horovod.py"
RANKS = "2"
WARM_UP_SECONDS, TURN_SECONDS, TURNS = 6, 1.0, 20
BLOCKS, TURNS_IN_A_BLOCK = 30, 8


class TrainingJob:
    def __init__(self, launcher, folder):
        folder.mkdir()
        self._steps_file = folder / "steps"
        self._steps_file.touch()
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self._process = psutil.Popen(
                [*launcher, ENDLESS, self._steps_file],
                cwd=folder,
                env=environment(folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._family = [self._process]

    def await_first_step(self):
        while not self._step_ends():
            if self._process.poll() is not None:
                sys.exit(f"the job failed:\n{self._log.read_text()}")
            time.sleep(0.2)
        self._family = [self._process, *self._process.children(recursive=True)]

    def roosts_own(self):
        """All but the ranks, and mpirun with its proxy."""
        return [
            process
            for process in self._family
            if not re.search(r"mpirun|hydra", process.name())
            and process.cmdline()[1:2] != [str(ENDLESS)]
        ]

    def send(self, number, processes=None):
        for process in processes or self._family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def watch_turn(self):
        """The steps that lie wholly within the turn, and the seconds that they took."""
        began = time.monotonic()
        time.sleep(TURN_SECONDS)
        ends = [end for end in self._step_ends() if end > began]
        return (len(ends) - 1, ends[-1] - ends[0]) if ends else (0, 0)

    def close(self):
        self._steps_file.unlink()  # That is the program's cue to finish.
        self.send(signal.SIGCONT)
        self._process.wait()

    def _step_ends(self):
        return [float(line) for line in self._steps_file.read_text().split("\n")[:-1]]


def environment(folder):
    return {**os.environ, "ROOST_HOME": f"{folder}/home"}


def steps_per_second(launchers, folder):
    with ExitStack() as cleanup:
        jobs = []
        for number, launcher in enumerate(launchers):
            jobs.append(TrainingJob(launcher, folder / str(number)))
            cleanup.callback(jobs[-1].close)
        for job in jobs:
            job.await_first_step()
        time.sleep(WARM_UP_SECONDS)
        for job in jobs:
            job.send(signal.SIGSTOP)
        turns = {job: [] for job in jobs}
        for job in jobs * TURNS:
            job.send(signal.SIGCONT)
            turns[job].append(job.watch_turn())
            job.send(signal.SIGSTOP)
        return [rate(turns[job]) for job in jobs]


def rate(turns):
    return sum(steps for steps, _ in turns) / sum(seconds for _, seconds in turns)


def overhead(roost):
    """Throughput while Roost's own processes run, as a percentage of that while they do not."""
    ratios = []
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(TrainingJob(roost, Path(folder, "job"))) as job,
    ):
        job.await_first_step()
        own = job.roosts_own()
        time.sleep(WARM_UP_SECONDS)
        for _ in range(BLOCKS):
            turns = {signal.SIGCONT: [], signal.SIGSTOP: []}
            for number in [*turns, *reversed(turns)] * (TURNS_IN_A_BLOCK // 4):
                job.send(number, own)
                turns[number].append(job.watch_turn())
            ratios.append(100 * rate(turns[signal.SIGCONT]) / rate(turns[signal.SIGSTOP]))
    ratio = estimate(ratios, "%")
    print(f"with Roost's {len(own)} processes running: {ratio.show()}  (95% confidence)")
    return ratio


def seconds_to_first_step(launchers, folder):
    figures = []
    for launcher in launchers:
        argv, started = [*launcher, PROGRAMS / "first_ddp_step.py"], time.time()
        done = subprocess.run(
            argv, cwd=folder, env=environment(folder), capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"the job failed:\n{done.stdout}{done.stderr}")
        figures.append(float(re.search(r"first step at ([\d.]+)", done.stdout)[1]) - started)
    return figures


def compare(measure, unit, roost, peer, rounds):
    """Prints both, and returns Roost's figure as a percentage of the peer's."""
    pairs = []
    for number in range(rounds):
        order = -1 if number % 2 else 1
        with tempfile.TemporaryDirectory() as folder:
            pairs.append(measure([roost, peer][::order], Path(folder))[::order])
        print(f"round {number + 1}: {pairs[-1][0]:.2f} and {pairs[-1][1]:.2f} {unit}", flush=True)
    for name, figures in zip(
        ("roost train", Path(peer[0]).name), zip(*pairs, strict=True), strict=True
    ):
        print(f"{name:<12} {estimate(figures, unit).show()}")
    ratio = estimate([100 * ours / theirs for ours, theirs in pairs], "%")
    print(f"{'ratio':<12} {ratio.show()}  (95% confidence; load {os.getloadavg()[0]:.1f})")
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", required=True, type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("only", nargs="?", choices=["throughput", "overhead", "start"])
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("an interval takes at least 2 rounds")
    tools = os.path.dirname(args.python)
    roost = [sys.executable, "-m", "roost", "train", "--python", args.python, "--per-node", RANKS]
    met = True
    ours = [*roost, "--framework=horovod", "script"]
    if args.only in (None, "overhead"):
        ratio = overhead(ours)
        met &= ratio.value >= 98
    if args.only in (None, "throughput"):
        bare = [f"{tools}/mpirun", "-n", RANKS, args.python]
        ratio = compare(steps_per_second, "steps/s", ours, bare, args.rounds)
        met &= ratio.value >= 98
    if args.only in (None, "start"):
        bare = [f"{tools}/torchrun", "--nproc-per-node", RANKS]
        ratio = compare(seconds_to_first_step, "s", [*roost, "script"], bare, args.rounds)
        met &= ratio.value <= 100
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
