"""Allocation of render processes. No GPU is used: the processes only receive their environment."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from render_worker.service import process_group
from tests.support.live_service import wait_until


@pytest.fixture
def group(monkeypatch):
    """Five processes on two GPUs, whatever this machine's memory."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,8")
    monkeypatch.setattr(process_group, "get_max_process_count", lambda: 5)
    group = process_group.ProcessGroup("gpu", core_count=5)
    group.start_processes()
    yield group
    group.stop_processes()


def test_gpus_are_assigned_round_robin(group):
    def read_gpu_id(process):
        environment_path = Path(f"/proc/{process._process._child._process.pid}/environ")
        return wait_until(lambda: re.search(r"CUDA_VISIBLE_DEVICES=([^\0]*)", environment_path.read_text()))[1]

    assert [read_gpu_id(process) for process in group.processes] == ["7", "8", "7", "8", "7"]


def test_cycles_waits_for_one_of_two_processes_per_gpu_and_batch_does_not(group):
    group.apply_gpu_limit({"batch": "CUDA", "cycles": "OPTIX"})

    def acquire_index(engine):
        with group.acquire_process(engine) as process:
            return group.processes.index(process)

    with ThreadPoolExecutor() as executor:
        with contextlib.ExitStack() as stack:
            for _ in range(4):
                stack.enter_context(group.acquire_process("cycles"))
            cycles_future = executor.submit(acquire_index, "cycles")
            assert acquire_index("batch") == 4
            assert not wait([cycles_future], timeout=0.2).done
        assert cycles_future.result(timeout=10) < 4
