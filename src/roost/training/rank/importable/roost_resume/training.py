"""What the libraries share: when the ranks save, and how they do so together."""

from __future__ import annotations

import itertools
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import roost_stop

from . import random_state
from .checkpoints import Checkpoint, Checkpoints, Link, stamp

# A vote waits for the GPU, so the ranks hold one about this often, and not at every quick step.
_VOTE_SECONDS = 0.5
_MOST_STEPS_BETWEEN_VOTES = 32
_PERIOD_VARIABLE = "ROOST_CHECKPOINT_SECONDS"
_DEFAULT_PERIOD = 600.0
_TRAINING_PER_SAVING = 100


def _chosen_period() -> float | None:
    if not (text := os.environ.get(_PERIOD_VARIABLE, "").strip()):
        return None
    if not text.replace(".", "", 1).isdecimal():
        sys.exit(
            f'roost_resume: {_PERIOD_VARIABLE} is "{text}"; give a number of seconds, like 600'
        )
    return float(text) or math.inf


_period = _chosen_period()
_numbers = itertools.count(1)


class _Listener:
    """Hears the warning from the import on, and gives `roost_stop` the ranks' answer."""

    def __init__(self) -> None:
        self._vote: Callable[[bool], bool] = bool
        self._stop = roost_stop.Stop(any_rank=lambda warned: self._vote(warned))

    def must_stop(self, vote: Callable[[bool], bool]) -> bool:
        self._vote = vote
        return bool(self._stop.agreed(0))


_listener = _Listener()


class Training:
    """One call of `fit`, `train` or `epochs`. Every rank calls its methods at the same steps.

    `found` is the checkpoint to resume from, and `path` is what the library must load.
    """

    def __init__(self) -> None:
        name = filter(None, ["training", os.environ.get("ROOST_TRAIN_NAME"), str(next(_numbers))])
        self._checkpoints = Checkpoints(Path(os.environ["ROOST_CHECKPOINT_DIR"], "-".join(name)))
        self.found: Checkpoint | None = None
        self.path = ""
        if newest := self._checkpoints.newest():
            entry, self.found = newest
            self.path = self.found.link.path if self.found.link else str(entry)
        self.notes: dict[str, Any] = {}  # this rank's, from `begin` on
        self._torch, self._distributed = sys.modules["torch"], sys.modules["torch.distributed"]
        self._rank, self._ranks, self._device = 0, 1, None
        self._must_stop = self._is_time = False
        self._steps_to_vote = self._steps_between_votes = 1
        self._voted_at = self._saved_at = time.monotonic()
        self._period = _period or _DEFAULT_PERIOD
        self._random_to_restore: dict[str, Any] | None = None

    def begin(self, device: Any) -> None:
        """Call this once the ranks can reach each other, with the device to send from."""
        self._device = device
        if self._distributed.is_available() and self._distributed.is_initialized():
            self._rank = self._distributed.get_rank()
            self._ranks = self._distributed.get_world_size()
        elif int(os.environ["WORLD_SIZE"]) > 1:
            raise RuntimeError(
                f"each of the {os.environ['WORLD_SIZE']} ranks is training alone. Give Lightning "
                "devices and num_nodes; without GPUs, give Trainer use_cpu and Accelerator cpu"
            )
        if len(set(paths := self._gather(self.path))) > 1:
            raise RuntimeError(
                f"the ranks found different checkpoints, {sorted(set(paths))}; "
                "ROOST_CHECKPOINT_DIR must be on a file system that all nodes share"
            )
        if self.found:
            self.notes = self.found.notes[self._rank % len(self.found.notes)]
            if len(self.found.notes) == self._ranks:
                self._random_to_restore = self.notes["random"]
            what = "training had ended" if self.found.is_final else "resuming"
            self._say(f"{what} at step {self.found.step}, from {self.path}")

    def restore_random(self) -> None:
        """Put the generators back as they were at the save. Only the first call does anything."""
        if self._random_to_restore:
            random_state.restore(self._random_to_restore)
            self._random_to_restore = None

    def is_due(self) -> bool:
        """Whether to `save` now. Call it between any two steps of the optimizer."""
        self._steps_to_vote -= 1
        if self._steps_to_vote > 0:
            return False
        self._must_stop = _listener.must_stop(self._vote)
        return self._must_stop or self._is_time

    def _vote(self, warned: bool) -> bool:
        """Agree whether a rank was warned, whether it is time to save, and when to vote next."""
        now = time.monotonic()
        mine = [warned, now - self._saved_at >= self._period, now - self._voted_at]
        any_warned, is_time, elapsed = self._highest(mine)
        fitting = int(_VOTE_SECONDS * self._steps_between_votes / max(elapsed, 1e-6))
        most = min(2 * self._steps_between_votes, _MOST_STEPS_BETWEEN_VOTES)
        self._steps_to_vote = self._steps_between_votes = max(1, min(fitting, most))
        self._voted_at, self._is_time = now, bool(is_time)
        return bool(any_warned)

    def save(self, step: int, write: Callable[[str], object], **notes: Any) -> None:
        """Have `write` fill a new checkpoint. If the warning has come, this ends the program."""
        began = time.monotonic()
        if step != (self.found.step if self.found else 0):
            self._save(step, write, notes, is_final=False)
        self._saved_at = self._voted_at = time.monotonic()
        took = self._saved_at - began
        self._period = _period or max(_DEFAULT_PERIOD, _TRAINING_PER_SAVING * took)
        if self._must_stop:
            self._say(f"stopping at step {step}; saving took {took:.1f} s")
            sys.exit(0)  # What follows the training in the program is for a finished one.

    def finish(self, step: int, write: Callable[[str], object], **notes: Any) -> None:
        """Save the end, so that a later attempt need not train again to get past it."""
        self._save(step, write, notes, is_final=True)

    def link(self, step: int, path: str, witness: str, **notes: Any) -> None:
        """Note a checkpoint that the program has just written itself, if every rank sees it."""
        link = Link(os.path.abspath(path), os.path.abspath(witness), stamp(witness))
        gathered = self._gather((link, {"random": random_state.capture(), **notes}))
        if self._rank == 0 and link.stamp and all(seen == link for seen, _ in gathered):
            checkpoint = Checkpoint(step, [notes for _, notes in gathered], link)
            self._checkpoints.publish(self._checkpoints.new_draft(step, is_link=True), checkpoint)

    def wait_for_all(self) -> None:
        self._highest([0])

    def _save(
        self, step: int, write: Callable[[str], object], notes: dict[str, Any], is_final: bool
    ) -> None:
        notes = {"random": random_state.capture(), **notes}
        draft = self._gather(self._checkpoints.new_draft(step) if self._rank == 0 else None)[0]
        write(str(draft))
        gathered = self._gather(notes)  # Every rank has then written its part.
        if self._rank == 0:
            self._checkpoints.publish(draft, Checkpoint(step, gathered, is_final=is_final))
        self.wait_for_all()
        random_state.restore(notes["random"])

    def _highest(self, values: list[float]) -> list[float]:
        if self._ranks == 1:
            return values
        tensor = self._torch.tensor(values, dtype=self._torch.float32, device=self._device)
        self._distributed.all_reduce(tensor, self._distributed.ReduceOp.MAX)
        return list(tensor.tolist())

    def _gather(self, value: Any) -> list[Any]:
        values = [value] * self._ranks
        if self._ranks > 1:
            self._distributed.all_gather_object(values, value)
        return values

    def _say(self, text: str) -> None:
        if self._rank == 0:
            print(f"\nroost_resume: {text}", flush=True)  # A progress bar may be on the line.
