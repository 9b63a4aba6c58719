"""The assignment of GPUs to processes. It needs no GPU."""

import itertools

import pytest

from nirvis.pipeline.gpus import create_gpu_environments
from nirvis.pipeline.pool import ProcessPool
from tests.support.pool_tasks import create_handler


@pytest.mark.parametrize(
    ("visible_devices", "device", "expected_ids"),
    [
        ("2,0", "auto", ["2", "0"]),
        ("GPU-a, GPU-b", "gpu", ["GPU-a", "GPU-b"]),
        ("0,1,-1,2", "gpu", ["0", "1"]),
        ("2,0", "cpu", [None]),
        ("3", "auto", [None]),
        ("", "auto", [None]),
    ],
)
def test_processes_are_pinned_only_to_visible_gpus(monkeypatch, visible_devices, device, expected_ids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert [environment.get("CUDA_VISIBLE_DEVICES") for environment in create_gpu_environments(device)] == expected_ids


def test_pool_assigns_gpus_round_robin(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    with ProcessPool(create_handler, 3, environments=create_gpu_environments("gpu")) as pool:
        assert sorted(gpu_id for _, gpu_id in itertools.islice(pool.run(["gpu"] * 3), 3)) == ["4", "4", "7"]
