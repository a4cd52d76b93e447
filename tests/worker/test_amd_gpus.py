"""The variables that show a Slurm job its own AMD GPUs."""

import os

import pytest

from roost.training.node import survey
from roost.worker.runtime.amd_gpus import corrected_variables

# Slurm's default gives every vendor's variable the same numbers.
SECOND_AND_THIRD = dict.fromkeys(
    ("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), "2,3"
)


@pytest.mark.parametrize(
    ("device", "env", "changes"),
    [
        ("kfd", SECOND_AND_THIRD, {"CUDA_VISIBLE_DEVICES": "0,1", "GPU_DEVICE_ORDINAL": "0,1"}),
        ("kfd", {"ROCR_VISIBLE_DEVICES": "2,3"}, {}),
        ("kfd", {}, {"ROCR_VISIBLE_DEVICES": ""}),
        ("nvidiactl", SECOND_AND_THIRD, {}),
    ],
)
def test_rocm_picks_a_jobs_gpus_only_once(monkeypatch, device, env, changes):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", lambda path: path == f"/dev/{device}")
        found = corrected_variables(env, wants_gpus=bool(env))
    assert found == changes


def test_training_counts_gpus_that_only_rocms_variable_names(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,3")
    assert survey._gpus() == (["GPU", "GPU"], "")
