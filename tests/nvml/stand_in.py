"""A stand-in for NVIDIA's NVML library, which the real pynvml loads through LD_LIBRARY_PATH.

Every call reads a file of lines `NODE GPU KEY VALUE`, where a later line wins. NODE is a
SLURMD_NODENAME, `local` or `all`, and GPU is a number or `all`. Each node starts with two sound and
idle GPUs of 40960 MiB.

    count N, first N    NVML sees N GPUs, and numbers them from this one on, as in a cgroup
    total, used MIB     `used` is on top of the processes' memory
    process PID MIB     a process, while it lives; a negative size is used, but not told
    ending MIB          memory that is in use only the first time that it is asked for
    busy PERCENT
    ecc N               volatile uncorrectable errors; also `corrected N` and `lifetime N`
    error CODE          what every call about the GPU returns
    FUNCTION CODE       what one C function returns, such as nvmlInitWithFlags
"""

import subprocess
from pathlib import Path

from tests.real_parts import program

NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, FUNCTION_NOT_FOUND = 3, 4, 9, 13
GPU_IS_LOST, VERSION_MISMATCH, UNKNOWN = 15, 18, 999
HANG, KILLED, CRASH = -1, -9, -11


class Nvml:
    """Builds the library in `folder`, and makes it the one that `env` finds."""

    def __init__(self, folder, env):
        folder.mkdir(parents=True, exist_ok=True)
        library, source = folder / "libnvidia-ml.so.1", Path(__file__).with_name("nvml.c")
        build = [program("gcc"), "-shared", "-fPIC", "-w", "-o", library, source, "-ldl"]
        subprocess.run(build, check=True)
        self.state = folder / "libnvidia-ml.so.1.state"
        self.state.touch()
        env["LD_LIBRARY_PATH"] = str(folder)
        env.pop("CUDA_VISIBLE_DEVICES", None)

    def set(self, key, *values, gpu="all", node="all"):
        with self.state.open("a") as file:
            print(node, gpu, key, *values, file=file)

    def command(self, key, *values, gpu="all", node="${SLURMD_NODENAME:-local}"):
        """A shell command that does what `set` does, by default on the node that runs it."""
        return f'echo "{node} {gpu} {key} {" ".join(map(str, values))}" >> "{self.state}"'

    @staticmethod
    def uuid(gpu, node="local"):
        return f"GPU-{gpu:08x}-0000-0000-0000-{node.encode()[-6:].hex():0>12}"
