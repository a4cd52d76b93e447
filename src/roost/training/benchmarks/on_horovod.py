"""The benchmark's training step, for TensorFlow and Horovod."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module
from typing import Any

from .options import TINY

tf = import_module("tensorflow")
hvd = import_module("horovod.tensorflow")


class Trainer:
    def __init__(self, chosen: argparse.Namespace) -> None:
        hvd.init()
        self.rank, self.ranks = hvd.rank(), hvd.size()
        if gpus := tf.config.list_physical_devices("GPU"):
            gpu = gpus[hvd.local_rank() % len(gpus)]
            tf.config.set_visible_devices(gpu, "GPU")
            tf.config.experimental.set_memory_growth(gpu, True)
        self.description = f"TensorFlow {tf.__version__} with Horovod on {'GPU' if gpus else 'CPU'}"
        self._model = _model(chosen.model)
        self._optimizer = tf.keras.optimizers.SGD(0.01)
        self._compression = hvd.Compression.fp16 if chosen.fp16_allreduce else hvd.Compression.none
        tf.random.set_seed(self.rank)
        shape = [side or 224 for side in self._model.input_shape[1:]]
        self._images = tf.random.uniform([chosen.batch_size, *shape])
        classes = self._model.output_shape[-1]
        self._labels = tf.random.uniform([chosen.batch_size], maxval=classes, dtype=tf.int64)
        hvd.broadcast_variables(self._model.variables, root_rank=0)
        self.step = self._train if chosen.eager else tf.function(self._train)

    def _train(self) -> Any:
        with tf.GradientTape() as tape:
            scores = self._model(self._images, training=True)
            losses = tf.keras.losses.sparse_categorical_crossentropy(self._labels, scores)
            loss = tf.reduce_mean(losses)
        tape = hvd.DistributedGradientTape(tape, compression=self._compression)
        weights = self._model.trainable_variables
        self._optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))  # noqa: B905
        return loss

    def weights_agree(self) -> bool:
        total = sum(float(tf.reduce_sum(weight)) for weight in self._model.trainable_variables)
        return len(set(hvd.allgather_object(f"{total:.4g}"))) == 1

    def close(self) -> None:
        hvd.shutdown()


def _model(name: str) -> Any:
    layers, applications = tf.keras.layers, tf.keras.applications
    if name.lower() == TINY.lower():
        return tf.keras.Sequential(
            [
                layers.Input((32, 32, 3)),
                layers.Conv2D(16, 3, strides=2, activation="relu"),
                layers.Conv2D(32, 3, strides=2, activation="relu"),
                layers.Flatten(),
                layers.Dense(10, activation="softmax"),
            ]
        )
    known = {model.lower(): model for model in dir(applications) if model[0].isupper()}
    if name.lower() not in known:
        sys.exit(f'There is no model "{name}"; choose from: {", ".join([TINY, *known.values()])}')
    return getattr(applications, known[name.lower()])(weights=None)
