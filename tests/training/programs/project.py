"""The models and data of the recipes in docs/resuming.md. They are tiny, and have dropout.

Each rank notes the samples that it trains on in `seen-RANK`. When the last rank has noted AT
batches, it runs the Python in THEN, once.
"""

import os
import signal  # noqa: F401 (for THEN)
import sys
import time
from pathlib import Path

import torch

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
per_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
nodes, on_cpu = ranks // per_node, True
torch.manual_seed(0)
# Seven batches an epoch, so that the last one accumulates alone.
samples = torch.cat([torch.arange(56 * ranks)[:, None], torch.randint(128, (56 * ranks, 3))], 1)
dataset = [{"input_ids": row, "labels": row} for row in samples]
loader = torch.utils.data.DataLoader(
    samples, batch_size=8, shuffle=True, num_workers=int(os.environ.get("WORKERS", 0))
)


def note(batch):
    with open(f"seen-{rank}", "a") as file:
        print(*batch[:, 0].tolist(), file=file)
    if "AT" in os.environ and not os.path.exists("interrupted"):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        count = Path(f"seen-{rank}").read_text().count("\n")
        if rank == ranks - 1 and count == int(os.environ["AT"]):
            Path("interrupted").touch()
            exec(os.environ["THEN"])


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.out = torch.nn.Embedding(128, 4), torch.nn.Linear(4, 128)

    def forward(self, batch):
        if self.training:
            note(batch)
        hidden = torch.nn.functional.dropout(self.embedding(batch[:, 0]), 0.2, self.training)
        return torch.nn.functional.cross_entropy(self.out(hidden), batch[:, 1])


model = Net()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)


def train_step(accelerator, model, optimizer, batch):
    with accelerator.accumulate(model):
        accelerator.backward(model(batch))
        optimizer.step()
        optimizer.zero_grad()


def make_model():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 128, "n_positions": 4, "n_embd": 8, "n_layer": 1, "n_head": 1}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    embedding = model.transformer.wte
    embedding.register_forward_pre_hook(lambda it, given: note(*given) if it.training else None)
    return model


if lightning := sys.modules["__main__"].__dict__.get("L"):

    class LitModel(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, batch):
            return self.net(batch)

        def validation_step(self, batch):
            self.log("val_loss", self.net(batch), sync_dist=True)

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=0.01)
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]
