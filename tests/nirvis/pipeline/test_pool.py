import time

import pytest

from nirvis.errors import InputError, StorageError
from nirvis.pipeline.pool import ProcessPool, TaskResult
from tests.support.pool_tasks import create_handler, fail_initialization


def test_crash_or_error_fails_only_its_own_task(tmp_path):
    with ProcessPool(create_handler, 2) as pool:
        results = list(pool.collect_results(["crash", "invalid", tmp_path / "crashes once", "valid"]))
    errors = {result.task: result.error for result in results}
    assert "crashed (exit code -9)" in errors.pop("crash")
    assert errors == {"invalid": "a.obj is empty.", tmp_path / "crashes once": None, "valid": None}
    assert TaskResult("valid", ["result"], None) in results


def test_next_task_starts_while_the_caller_handles_a_result(tmp_path):
    with ProcessPool(create_handler, 1) as pool:
        results = pool.collect_results(["valid", tmp_path / "started"])
        next(results)
        deadline = time.monotonic() + 60
        while not (tmp_path / "started").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_task_fails_after_two_timeouts():
    with ProcessPool(create_handler, 1, timeout_s=0.2) as pool:
        (result,) = pool.collect_results(["hang"])
    assert "2 attempts" in result.error and "timed out" in result.error


def test_storage_error_stops_the_other_tasks():
    with ProcessPool(create_handler, 2) as pool, pytest.raises(StorageError):
        list(pool.run(["hang", "disk full"]))


def test_initializer_error_is_an_input_error():
    with ProcessPool(fail_initialization, 1) as pool, pytest.raises(InputError, match="No GPU"):
        list(pool.run(["valid"]))
