"""Resumes a loop that is written with Accelerate."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import random_state

if TYPE_CHECKING:
    from .training import Training


class Batches:
    """Stands in for a loader, and counts its batches in `step`."""

    def __init__(self, loader: Any) -> None:
        self.loader: Any = loader.loader if isinstance(loader, Batches) else loader
        self.step = 0

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            yield batch
            self.step += 1

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)


def plain_epochs(loader: Any, count: int) -> Iterator[tuple[int, Any]]:
    batches = Batches(loader)
    return ((epoch, batches) for epoch in range(count))


def resumed_epochs(accelerator: Any, loader: Any, count: int) -> Iterator[tuple[int, Any]]:
    from .training import Training

    if not hasattr(loader, "set_epoch"):
        raise TypeError("roost_resume.epochs needs the loader that accelerator.prepare returned")
    training = Training()
    training.begin(accelerator.device)
    batches = _ResumedBatches(accelerator, loader, training)
    if training.found:
        _without_naming(accelerator, accelerator.load_state, training.path)
        batches.epoch, batches.step = training.notes["epoch"], training.found.step
    optimizers = import_module("torch.optim.optimizer")
    with optimizers.register_optimizer_step_post_hook(batches.note_optimizer_step):
        while batches.epoch < count:
            yield batches.epoch, batches
            batches.epoch += 1
    if not (training.found and training.found.is_final and training.found.step == batches.step):
        shuffle = random_state.capture(batches.generators)
        training.finish(batches.step, batches.write, epoch=batches.epoch, shuffle=shuffle, batch=0)


class _ResumedBatches(Batches):
    """Starts where the checkpoint was saved, and saves ahead of a batch when that is due."""

    def __init__(self, accelerator: Any, loader: Any, training: Training) -> None:
        super().__init__(loader)
        self.epoch = 0
        self._accelerator, self._training = accelerator, training
        self._saved_place = training.notes
        self._has_stepped = True
        found = (getattr(loader, name, None) for name in ("synchronized_generator", "generator"))
        self.generators = [x for x in found if isinstance(x, sys.modules["torch"].Generator)]

    def __iter__(self) -> Iterator[Any]:
        loader, index = self.loader, 0
        is_stateful = getattr(loader, "use_stateful_dataloader", False)  # It finds its own place.
        if self._training.found:
            loader.set_epoch(self.epoch)
        if place := self._saved_place:
            self._saved_place, index = {}, place["batch"]
            random_state.restore(place["shuffle"], self.generators)
            if index and not is_stateful:
                loader = self._accelerator.skip_first_batches(loader, index)
        shuffle = random_state.capture(self.generators)
        for batch in loader:
            if self._training.found and not self._training.found.is_final:
                self._training.restore_random()
            if not is_stateful:
                self._save_if_due(shuffle, index)
            self._has_stepped = False
            yield batch
            self.step, index = self.step + 1, index + 1
            if is_stateful and not loader.end_of_dataloader:
                self._save_if_due(shuffle, index)

    def note_optimizer_step(self, *_: Any) -> None:
        self._has_stepped = True

    def write(self, folder: str) -> None:
        _without_naming(self._accelerator, self._accelerator.save_state, folder)

    def _save_if_due(self, shuffle: dict[str, Any], index: int) -> None:
        """Save only when no gradients have accumulated, since those are not saved."""
        accelerator = self._accelerator
        is_deepspeed = accelerator.distributed_type == "DEEPSPEED"  # It steps by itself.
        has_stepped = accelerator.sync_gradients if is_deepspeed else self._has_stepped
        if has_stepped and self._training.is_due():
            self._training.save(
                self.step, self.write, epoch=self.epoch, shuffle=shuffle, batch=index
            )


def _without_naming(accelerator: Any, act: Any, folder: str) -> None:
    """Have Accelerate use this folder, and leave the numbering of the program's own alone."""
    project = accelerator.project_configuration
    before = project.automatic_checkpoint_naming, project.iteration
    project.automatic_checkpoint_naming = False
    act(folder)
    project.automatic_checkpoint_naming, project.iteration = before
