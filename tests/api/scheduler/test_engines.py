"""The scheduler assigns each dataset's engine from the workers' heartbeat files."""

import json

import pytest

from render_worker.service.broker import Broker
from render_worker.service.data_directory import DataDirectory
from render_worker.service.heartbeats import HeartbeatWriter, WorkerInfo
from tests.support.live_service import LiveService, wait_until

SPEC = {"identities": 1, "pairs": 1, "size": 32, "quality": "draft"}


@pytest.fixture
def service(tmp_path):
    with LiveService(tmp_path, lease_s=600, worker_engine="batch") as service:  # advertised workers send one heartbeat
        service.start_redis()
        service.start_api()
        yield service


def advertise_worker(service, **engines):
    """Write the heartbeat file of a ready worker that consumes no tasks, and return its writer."""
    info = WorkerInfo("-".join(engines), "host", 0, False, "ready", "CPU", 1, None, engines)
    writer = HeartbeatWriter(DataDirectory(service.data_directory), info.id)
    writer.write_info(info)
    wait_until(lambda: info.id in [worker["id"] for worker in service.http.get("/workers").json()])
    return writer


def read_engine(service, dataset_id):
    """Return the engine in dataset.json, and the versions there other than those of nirvis."""
    manifest = json.loads((service.get_dataset_directory(dataset_id) / "dataset.json").read_text())
    versions = {key: value for key, value in manifest["versions"].items() if key not in ("nirvis", "revision")}
    return manifest["spec"]["engine"], versions


def wait_for_engine(service, dataset_id):
    wait_until(lambda: read_engine(service, dataset_id)[1])
    return read_engine(service, dataset_id)


def test_auto_is_resolved_once_and_prefers_batch_except_for_reference_quality(service):
    first_request = {"json": SPEC, "headers": {"Idempotency-Key": "first"}}
    first_id = service.http.post("/datasets", **first_request).json()["id"]
    assert read_engine(service, first_id) == ("auto", {})
    advertise_worker(service, cycles="5.2.0")
    assert wait_for_engine(service, first_id) == ("cycles", {"blender": "5.2.0"})

    advertise_worker(service, batch="3.10.0")
    assert wait_for_engine(service, service.create_dataset(SPEC)) == ("batch", {"mitsuba": "3.10.0"})
    reference_id = service.create_dataset(SPEC | {"quality": "reference"})
    assert wait_for_engine(service, reference_id) == ("cycles", {"blender": "5.2.0"})
    assert service.http.post("/datasets", **first_request).json()["id"] == first_id
    assert service.get_status(first_id)["engine"] == "cycles"


def test_dataset_whose_engine_no_worker_has_is_not_enqueued_and_reports_why(service):
    advertise_worker(service, batch="3.10.0")
    blocked_id, runnable_id = service.create_dataset(SPEC | {"engine": "cycles"}), service.create_dataset(SPEC)
    assert wait_until(Broker(service.redis_url).list_queued_tasks) == [(runnable_id, "000000")]
    assert "No worker has the cycles engine" in service.get_status(blocked_id)["waiting"]


def test_worker_leaves_a_dataset_of_another_engine_version_without_counting_an_attempt(service):
    old_worker, broker = advertise_worker(service, batch="0.1.0"), Broker(service.redis_url)
    old_id = service.create_dataset(SPEC)
    wait_until(broker.list_queued_tasks)
    old_worker.delete_file()
    service.start_worker()
    status = service.wait_for_terminal_state(service.create_dataset(SPEC))
    assert (status["state"], status["engine"]) == ("done", "batch")
    assert broker.list_queued_tasks() == []
    status = service.get_status(old_id)
    assert (status["state"], status["done"], status["failed"]) == ("queued", 0, 0)
    assert "No worker has version 0.1.0 of the batch engine" in status["waiting"]
    assert [path.name for path in service.get_dataset_directory(old_id).glob(".work/**/*")] == ["leases"]
