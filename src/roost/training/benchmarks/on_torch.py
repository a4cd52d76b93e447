"""The benchmark's training step, for PyTorch's DistributedDataParallel."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .options import TINY

torch = import_module("torch")
nn, distributed = torch.nn, import_module("torch.distributed")

# Blocks in each stage. These are built here, since torchvision is often not installed.
_RESNETS = {"ResNet50": (3, 4, 6, 3), "ResNet101": (3, 4, 23, 3), "ResNet152": (3, 8, 36, 3)}


class Trainer:
    def __init__(self, chosen: argparse.Namespace) -> None:
        device, backend, name = torch.device("cpu"), "gloo", "CPU"
        if torch.cuda.is_available():
            gpus = torch.cuda.device_count()
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True
            name = torch.cuda.get_device_name(device)
            if int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus:  # NCCL refuses ranks that share one.
                backend = "nccl"
        distributed.init_process_group(backend)
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
        self.description = f"PyTorch {torch.__version__} with DDP over {backend} on {name}"
        torch.manual_seed(self.rank)
        model, side, classes = _model(chosen.model)
        self._model = nn.parallel.DistributedDataParallel(model.to(device))
        if chosen.fp16_allreduce:
            hooks = import_module("torch.distributed.algorithms.ddp_comm_hooks.default_hooks")
            self._model.register_comm_hook(None, hooks.fp16_compress_hook)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=0.01)
        self._images = torch.rand(chosen.batch_size, 3, side, side, device=device)
        self._labels = torch.randint(classes, (chosen.batch_size,), device=device)

    def step(self) -> Any:
        self._optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self._model(self._images), self._labels)
        loss.backward()
        self._optimizer.step()
        return loss.detach()

    def weights_agree(self) -> bool:
        own = torch.stack([weight.detach().sum() for weight in self._model.parameters()])
        first = own.clone()
        distributed.broadcast(first, 0)
        return bool(torch.allclose(own, first, atol=1e-4, equal_nan=True))

    def close(self) -> None:
        distributed.destroy_process_group()


class _Bottleneck(nn.Module):  # type: ignore[misc, name-defined]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _normed(inputs, width, 1),
            nn.ReLU(inplace=True),
            _normed(width, width, 3, stride),
            nn.ReLU(inplace=True),
            _normed(width, 4 * width, 1),
        )
        fits = inputs == 4 * width and stride == 1
        self.shortcut = nn.Identity() if fits else _normed(inputs, 4 * width, 1, stride)

    def forward(self, images: Any) -> Any:
        return torch.relu_(self.body(images) + self.shortcut(images))


def _normed(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _resnet(depths: tuple[int, ...]) -> Any:
    layers, inputs = [_normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(_Bottleneck(inputs, 64 << stage, 2 if stage and not block else 1))
            inputs = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def _model(name: str) -> tuple[Any, int, int]:
    """The model, the side of its images and its number of classes."""
    if name.lower() == TINY.lower():
        features = [nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
        return nn.Sequential(*features, nn.Flatten(), nn.Linear(32 * 7 * 7, 10)), 32, 10
    for known, depths in _RESNETS.items():
        if name.lower() == known.lower():
            return _resnet(depths), 224, 1000
    if find_spec("torchvision"):
        models = import_module("torchvision.models")
        if name.lower() in models.list_models(models):
            return models.get_model(name.lower()), 224, 1000
    choices = ", ".join([TINY, *_RESNETS])
    sys.exit(f'There is no model "{name}"; choose from: {choices}, or torchvision\'s if installed')
