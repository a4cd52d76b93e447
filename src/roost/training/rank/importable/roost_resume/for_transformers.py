"""Resumes Hugging Face's `Trainer`, which finds its place in the data by itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

from .training import Training

_STATE = "trainer_state.json"


class _HadEndedError(Exception):
    """Leaves `train` once it has loaded a final checkpoint. It would take one more step."""


def wrap_train(module: ModuleType) -> None:
    train: Callable[..., Any] = module.Trainer.train
    callback_class = type("RoostResume", (_Hooks, module.TrainerCallback), {})

    @wraps(train)
    def resumed_train(
        trainer: Any,
        resume_from_checkpoint: Any = None,
        trial: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if trial is not None:  # A search has its own idea of which trial comes next.
            return train(trainer, resume_from_checkpoint, trial, *args, **kwargs)
        training = Training()
        training.begin(trainer.args.device)
        callback = callback_class(trainer, training)
        trainer.add_callback(callback)
        if found := training.found:
            inner = "" if found.link else f"checkpoint-{found.step}"
            resume_from_checkpoint = os.path.join(training.path, inner)
        try:
            output = train(trainer, resume_from_checkpoint, None, *args, **kwargs)
        except _HadEndedError:
            trainer.is_in_train = False
            training.restore_random()
            return training.notes["output"]
        finally:
            trainer.remove_callback(callback)
        step, steps = trainer.state.global_step, trainer.state.max_steps
        training.finish(step, callback.write, output=output, stopped_early=step < steps)
        return output

    module.Trainer.train = resumed_train


class _Hooks:
    """The callback. It saves ahead of a step, when all that belongs to the last one is done."""

    def __init__(self, trainer: Any, training: Training) -> None:
        self._trainer, self._training = trainer, training

    def on_train_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        notes = self._training.notes
        if "output" in notes and (notes["stopped_early"] or state.global_step >= state.max_steps):
            raise _HadEndedError

    def on_step_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if self._training.found and not self._training.found.link:
            self._training.restore_random()
        if self._training.is_due():
            self._training.save(state.global_step, self.write)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not (args.save_only_model or control.should_training_stop):
            folder = os.path.join(args.output_dir, f"checkpoint-{state.global_step}")
            self._training.wait_for_all()
            self._training.link(state.global_step, folder, os.path.join(folder, _STATE))

    def write(self, folder: str) -> None:
        """Save as for `save_steps`. `control.should_save` would wait for any evaluation first."""
        trainer = self._trainer
        with _changed(
            trainer.args,
            output_dir=folder,
            save_strategy="no",
            save_only_model=False,
            save_total_limit=None,
            push_to_hub=False,
        ):
            trainer._save_checkpoint(trainer.model_wrapped, None)


@contextmanager
def _changed(arguments: Any, **values: Any) -> Iterator[None]:
    before = {name: getattr(arguments, name) for name in values}
    vars(arguments).update(values)
    try:
        yield
    finally:
        vars(arguments).update(before)
