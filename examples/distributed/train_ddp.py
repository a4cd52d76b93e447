"""PyTorch DDP that can be stopped at any step, and resumes as if it never had been.

roost train --per-node 2 script distributed/train_ddp.py
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import roost_stop
import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--save-every", type=int, default=50)
parser.add_argument("--pause", type=float, default=0, help="seconds a step, to try time limits")
args = parser.parse_args()

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
teacher = torch.randn(16, 4)
model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
checkpoint = Path(os.environ["ROOST_CHECKPOINT_DIR"], "state.pt")


def batch(step):
    """It depends only on the step and the rank, so a resumed job sees the same data."""
    generator = torch.Generator().manual_seed(step * ranks + rank)
    inputs = torch.randn(args.batch_size, 16, generator=generator)
    return inputs.to(device), (inputs @ teacher).argmax(1).to(device)


def save(step):
    if rank == 0:
        state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)  # A kill leaves the old one whole.


first_step = 0
if checkpoint.exists():
    state = torch.load(checkpoint, map_location=device)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    first_step = state["step"]
    print(f"resuming at step {first_step}")

shared_model = nn.parallel.DistributedDataParallel(model)
stop = roost_stop.Stop()
started = time.perf_counter()
for step in range(first_step, args.steps):
    if stop.agreed(step):
        save(step)
        print(f"stopping at step {step}")
        break
    if step % args.save_every == 0:
        save(step)
    inputs, labels = batch(step)
    loss = nn.functional.cross_entropy(shared_model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(args.pause)
    if step % 20 == 0:
        print(f"step {step} loss {loss.item():.4f}")
        if step >= first_step + 20:
            rate = 20 * args.batch_size * ranks / (time.perf_counter() - started)
            print(f"throughput: {rate:.1f} samples/s")
        started = time.perf_counter()
else:
    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    print(f"weights {hashlib.sha256(repr(weights).encode()).hexdigest()}")
dist.barrier()
dist.destroy_process_group()
