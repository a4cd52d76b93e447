"""What this node has. Imports no framework: that would add seconds to every start."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

_PACKAGES = ("horovod", "tensorflow", "torch", "mpi4py")
_SLOWEST_ANSWER = 60
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+([\w., \t]+)", re.MULTILINE)


def describe(file: str) -> dict[str, object]:
    gpus, gpu_fault = _gpus()
    return {
        "python": sys.executable,
        "version": platform.python_version(),
        "packages": {name: _version(name) for name in _PACKAGES if find_spec(name)},
        "cpu": _cpu(),
        "cores": _cores(),
        "gpus": gpus,
        "gpu_fault": gpu_fault,
        "missing": bool(file) and not os.access(file, os.R_OK),
        "imports": _imports(file),
    }


def find_mpirun(named: str) -> dict[str, object]:
    """Find mpirun. It must match the library, so the one beside this Python comes first."""
    beside = [os.path.dirname(sys.executable), os.path.join(sys.base_prefix, "bin")]
    # The system's own folder says nothing about the library: `module load` must win over it.
    folders = [folder for folder in beside if folder not in ("/usr/bin", "/bin")]
    search = os.pathsep.join([*folders, *os.get_exec_path()])
    path = shutil.which(named) if named else shutil.which("mpirun", path=search)
    banner = _output([path, "--version"])[1][:400] if path else ""
    return {"path": path or "", "banner": banner}


def _output(argv: list[str]) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SLOWEST_ANSWER
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return not done.returncode, (done.stdout or done.stderr).decode(errors="replace").strip()


def _imports(file: str) -> list[str]:
    """The top-level packages that the program names."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return []
    with open(file, encoding="utf-8", errors="replace") as source:
        statements = _IMPORT.findall(source.read())
    names = (name for found in statements for name in found.partition(" import")[0].split(","))
    return sorted({name.split()[0].partition(".")[0] for name in names if name.strip()})


def _version(name: str) -> str:
    spec = find_spec(name)
    if spec and spec.origin:
        with suppress(OSError):
            for entry in os.listdir(os.path.dirname(os.path.dirname(spec.origin))):
                stem, suffix = os.path.splitext(entry)
                project, _, version = stem.partition("-")
                if suffix in (".dist-info", ".egg-info") and project in (name, f"{name}_cpu"):
                    return version.partition("-")[0]
    return ""


def _cpu() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        for line in file:
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.machine()


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def _gpus() -> tuple[list[str], str]:
    """The names of the GPUs that ranks here may use, and what is wrong with the driver."""
    visible, of_amd = map(os.environ.get, ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"))
    if visible is None and of_amd:  # Slurm sets only this for GPUs that it knows to be AMD's.
        return ["GPU"] * len(of_amd.split(",")), ""
    given = [d for d in (visible or "").split(",") if d.strip() not in ("", "-1", "NoDevFiles")]
    if visible is not None and not given:
        return [], ""
    if not shutil.which("nvidia-smi"):
        return ["GPU"] * len(given), ""
    worked, listing = _output(
        ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    )
    if not worked:
        return [], listing.partition("\n")[0] or "nvidia-smi failed"
    rows = [row for line in listing.splitlines() if len(row := line.split(", ", 2)) == 3]
    if visible is None:
        return [name for _, _, name in rows], ""
    return [
        name
        for device in map(str.strip, given)
        for index, uuid, name in (rows[:1] if device.startswith("MIG-") else rows)
        if device == index or uuid.startswith(device) or device.startswith("MIG-")
    ], ""
