"""What Roost learns from NVML: through the real pynvml, from a stand-in for the library."""

import json
import os
import subprocess
import sys

import pytest

from roost.gpus import read_conditions, uuids_of
from tests.nvml import stand_in
from tests.nvml.stand_in import Nvml

MIB = 2**20


@pytest.fixture
def env():
    return dict(os.environ)


@pytest.fixture
def nvml(tmp_path, env):
    return Nvml(tmp_path, env)


@pytest.fixture
def ask(env):
    """Evaluates a call in a new process, since only that reads LD_LIBRARY_PATH."""

    def ask(call, **more):
        code = "import msgspec; from roost import gpus; gpus.ANSWER_SECONDS = 2\n"
        code += f"print(msgspec.json.encode(gpus.{call}).decode())"
        return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env | more))

    return ask


def faults(conditions):
    return {name: condition["fault"] for name, condition in conditions.items()}


@pytest.mark.parametrize(
    "key, code, reason",
    [
        ("error", stand_in.GPU_IS_LOST, 'NVML says "GPU is lost"'),
        ("nvmlDeviceGetUUID", stand_in.UNKNOWN, 'NVML says "Unknown Error"'),
        ("nvmlDeviceGetTotalEccErrors", stand_in.GPU_IS_LOST, 'NVML says "GPU is lost"'),
        ("nvmlDeviceGetMemoryInfo", stand_in.HANG, "NVML gave no answer in 2 s"),
        ("error", stand_in.CRASH, "NVML crashed"),
    ],
)
def test_a_broken_gpu_hides_no_later_one(nvml, ask, key, code, reason):
    nvml.set("count", 3)
    nvml.set(key, code, gpu=1)
    conditions = ask("read_conditions()")
    assert faults(conditions) == {"0": "", "1": f"cannot be reached: {reason}", "2": ""}
    assert conditions["2"]["gpu"] == {"id": "2", "model": "NVIDIA A100", "uuid": nvml.uuid(2)}


def test_the_users_own_choice_of_gpus_reaches_past_a_broken_one(nvml, ask):
    nvml.set("count", 4)
    nvml.set("error", stand_in.GPU_IS_LOST, gpu=1)
    gpus = ask("find_gpus()", CUDA_VISIBLE_DEVICES=f"1,{nvml.uuid(3)[:12]},0")
    assert [gpu["id"] for gpu in gpus] == ["1", "3", "0"]


def test_a_gpu_that_is_named_by_its_uuid_is_never_a_mere_slot(nvml, ask):
    nvml.set("error", stand_in.GPU_IS_LOST, gpu=0)
    lost, sound = nvml.uuid(0), nvml.uuid(1)
    gpus = ask("find_gpus()", CUDA_VISIBLE_DEVICES=f"{lost},{sound}")
    assert [gpu["id"] for gpu in gpus] == [lost, "1"]
    assert faults(ask(f"read_conditions({[lost, sound[:12]]})")) == {
        lost: 'cannot be reached: NVML says "GPU is lost"',
        sound[:12]: "",
    }
    nvml.set("count", 0)
    assert "finds none with that UUID" in faults(ask(f"read_conditions({[lost]})"))[lost]


def test_a_condition_has_the_memory_and_who_uses_it(nvml, ask):
    nvml.set("process", os.getpid(), 100, gpu=1)
    nvml.set("process", os.getppid(), -20, gpu=1)
    nvml.set("busy", 50, gpu=1)
    [condition] = ask("read_conditions(['1'])").values()
    assert (condition["total"], condition["used"]) == (40960 * MIB, 120 * MIB)
    assert [process["memory"] for process in condition["processes"]] == [100 * MIB, None]
    assert ask("read_load(['0', '1'])") == {"memory": 120 * MIB, "percent": 25}


def test_only_uncorrectable_errors_since_the_driver_was_loaded_are_a_fault(nvml, ask):
    nvml.set("corrected", 7)
    nvml.set("lifetime", 7)
    nvml.set("ecc", 2, gpu=1)
    assert faults(ask("read_conditions()")) == {"0": "", "1": "has 2 uncorrectable memory errors"}


