"""Resumes Lightning's `Trainer`, under either of its package's names."""

from __future__ import annotations

import inspect
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import islice
from types import ModuleType
from typing import Any

from . import random_state
from .training import Training

_FILE = "lightning.ckpt"


def wrap_fit(module: ModuleType) -> None:
    fit: Callable[..., Any] = module.Trainer.fit
    save_checkpoint: Callable[..., Any] = module.Trainer.save_checkpoint
    callback_class = type("RoostResume", (_Hooks, module.Callback), {})
    signature = inspect.signature(fit)

    @wraps(fit)
    def resumed_fit(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        call, training = signature.bind(trainer, *args, **kwargs), Training()
        if found := training.found:
            path = training.path if found.link else os.path.join(training.path, _FILE)
            call.arguments["ckpt_path"] = path
            if "weights_only" in signature.parameters:  # The program itself wrote it.
                call.arguments["weights_only"] = False
        callback = callback_class(training, save_checkpoint)
        trainer.callbacks.append(callback)
        try:
            return fit(*call.args, **call.kwargs)
        finally:
            trainer.callbacks = [other for other in trainer.callbacks if other is not callback]

    @wraps(save_checkpoint)
    def noted_save(
        trainer: Any, filepath: Any, weights_only: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        save_checkpoint(trainer, filepath, weights_only, *args, **kwargs)
        for callback in trainer.callbacks:
            if isinstance(callback, _Hooks) and not weights_only:
                callback.link(trainer, os.fspath(filepath))

    module.Trainer.fit, module.Trainer.save_checkpoint = resumed_fit, noted_save


class _Hooks:
    """The callback. It saves ahead of a step, when validation and the like have had their turn."""

    def __init__(self, training: Training, save_checkpoint: Callable[..., Any]) -> None:
        self._training, self._save_checkpoint = training, save_checkpoint
        self._handlers: dict[int, Any] = {}
        self._place: dict[str, Any] = {}  # in the data: the epoch, its shuffle, and the batch
        self._is_training = self._has_stateful_data = False

    def on_fit_start(self, trainer: Any, _: Any) -> None:
        self._training.begin(trainer.strategy.root_device)
        self._handlers = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGUSR1)}
        self._place = {"epoch": 0, "shuffle": random_state.capture(), "batch": 0}
        trainer.should_stop |= self._training.notes.get("stopped_early", False)

    def on_train_start(self, trainer: Any, _: Any) -> None:
        # Lightning's own would end the ranks without saving, or call `scontrol requeue`.
        for number, handler in self._handlers.items():
            if handler is not None:
                signal.signal(number, handler)
        self._is_training = True
        self._has_stateful_data = any(hasattr(x, "load_state_dict") for x in _loaders(trainer))
        if self._training.found and not self._has_stateful_data:
            self._find_place(trainer, self._training.notes)

    def on_train_epoch_start(self, trainer: Any, _: Any) -> None:
        # The first epoch's iterator was made before this hook.
        if trainer.current_epoch != self._place["epoch"]:
            shuffle = random_state.capture(_generators(trainer))
            self._place = {"epoch": trainer.current_epoch, "shuffle": shuffle, "batch": 0}

    def on_train_batch_start(self, trainer: Any, _: Any, batch: Any, index: int) -> None:
        if self._training.found:
            trainer.fit_loop._restarting = False  # Or the epoch ends without ReduceLROnPlateau.
            if index == self._training.notes["batch"] and self._is_in_saved_epoch(trainer):
                self._training.restore_random()
        if not self._has_stateful_data and index % trainer.accumulate_grad_batches == 0:
            self._save_if_due(trainer)
        self._place["batch"] = index + 1

    def on_train_batch_end(self, trainer: Any, _: Any, output: Any, batch: Any, index: int) -> None:
        """A stateful loader is saved here: ahead of a step, it has already given out the batch."""
        has_stepped = (index + 1) % trainer.accumulate_grad_batches == 0
        is_last = trainer.is_last_batch or trainer.global_step == trainer.max_steps
        if self._has_stateful_data and has_stepped and not is_last:
            self._save_if_due(trainer)

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        """Ahead of a step, take one off the loggers' step, which Lightning adds as it resumes."""
        progress = trainer.fit_loop.epoch_loop.batch_progress.current
        is_ahead_of_step = progress.ready > progress.started
        will_step = trainer.accumulate_grad_batches == 1 or trainer.is_last_batch
        if is_ahead_of_step and will_step and "loops" in checkpoint:
            checkpoint["loops"]["fit_loop"]["epoch_loop.state_dict"]["_batches_that_stepped"] -= 1

    def on_train_end(self, trainer: Any, _: Any) -> None:
        self._is_training = False
        notes = {**self._place, "stopped_early": trainer.should_stop}
        self._training.finish(trainer.global_step, self._writer(trainer), **notes)

    def on_fit_end(self, trainer: Any, _: Any) -> None:
        if self._training.found and self._training.found.is_final:
            self._training.restore_random()  # for what the program does next

    def link(self, trainer: Any, path: str) -> None:
        """Note a checkpoint of the program's own. One that an exception brought may be torn."""
        is_last = trainer.should_stop or trainer.global_step == trainer.max_steps
        if self._is_training and not is_last and not sys.exc_info()[1]:
            self._training.link(trainer.global_step, path, path, **self._place)

    def _save_if_due(self, trainer: Any) -> None:
        if self._training.is_due():
            self._training.save(trainer.global_step, self._writer(trainer), **self._place)

    def _writer(self, trainer: Any) -> Callable[[str], None]:
        def write(folder: str) -> None:
            self._save_checkpoint(trainer, os.path.join(folder, _FILE), False)
            trainer.strategy.checkpoint_io.teardown()  # It waits for a write in the background.

        return write

    def _find_place(self, trainer: Any, notes: dict[str, Any]) -> None:
        """Start the data anew, in the epoch's order and at its batch. Lightning starts at 0."""
        generators = _generators(trainer)
        if self._is_in_saved_epoch(trainer):
            self._place = {name: notes[name] for name in self._place}
        else:  # The checkpoint is of an epoch's end.
            self._place = {"epoch": trainer.current_epoch, "shuffle": notes["random"], "batch": 0}
        for generator in generators:
            generator.manual_seed(generator.initial_seed())
        random_state.restore(self._place["shuffle"], generators)
        _restart_data(trainer, self._place["batch"])
        if self._place["batch"] >= trainer.num_training_batches:
            self._training.restore_random()  # for the next epoch's shuffle
        warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before")

    def _is_in_saved_epoch(self, trainer: Any) -> bool:
        return bool(trainer.current_epoch == self._training.notes["epoch"])


