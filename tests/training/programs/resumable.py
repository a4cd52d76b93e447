"""Trains a small network, saves at the warning and every few steps, and resumes. For two ranks.

Each attempt may train only a share of the steps, so that the training lasts for ATTEMPTS of them.
usage: resumable.py ATTEMPTS OUTPUT
"""

import hashlib
import itertools
import os
import sys
import time
from pathlib import Path

import roost_stop
import torch
import torch.distributed as dist

STEPS, SAVE_EVERY = 420, 7
attempts, output = int(sys.argv[1]), Path(sys.argv[2])
attempt = int(os.environ["ROOST_JOB_ATTEMPT"])
checkpoint = Path(os.environ["ROOST_CHECKPOINT_DIR"], "state.pt")

dist.init_process_group("gloo")
stop, rank = roost_stop.Stop(), dist.get_rank()
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
momenta, first = [torch.zeros_like(weights) for weights in model.parameters()], 0
if checkpoint.exists():
    state, momenta, first = torch.load(checkpoint)
    model.load_state_dict(state)


def save(step):
    if rank == 0:
        torch.save((model.state_dict(), momenta, step), checkpoint.with_suffix(".tmp"))
        checkpoint.with_suffix(".tmp").replace(checkpoint)


def train(step):
    generator = torch.Generator().manual_seed(2 * step + rank)
    inputs = torch.randn(16, 8, generator=generator)
    model.zero_grad()
    (model(inputs) - inputs.sin().sum(1, keepdim=True)).square().mean().backward()
    with torch.no_grad():
        for number, weights in enumerate(model.parameters()):
            dist.all_reduce(weights.grad)
            weights -= 0.005 * momenta[number].mul_(0.9).add_(weights.grad)


if rank == 0:
    print(f"attempt {attempt} begins at step {first}")
    (output / f"began-{attempt}").write_text(f"{os.environ['SLURM_JOB_ID']} {first}")
step = first
for turn in itertools.count():
    if step == STEPS or stop.agreed(turn):
        break
    if step < STEPS * attempt // attempts:
        train(step)
        step += 1
        if step % SAVE_EVERY == 0:
            save(step)
    time.sleep(0.05 * (attempt < attempts))
save(step)
if step == STEPS and rank == 0:
    weights = b"".join(weights.detach().numpy().tobytes() for weights in model.parameters())
    (output / "weights").write_text(hashlib.sha256(weights).hexdigest())
