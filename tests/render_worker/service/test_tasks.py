"""Which worker retries a failed identity."""

import threading

from nirvis.config.spec import Spec
from nirvis.dataset.store import Dataset
from render_worker.service import leases
from render_worker.service.data_directory import DataDirectory
from render_worker.service.engines import EngineRequirement
from render_worker.service.heartbeats import HeartbeatWriter, WorkerInfo, create_worker_id
from render_worker.service.tasks import TaskRunner


def test_worker_that_restarted_with_a_new_id_leaves_the_retry_to_another_host(tmp_path):
    data_directory, dataset = DataDirectory(tmp_path), Dataset(tmp_path, Spec())
    for directory in (data_directory.workers, dataset.work_directory):
        directory.mkdir()
    runner = TaskRunner(data_directory, None, 1, threading.Event())

    def start_worker(host):
        worker = WorkerInfo(create_worker_id(host), host, 0, False, "ready", engines={"batch": "1"})
        HeartbeatWriter(data_directory, worker.id).write_info(worker)
        return worker

    def is_deferring(worker):
        return runner._should_defer(worker, dataset, EngineRequirement("batch", "1"), "ann")

    leases.record_failed_attempt(dataset, "ann", create_worker_id("gpu-1"), "The lease expired.")
    restarted_worker = start_worker("gpu-1")
    assert not is_deferring(restarted_worker)  # it is the only worker
    other_worker = start_worker("gpu-2")
    assert (is_deferring(restarted_worker), is_deferring(other_worker)) == (True, False)
