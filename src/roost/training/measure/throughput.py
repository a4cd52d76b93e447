"""Reads throughput from the ranks' output, and says how sure the figure is."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, stdev

from msgspec import Struct

_NUMBER = r"(\d{1,20}(?:\.\d+)?(?:[eE][-+]?\d{1,2})?)"
_SAMPLE = re.compile(rf"throughput: {_NUMBER} ([\w./-]+)")
_CNN_TOTAL = re.compile(rf"total images/sec: {_NUMBER}")
_CNN_STEP = re.compile(rf"images/sec: {_NUMBER} \+/- {_NUMBER}")
_NORMAL_95 = 1.96
# Student's t for a two-sided 95% interval, from one degree of freedom up.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Estimate(Struct, frozen=True):
    value: float
    margin: float | None  # half of the 95% confidence interval; None from a single sample
    unit: str

    def show(self, divisor: int = 1) -> str:
        margin = "" if self.margin is None else f" ± {show_number(self.margin / divisor)}"
        return f"{show_number(self.value / divisor)}{margin} {self.unit}"


def show_number(number: float) -> str:
    return f"{number:.1f}" if number >= 10 or not number else f"{number:.3g}"


def t_95(freedom: int) -> float:
    return _T_95[freedom - 1] if freedom <= len(_T_95) else _NORMAL_95 + 2.6 / freedom


def estimate(samples: Sequence[float], unit: str) -> Estimate:
    count = len(samples)
    margin = t_95(count - 1) * stdev(samples) / math.sqrt(count) if count > 1 else None
    return Estimate(fmean(samples), margin, unit)


class Meter:
    """Collects samples of the whole job's rate: rank 0's `throughput: NUMBER UNIT` lines."""

    def __init__(self, kind: str, ranks: int) -> None:
        self._is_cnn, self._ranks = kind == "cnn-benchmark", ranks
        self._samples: dict[str, list[float]] = {}
        self._cnn_error: float | None = None

    def read(self, rank: int, lines: Sequence[str]) -> None:
        for line in lines:
            if not self._is_cnn:
                if rank == 0 and (sample := _SAMPLE.match(line)):
                    self._samples.setdefault(sample[2], []).append(float(sample[1]))
            elif total := _CNN_TOTAL.search(line):
                self._samples.setdefault("images/s", []).append(float(total[1]))
            elif rank == 0 and (step := _CNN_STEP.search(line)):
                self._cnn_error = float(step[2])

    def result(self) -> Estimate | None:
        """The mean rate, in the first unit that was reported."""
        if not self._samples:
            return None
        unit, samples = next(iter(self._samples.items()))
        if not self._is_cnn:
            return estimate(samples, unit)
        # Every rank prints the whole job's total, but the standard error of its own share.
        error = self._cnn_error
        margin = None if error is None else _NORMAL_95 * error * self._ranks
        return Estimate(fmean(samples), margin, unit)