def _loaders(trainer: Any) -> list[Any]:
    return list(trainer.fit_loop._combined_loader.flattened)


def _samplers(loader: Any) -> list[Any]:
    batch_sampler = getattr(loader, "batch_sampler", None)
    return [getattr(loader, "sampler", None), getattr(batch_sampler, "sampler", None)]


def _generators(trainer: Any) -> list[Any]:
    owners = (owner for loader in _loaders(trainer) for owner in (loader, *_samplers(loader)))
    found = (getattr(owner, "generator", None) for owner in owners)
    return [each for each in found if isinstance(each, sys.modules["torch"].Generator)]


def _restart_data(trainer: Any, skipped: int) -> None:
    """Make a new iterator for the epoch, without its first batches."""
    fetcher, loaders = trainer.fit_loop._data_fetcher, _loaders(trainer)
    for sampler in (sampler for loader in loaders for sampler in _samplers(loader)):
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(trainer.current_epoch)
    data, loader = sys.modules["torch.utils.data"], loaders[0]
    is_indexed = (
        len(loaders) == 1
        and isinstance(loader, data.DataLoader)
        and not isinstance(loader.dataset, data.IterableDataset)
        and loader.batch_sampler is not None
    )
    if is_indexed:
        batch_sampler = loader.batch_sampler
        vars(loader).update(batch_sampler=_SkipOnce(batch_sampler, skipped), _iterator=None)
        iter(fetcher)
        vars(loader).update(batch_sampler=batch_sampler)
    else:
        iter(fetcher)
        for _ in zip(range(skipped), fetcher):  # noqa: B905 (Python 3.9)
            fetcher.fetched -= 1  # Lightning adds them itself.
    fetcher.iterator = _with_random_state(random_state.capture(), fetcher.iterator)


def _with_random_state(state: dict[str, Any], batches: Any) -> Iterator[Any]:
    """A sampler shuffles at its first batch, and Lightning draws a number before that."""
    random_state.restore(state)
    with suppress(StopIteration):
        while True:
            yield next(batches)  # `iter` would start them again.


class _SkipOnce:
    """A batch sampler that leaves out the first batches of one epoch, which are then not loaded."""

    def __init__(self, batch_sampler: Any, skipped: int) -> None:
        self._batch_sampler, self._skipped = batch_sampler, skipped

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        skipped, self._skipped = self._skipped, 0  # Persistent workers keep this sampler.
        yield from islice(self._batch_sampler, skipped, None)
