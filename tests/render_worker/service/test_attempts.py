"""A failure is attributed to the identity or to the worker."""

from pathlib import Path

import pytest

from tests.support.live_service import LiveService, list_descendants, wait_until

SPEC = {"identities": 1, "pairs": 1, "size": 32, "quality": "draft"}
CRASH_SEED, HANG_SEED = 666, 667  # as in faults/sitecustomize.py


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with LiveService(tmp_path_factory.mktemp("attempts"), worker_engine="batch") as service:
        service.start_api()
        yield service


@pytest.fixture
def start_faulty_worker(service, tmp_path):
    workers = []

    def start_worker(**environment):
        environment |= {"PYTHONPATH": str(Path(__file__).with_name("faults")), "FAULT_DIRECTORY": str(tmp_path)}
        workers.append(service.start_worker(**environment))
        return workers[-1]

    yield start_worker
    for worker in workers:
        worker.terminate()
        worker.wait(60)


def test_identity_that_hangs_fails_after_three_attempts(service, start_faulty_worker):
    worker = start_faulty_worker(NIRVIS_HANG_S="2")
    status = service.wait_for_terminal_state(service.create_dataset(SPEC | {"seed": HANG_SEED}))
    assert status["state"] == "failed"
    assert "All 3 attempts failed" in status["errors"][0]["error"]
    assert service.read_log(worker).count("timed out") == 3


def test_identity_that_crashes_fails_after_three_attempts_and_resume_retries_it(service, start_faulty_worker, tmp_path):
    start_faulty_worker()
    dataset_id = service.create_dataset(SPEC | {"seed": CRASH_SEED, "identities": 2})
    status = service.wait_for_terminal_state(dataset_id)
    assert (status["state"], status["done"], status["failed"]) == ("partial", 1, 1)
    assert (tmp_path / f"attempts-{CRASH_SEED}").read_text() == "xxx"
    (failure,) = service.http.get(f"/datasets/{dataset_id}/errors").json()
    assert failure["identity"] == "000000"
    assert "crashed (exit code 139)" in failure["error"]

    (tmp_path / "disabled").touch()
    service.http.post(f"/datasets/{dataset_id}/resume")
    status = service.wait_for_terminal_state(dataset_id)
    assert (status["state"], status["done"], status["errors"]) == ("done", 2, [])


def test_worker_that_fails_its_health_check_counts_no_attempt_and_can_idle(service, start_faulty_worker, tmp_path):
    worker = start_faulty_worker(NIRVIS_IDLE_WHEN_UNHEALTHY="true")
    (tmp_path / "driver-error").touch()
    dataset_id = service.create_dataset(SPEC | {"identities": 4})
    wait_until(lambda: "is idle until it is restarted" in service.read_log(worker))
    assert "injected driver error" in wait_until(lambda: service.get_worker(worker.pid)["problem"])
    assert worker.poll() is None  # so a restart policy does not apply
    assert not list_descendants(worker.pid)
    assert not list(service.get_dataset_directory(dataset_id).glob(".work/strikes-*"))
    assert service.get_status(dataset_id)["failed"] == 0
    service.http.delete(f"/datasets/{dataset_id}")
    worker.terminate()
    assert worker.wait(60) == 1
    wait_until(lambda: not service.get_worker(worker.pid))


def test_worker_withdraws_after_others_complete_identities_that_it_failed(service, start_faulty_worker, tmp_path):
    (tmp_path / "out-of-memory").touch()
    faulty_worker = start_faulty_worker()
    service.start_worker()
    for _ in range(20):
        assert service.wait_for_terminal_state(service.create_dataset(SPEC))["state"] == "done"
        if faulty_worker.poll() is not None:
            break
    assert faulty_worker.wait(60) == 1
    assert "that this worker failed. Last error: MemoryError" in service.read_log(faulty_worker)
