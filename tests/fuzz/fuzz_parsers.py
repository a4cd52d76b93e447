"""Fuzzes one of the parsers in targets.py, with atheris (`pip install atheris`).

python -m tests.fuzz.fuzz_parsers TARGET -max_total_time=60 [libFuzzer's options] [FOLDER or FILE]
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["roost"]):
    from tests.fuzz.targets import TARGETS


def fuzz(target, options):
    def mutate(data, most_bytes, seed):
        rng = random.Random(seed)
        if rng.random() < 0.3:
            return atheris.Mutate(data, most_bytes)
        return target.mutate(data.decode(errors="replace"), rng).encode()[:most_bytes]

    with tempfile.TemporaryDirectory() as folder:
        seeds = [Path(folder, str(number)) for number in range(len(target.seeds))]
        for path, text in zip(seeds, target.seeds, strict=True):
            path.write_text(text)
        defaults = [f"-seed_inputs={','.join(map(str, seeds))}", "-max_len=2048", "-timeout=20"]
        atheris.Setup([sys.argv[0], *defaults, *options], target.run, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    fuzz(TARGETS[sys.argv[1]], sys.argv[2:])
