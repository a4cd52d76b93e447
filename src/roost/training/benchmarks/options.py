"""The benchmark's options. Roost reads them too, to refuse bad ones before anything starts."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

TINY = "Tiny"


class OptionError(Exception):
    """An option that the benchmark does not have, or a bad value for one."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(message)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="roost train synthetic-benchmark")
    parser.description = "Trains on random images, and measures images per second."
    parser.add_argument(
        "--model",
        default="ResNet50",
        help=f"a Keras application or torchvision model, or {TINY} (default: %(default)s)",
    )
    for name, least, default, meaning in (
        ("--batch-size", 1, 32, "images in one rank's batch"),
        ("--num-warmup-batches", 0, 10, "batches before timing starts"),
        ("--num-batches-per-iter", 1, 10, "batches in one timed iteration"),
        ("--num-iters", 1, 10, "timed iterations"),
    ):
        text = f"{meaning} (default: {default})"
        count = partial(_at_least, least)
        parser.add_argument(name, type=count, default=default, metavar="N", help=text)
    for name, meaning in (
        ("--fp16-allreduce", "send gradients at half precision"),
        ("--eager", "run TensorFlow eagerly, as PyTorch always is"),
        ("--no-cuda", "train on the CPU even where there is a GPU"),
    ):
        parser.add_argument(name, action="store_true", help=meaning)
    return parser.parse_args(arguments)


def _at_least(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"must be a whole number, at least {least}")
    return int(text)
