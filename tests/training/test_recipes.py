"""The recipes of docs/resuming.md, with the real libraries, beside runs that nothing broke."""

import json
import os
import re
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest

from roost.training.node import START
from tests.training.steps import LOOP, horovod_python, python_of, user_environment

MANUAL = (Path(__file__).parents[2] / "docs" / "resuming.md").read_text()
LIGHTNING, TRAINER, ACCELERATE = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[:3]
RECIPES = {"lightning": LIGHTNING, "trainer": TRAINER, "accelerate": ACCELERATE}
OLD_NAME = LIGHTNING.replace("import lightning", "import pytorch_lightning")
QUIET = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
WARN = "os.kill(os.getpid(), signal.SIGUSR2)"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def changed(source, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def with_options(source, options):
    return re.sub(r"(max_epochs|num_train_epochs)=3", rf"\1=3, {options}", source)


class Program:
    """A program in a folder of its own, which `programs/forks.py` runs."""

    def __init__(self, forks, folder, source, ranks=1):
        self._forks, self.folder, self._ranks = forks, folder, ranks
        folder.mkdir()
        (folder / "train.py").write_text(source)

    def run(self, code=0, in_roost=True, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        shared = {"WORLD_SIZE": self._ranks, "LOCAL_WORLD_SIZE": self._ranks, **variables}
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GROUP_RANK": 0}
        shared |= {"TORCHELASTIC_RUN_ID": "test"}
        if in_roost:
            shared |= {"ROOST_TRAIN_NODE": self.folder, "ROOST_CHECKPOINT_DIR": "checkpoints"}
        ranks = [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in range(self._ranks)]
        ranks = [{name: str(value) for name, value in rank.items()} for rank in ranks]
        print(json.dumps([str(self.folder), ranks]), file=self._forks.stdin, flush=True)
        assert json.loads(self._forks.stdout.readline()) == [code] * self._ranks, self.log
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def seen(self):
        return [file.read_text().splitlines() for file in sorted(self.folder.glob("seen-*"))]

    @property
    def weights(self):
        """The bytes of the final tensors, or None while there are none."""
        if (file := self.folder / "final" / "model.safetensors").exists():
            return file.read_bytes()
        if (file := self.folder / "final.ckpt").exists():
            with zipfile.ZipFile(file) as archive:
                return [archive.read(name) for name in archive.namelist() if "/data/" in name]
        return None

    @property
    def checkpoints(self):
        return sorted(path.name for path in self.folder.glob("checkpoints/*/*"))


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    importable = Path(START).with_name("rank") / "importable"
    env = (
        user_environment(tmp_path_factory.mktemp("home")) | QUIET | {"PYTHONPATH": str(importable)}
    )
    command = [python_of("trainers"), LOOP.with_name("forks.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        yield process


@pytest.fixture
def pair(forks, tmp_path):
    """The program after an unbroken run outside Roost, and the same one yet to run."""

    def make(source, ranks=1, **variables):
        unbroken = Program(forks, tmp_path / "unbroken", source, ranks)
        unbroken.run(in_roost=False, **variables)
        assert unbroken.weights and not unbroken.checkpoints
        return unbroken, Program(forks, tmp_path / "broken", source, ranks)

    return make


def assert_alike(broken, unbroken):
    assert broken.seen == unbroken.seen, broken.log
    assert broken.weights == unbroken.weights, broken.log


@pytest.mark.parametrize("source", RECIPES.values(), ids=RECIPES)
def test_a_recipe_has_ten_lines(source):
    assert len(source.splitlines()) <= 10


@pytest.mark.usefixtures("slurm")
@pytest.mark.parametrize("source", [*RECIPES.values(), OLD_NAME], ids=[*RECIPES, "old-name"])
def test_a_recipe_resumes_after_a_preemption_on_two_nodes(pair, roost, source):
    """Slurm's SIGTERM reaches every process, the loaders' workers too, in the second epoch."""
    unbroken, broken = pair(source, ranks=2, WORKERS=1)
    env = QUIET | {"PYTHONPATH": str(LOOP.parent), "WORKERS": "1", "AT": "9", "PAUSE": "0.15"}
    env["THEN"] = """
os.system("scancel --signal=TERM $SLURM_JOB_ID")
while not os.path.exists(os.environ["ROOST_TRAIN_NODE"] + "/warned"): time.sleep(0.05)
time.sleep(1)
"""
    options = ["--backend=slurm", "--nodes=2", "--requeue=1", "--python", python_of("trainers")]
    said = roost("train", *options, "script", "train.py", env=env, cwd=broken.folder)
    (broken.folder / "log").write_text(said)
    (step,) = re.findall(r"stopping at step (\d+)", said)
    assert re.findall(r"resuming at step (\d+)", said) == [step]
    assert "nothing new" not in said and "No rank handles" not in said
    assert_alike(broken, unbroken)


def interrupt(program, batches, then=WARN, code=0, **variables):
    (program.folder / "interrupted").unlink(missing_ok=True)
    program.run(code, AT=batches, THEN=then, **variables)
    assert not program.weights, program.log


VALIDATED = changed(LIGHTNING, "fit(model, loader)", "fit(model, loader, loader)")
PLATEAU = changed(
    VALIDATED,
    "model = LitModel()",
    """model = LitModel()
import torch
sgd = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, "max", patience=0, threshold=1)
model.configure_optimizers = lambda: {"optimizer": sgd, "lr_scheduler": plateau, "monitor": "val_loss"}
""",
)
STREAM = """
import torch
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self, rows=loader.dataset): return iter(rows)
loader = torch.utils.data.DataLoader(Stream(), batch_size=8)
"""
STATEFUL = """
class Stateful:
    at, batches = 0, loader.dataset.split(8)
    def __len__(self): return 7
    def state_dict(self): return {"at": self.at}
    def load_state_dict(self, state): self.at = state["at"]
    def __iter__(self):
        self.at %= 7
        while self.at < 7:
            self.at += 1
            yield self.batches[self.at - 1]
loader = Stateful()
"""
OWN_GENERATOR = """
import torch
loader = torch.utils.data.DataLoader(loader.dataset, 8, True, generator=torch.Generator().manual_seed(1))
"""


def with_loader(source, text):
    return re.sub(r"(from project import .*\n)", lambda found: found[1] + text, source)


VARIANTS = RECIPES | {
    "lightning-validates": with_options(VALIDATED, "val_check_interval=2"),
    "lightning-plateau": PLATEAU,
    "lightning-steps": changed(
        LIGHTNING, "max_epochs=3, accumulate_grad_batches=2", "max_steps=20"
    ),
    "lightning-stream": with_loader(LIGHTNING, STREAM),
    "lightning-stateful": with_loader(LIGHTNING, STATEFUL),
    "lightning-generator": with_loader(LIGHTNING, OWN_GENERATOR),
    "accelerate-by-hand": changed(
        ACCELERATE,
        "gradient_accumulation_steps=2, ",
        "",
        "train_step(accelerator, model, optimizer, batch)",
        "accelerator.backward(model(batch))\n        loader.step % 2 and [optimizer.step(), optimizer.zero_grad()]",
    ),
    "accelerate-stream": with_loader(ACCELERATE, STREAM),
}


@pytest.mark.parametrize("source", VARIANTS.values(), ids=VARIANTS)
def test_it_resumes_within_an_epoch_and_at_its_ends(pair, source):
    unbroken, broken = pair(source)
    for batches in (1, 6, 11, 14):
        if len(broken.seen and broken.seen[0]) < batches:
            interrupt(broken, batches)
            assert len(broken.checkpoints) <= 3
    assert_alike(broken.run(), unbroken)


@pytest.mark.parametrize("source", RECIPES.values(), ids=RECIPES)
def test_a_kill_while_saving_leaves_the_last_periodic_checkpoint(pair, source):
    unbroken, broken = pair(source)
    # The next save dies once it has begun its first file.
    dies = f"torch.save = lambda _, file, *__, **___: [open(next(Path().glob('checkpoints/*/.draft*')) / 'part', 'w'), {KILL}]"
    interrupt(broken, 4, dies, code=-9, ROOST_CHECKPOINT_SECONDS=0.0001)
    assert broken.checkpoints[0].startswith(".draft")
    broken.run()
    assert broken.seen[0] == unbroken.seen[0][:4] + unbroken.seen[0][2:]
    assert broken.weights == unbroken.weights
    assert len(broken.checkpoints) == 1


EVERY_SECOND_STEP = "callbacks=L.pytorch.callbacks.ModelCheckpoint('own', every_n_train_steps=2)"
AFTER_VALIDATION = "callbacks=L.pytorch.callbacks.ModelCheckpoint(save_on_train_epoch_end=False)"
OWN_CHECKPOINTS = {
    "lightning-epoch": (LIGHTNING, 10, 7),
    "lightning-validated": (VALIDATED, 10, 7),
    "lightning-best": (with_options(VALIDATED, AFTER_VALIDATION), 10, 7),
    "lightning-step": (with_options(LIGHTNING, EVERY_SECOND_STEP), 13, 11),
    "lightning-last-step": (with_options(LIGHTNING, EVERY_SECOND_STEP), 9, 7),
    "trainer": (with_options(TRAINER, "save_steps=3, save_total_limit=1"), 13, 11),
}


@pytest.mark.parametrize(
    ("source", "killed", "saved"), OWN_CHECKPOINTS.values(), ids=OWN_CHECKPOINTS
)
def test_after_a_kill_it_resumes_from_the_programs_own_checkpoint(pair, source, killed, saved):
    unbroken, broken = pair(source)
    interrupt(broken, killed, KILL, code=-9)
    broken.run()
    assert broken.seen[0] == unbroken.seen[0][:killed] + unbroken.seen[0][saved:]
    assert broken.weights == unbroken.weights


def test_a_checkpoint_of_the_programs_own_that_has_changed_is_passed_over(pair):
    unbroken, broken = pair(LIGHTNING)
    interrupt(broken, 4)
    interrupt(broken, 10, KILL, code=-9)
    for file in broken.folder.glob("lightning_logs/*/checkpoints/*"):
        os.truncate(file, 100)
    assert broken.run().seen[0] == unbroken.seen[0][:10] + unbroken.seen[0][4:]
    assert broken.weights == unbroken.weights


@pytest.mark.parametrize("source", RECIPES.values(), ids=RECIPES)
def test_a_training_that_has_ended_is_not_done_again(pair, source):
    head, blank, body = source.partition("\n\n")
    first = "\n".join(body.splitlines()[:-1])
    unbroken, broken = pair(f"{head}{blank}{first}\n{body}")
    interrupt(broken, 25)
    assert_alike(broken.run(), unbroken)
    assert "training had ended" in broken.log


@pytest.mark.parametrize("source", RECIPES.values(), ids=RECIPES)
def test_a_warning_in_the_last_step_lets_the_program_finish(pair, source):
    unbroken, broken = pair(source)
    assert_alike(broken.run(AT=21, THEN=WARN), unbroken)


@pytest.mark.parametrize("source", RECIPES.values(), ids=RECIPES)
def test_a_training_that_has_ended_goes_on_when_it_is_given_more_epochs(forks, tmp_path, source):
    program = Program(forks, tmp_path / "a", source).run().run()
    assert len(program.seen[0]) == 21
    (program.folder / "train.py").write_text(re.sub(r"(epochs=|loader, )3", r"\g<1>4", source))
    assert len(program.run().seen[0]) == 28


def test_a_training_that_stopped_early_stays_stopped(forks, tmp_path):
    early = "callbacks=L.pytorch.callbacks.EarlyStopping('val_loss', min_delta=9, patience=1)"
    assert (
        len(Program(forks, tmp_path / "a", with_options(VALIDATED, early)).run().run().seen[0])
        == 14
    )


def test_the_loggers_count_on_from_the_same_step(pair):
    source = changed(LIGHTNING, "accumulate_grad_batches=2", "log_every_n_steps=1")
    logs = "model.on_train_batch_end = lambda *_: model.log('one', 1)\ntrainer ="
    _, broken = pair(changed(source, "trainer =", logs))
    interrupt(broken, 4)
    broken.run()
    files = sorted(broken.folder.glob("lightning_logs/*/metrics.csv"))
    rows = [row for file in files for row in file.read_text().splitlines()[1:]]
    assert [int(row.rpartition(",")[2]) for row in rows] == list(range(21))


def test_ranks_that_train_alone_are_told_so(forks, tmp_path):
    source = changed(LIGHTNING, "devices=per_node", "devices=1")
    assert "ranks is training alone" in Program(forks, tmp_path / "a", source, 2).run(code=1).log


def test_a_program_runs_unchanged_as_the_modules_argument(train, script):
    """It is Python 3.9 that runs it, and neither library is loaded for it."""
    script("", "beside.py")
    file = script("import sys, beside; print(__name__, sys.argv[1:], 'torch' in sys.modules)")
    step = train(
        "--python",
        horovod_python(),
        "--framework",
        "torch",
        "script",
        "-m",
        "roost_resume",
        file,
        "-x",
    )
    assert step.rank_log(0) == "__main__ ['-x'] False"


def test_a_period_that_is_no_number_is_refused(train, script):
    env = {"ROOST_CHECKPOINT_SECONDS": "10m"}
    step = train("script", script("import roost_resume"), env=env, code=1)
    assert "give a number of seconds" in step.shown
