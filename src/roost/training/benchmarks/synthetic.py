"""Times training steps on one batch of random images."""

from __future__ import annotations

import os
import sys
import time
from importlib import import_module
from typing import Protocol, SupportsFloat

from . import options


class Trainer(Protocol):
    """One rank's model and batch, in one framework."""

    rank: int
    ranks: int
    description: str

    def step(self) -> SupportsFloat:
        """Start training on one batch, and return its loss. Reading that waits for the step."""

    def weights_agree(self) -> bool:
        """Whether the ranks have the same weights. Every rank must call it."""

    def close(self) -> None:
        """Shut down the framework's communication."""


def main(argv: list[str]) -> int:
    chosen = options.parse(argv)
    if chosen.no_cuda:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    module = ".on_torch" if os.environ.get("ROOST_TRAIN_FRAMEWORK") == "torch" else ".on_horovod"
    trainer: Trainer = import_module(module, __package__).Trainer(chosen)
    if trainer.ranks != int(os.environ.get("WORLD_SIZE", trainer.ranks)):
        sys.exit("Each rank is alone: this mpirun does not belong to the MPI library in use")
    print(f"{chosen.model}, batch size {chosen.batch_size} per rank, {trainer.description}")
    _run(trainer, chosen.num_warmup_batches)
    images = chosen.batch_size * chosen.num_batches_per_iter * trainer.ranks
    for number in range(1, chosen.num_iters + 1):
        started = time.perf_counter()
        loss = _run(trainer, chosen.num_batches_per_iter)
        rate = images / (time.perf_counter() - started)
        print(f"throughput: {rate:.2f} images/s in iteration {number}, loss {loss:.4f}", flush=True)
    # A fast figure means nothing if the gradients were not really shared.
    if not trainer.weights_agree():
        sys.exit("The ranks ended with different weights")
    trainer.close()
    return 0


def _run(trainer: Trainer, batches: int) -> float:
    loss: SupportsFloat = 0.0
    for _ in range(batches):
        loss = trainer.step()
    return float(loss)
