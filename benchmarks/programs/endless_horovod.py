"""Trains a small network, and notes in a file when each step ends, until that file is gone."""

import itertools
import os
import sys
import time

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
layers = tf.keras.layers
model = tf.keras.Sequential(
    [
        layers.Input((32, 32, 3)),
        layers.Conv2D(16, 3, strides=2, activation="relu"),
        layers.Conv2D(32, 3, strides=2, activation="relu"),
        layers.Flatten(),
        layers.Dense(10, activation="softmax"),
    ]
)
optimizer = tf.keras.optimizers.SGD(0.01)
images = tf.random.uniform([128, 32, 32, 3])
labels = tf.random.uniform([128], maxval=10, dtype=tf.int64)
hvd.broadcast_variables(model.variables, root_rank=0)


@tf.function
def train():
    with tf.GradientTape() as tape:
        scores = model(images, training=True)
        loss = tf.reduce_mean(tf.keras.losses.sparse_categorical_crossentropy(labels, scores))
    weights = model.trainable_variables
    gradients = hvd.DistributedGradientTape(tape).gradient(loss, weights)
    optimizer.apply_gradients(zip(gradients, weights))  # noqa: B905
    return loss


with open(sys.argv[1], "r+", buffering=1) as step_ends:
    for step in itertools.count():
        loss = float(train())
        if hvd.rank() == 0:
            print(time.monotonic(), file=step_ends)
        if step % 25 == 0:
            print(f"step {step}: loss {loss:.4f}", flush=True)
            if not hvd.broadcast_object(os.path.exists(sys.argv[1])):
                break
