"""TensorFlow with Horovod that can be stopped at any step, and resumes as if it never had been.

roost train --per-node 2 script distributed/train_horovod.py
"""

import argparse
import hashlib
import os
import time

import horovod.tensorflow as hvd
import roost_stop
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--save-every", type=int, default=50)
parser.add_argument("--pause", type=float, default=0, help="seconds a step, to try time limits")
args = parser.parse_args()

hvd.init()
if gpus := tf.config.list_physical_devices("GPU"):
    tf.config.set_visible_devices(gpus[hvd.local_rank()], "GPU")

tf.keras.utils.set_random_seed(0)
teacher = tf.random.stateless_normal([16, 4], seed=[0, 0])
layers = tf.keras.layers
model = tf.keras.Sequential([layers.Input(16), layers.Dense(64, "relu"), layers.Dense(4)])
optimizer = tf.keras.optimizers.SGD(0.05, momentum=0.9)
optimizer.build(model.trainable_variables)

state = tf.train.Checkpoint(model=model, optimizer=optimizer)
checkpoints = tf.train.CheckpointManager(state, os.environ["ROOST_CHECKPOINT_DIR"], max_to_keep=2)
if checkpoints.restore_or_initialize():
    print(f"resuming at step {int(optimizer.iterations)}")
hvd.broadcast_variables(model.variables + optimizer.variables, root_rank=0)


@tf.function
def train(seed):
    """The batch depends only on the step and the rank, so a resumed job sees the same data."""
    inputs = tf.random.stateless_normal([args.batch_size, 16], seed)
    labels = tf.argmax(inputs @ teacher, 1)
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(inputs))
        loss = tf.reduce_mean(losses)
    gradients = hvd.DistributedGradientTape(tape).gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))  # noqa: B905
    return loss


def save():
    if hvd.rank() == 0:
        checkpoints.save()


stop = roost_stop.Stop()
for step in range(int(optimizer.iterations), args.steps):
    if stop.agreed(step):
        save()
        print(f"stopping at step {step}")
        break
    if step % args.save_every == 0:
        save()
    loss = train(tf.constant([step + 1, hvd.rank()]))
    time.sleep(args.pause)
    if step % 20 == 0:
        print(f"step {step} loss {float(loss):.4f}")
else:
    weights = b"".join(weight.tobytes() for weight in model.get_weights())
    print(f"weights {hashlib.sha256(weights).hexdigest()}")
