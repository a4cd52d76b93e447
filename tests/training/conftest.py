import itertools
import subprocess

import pytest

from tests.training.steps import PATIENCE, ROOST, Step, user_environment


@pytest.fixture
def start(tmp_path):
    """Starts `roost train ARGUMENTS` as a step, each time in a new folder."""
    steps, numbers = [], itertools.count()

    def start_step(*arguments, **options):
        folder = tmp_path / f"step{next(numbers)}"
        folder.mkdir()
        steps.append(Step(folder, arguments, **options))
        return steps[-1]

    yield start_step
    for step in steps:
        step.end()


@pytest.fixture
def train(start):
    """Runs it to its end, and checks the exit code."""

    def run_step(*arguments, code=0, **options):
        step = start(*arguments, **options)
        assert step.wait() == code, step.log
        return step

    return run_step


@pytest.fixture
def roost(tmp_path):
    """Runs any command of Roost as a user would. Checks the exit code, and returns the output."""

    def run_command(*arguments, code=0, env=None, cwd=tmp_path):
        done = subprocess.run(
            [*ROOST, *map(str, arguments)],
            cwd=cwd,
            env=user_environment(tmp_path) | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    return run_command


@pytest.fixture
def script(tmp_path):
    def write(source, name="program.py"):
        (tmp_path / name).write_text(source)
        return tmp_path / name

    return write
