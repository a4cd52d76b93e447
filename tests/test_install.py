import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_every_file_and_runs_outside_the_checkout(project, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = (p for p in (ROOT / "src").rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    assert {str(path.relative_to(ROOT / "src")) for path in files} <= packed
    project.steps("- run: python -c pass && cat $(command -v roost) >> $TRACE")
    project.run(PYTHONPATH=str(tmp_path / "site"))
    assert str(tmp_path / "site") in project.trace[1]


def test_the_systems_python_runs_the_example(project):
    """Distributions keep an early patch release, whose `re` differs from today's."""
    python = Path(f"/usr/bin/python3.{sys.version_info.minor}")
    if not python.exists():
        pytest.skip(f"there is no {python} to borrow this environment's packages")
    example = ["-C", ROOT / "examples", "test-examples.yml", "--input", "folders=ridge"]
    env = project.env | {"PYTHONPATH": ":".join([str(ROOT / "src"), *site.getsitepackages()])}
    done = subprocess.run([python, "-m", "roost", "run", *example], env=env, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