def test_what_a_driver_cannot_tell_is_no_fault(nvml, ask):
    nvml.set("nvmlDeviceGetTotalEccErrors", stand_in.NOT_SUPPORTED)
    nvml.set("nvmlDeviceGetMemoryInfo", stand_in.NO_PERMISSION)
    nvml.set("nvmlDeviceGetComputeRunningProcesses_v3", stand_in.FUNCTION_NOT_FOUND, gpu=0)
    nvml.set("nvmlDeviceGetComputeRunningProcesses_v3", stand_in.UNKNOWN, gpu=1)
    assert faults(ask("read_conditions(['0', '1', 'MIG-1'], True)")) == {"0": "", "1": ""}


def test_being_killed_while_asking_is_no_fault_of_the_gpu(nvml, ask):
    nvml.set("error", stand_in.KILLED, gpu=0)
    assert faults(ask("read_conditions(['0', '1'], True)")) == {"1": ""}


def test_an_id_without_hardware_is_a_slot_unless_it_must_exist(nvml, ask):
    assert faults(ask("read_conditions(['2', '1'])")) == {"1": ""}
    missing = {"2": "cannot be reached: NVML finds only 2"}
    assert faults(ask("read_conditions(['2'], True)")) == missing
    nvml.set("nvmlInitWithFlags", stand_in.DRIVER_NOT_LOADED)
    assert ask("read_conditions(['0'])") == {}
    nvml.set("nvmlInitWithFlags", stand_in.VERSION_MISMATCH)
    assert "version mismatch" in faults(ask("read_conditions(['0'])"))["0"]


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
@pytest.mark.parametrize("folder, is_fault", [("lib64", True), ("stubs", False)])
def test_a_missing_driver_is_a_fault_unless_the_library_is_a_stub(
    tmp_path, env, ask, folder, is_fault
):
    Nvml(tmp_path / folder, env).set("nvmlInitWithFlags", stand_in.DRIVER_NOT_LOADED)
    assert bool(ask("read_conditions(['0'], True)")) == is_fault


def test_without_nvml_there_is_nothing_to_check(tmp_path, ask):
    (tmp_path / "libnvidia-ml.so.1").touch()  # It cannot be loaded, and hides any real one.
    assert ask("read_conditions(['0'], True)", LD_LIBRARY_PATH=str(tmp_path)) == {}
    assert ask("uuids_of(['0'])", LD_LIBRARY_PATH=str(tmp_path)) is None


SPARSE_PYNVML = """
from types import SimpleNamespace
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlDeviceGetCount(): return 2
def nvmlDeviceGetHandleByIndex(index):
    if index == 0: raise NVMLError("fell off the bus")
    return index
def nvmlDeviceGetUUID(handle): return b"GPU-1"
def nvmlDeviceGetMemoryInfo(handle): return SimpleNamespace(total=8e9, used=1e9)
"""


def test_another_pynvml_tells_what_it_can(tmp_path, ask):
    """Several packages install a module of that name."""
    (tmp_path / "pynvml.py").write_text(SPARSE_PYNVML)
    conditions = ask("read_conditions()", PYTHONPATH=str(tmp_path))
    assert faults(conditions) == {"0": 'cannot be reached: NVML says "fell off the bus"', "1": ""}
    assert (conditions["1"]["gpu"]["uuid"], conditions["1"]["used"]) == ("GPU-1", 10**9)
    assert ask("read_load(['GPU-1'])", PYTHONPATH=str(tmp_path)) is None
    (tmp_path / "pynvml.py").write_text("raise ImportError")
    assert ask("read_conditions(['0'], True)", PYTHONPATH=str(tmp_path)) == {}


def test_uuids_are_those_of_the_gpus_that_a_cgroup_shows(nvml, ask):
    nvml.set("first", 2)
    assert ask("uuids_of(['1', '0', 'MIG-1'])") == [nvml.uuid(3), nvml.uuid(2), "MIG-1"]
    assert ask("uuids_of(['1', '2'])") is None


@pytest.mark.gpu
def test_a_real_gpu_is_sound_and_has_a_uuid():
    if not (conditions := read_conditions()):
        pytest.skip("NVML finds no GPU")
    name, condition = next(iter(conditions.items()))
    assert condition.fault == "" and 0 <= condition.used < condition.total
    assert uuids_of([name]) == uuids_of([condition.gpu.uuid[:12]]) == (condition.gpu.uuid,)
