"""Assigning one NVIDIA GPU to each render process, without initializing CUDA in the parent."""

import itertools
import os
import shutil
import subprocess

from nirvis.config.spec import Device

_VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"


def list_gpu_ids() -> list[str]:
    """Return the GPUs that `CUDA_VISIBLE_DEVICES` selects or, if it is not set, the UUIDs of all GPUs."""
    if (visible_devices := os.environ.get(_VISIBLE_DEVICES_VARIABLE)) is not None:
        # CUDA ignores the entries from an invalid index on, so "-1" hides all GPUs.
        gpu_ids = visible_devices.replace(",", " ").split()
        return list(itertools.takewhile(lambda gpu_id: not gpu_id.startswith("-"), gpu_ids))
    if not (program := shutil.which("nvidia-smi")):
        return []
    result = subprocess.run([program, "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else []


def create_gpu_environments(device: Device) -> list[dict[str, str]]:
    """Return, for each GPU, the environment variables that restrict a process to it.

    If there is no choice of GPUs, the result is one empty environment.
    """
    gpu_ids = [] if device == "cpu" else list_gpu_ids()
    return [{_VISIBLE_DEVICES_VARIABLE: gpu_id} for gpu_id in gpu_ids] if len(gpu_ids) > 1 else [{}]
