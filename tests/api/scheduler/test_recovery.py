"""After a fault in the middle of an identity, the dataset still equals the output of `nirvis render`."""

import contextlib
import os
import shutil
import signal
from itertools import chain

import pytest
import redis

from render_worker.service.broker import Broker
from tests.support.live_service import PASSWORD, LiveService, is_alive, list_descendants, mount_small_disk, wait_until
from tests.support.service_files import read_tree, render_with_cli

pytestmark = pytest.mark.cycles
# Cycles writes one pair at a time, so a test can interrupt an identity. The batch engine writes up to 40 at once.
SPEC = {"identities": 4, "pairs": 3, "size": 32, "quality": "draft", "masks": True, "engine": "cycles"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = LiveService(tmp_path_factory.mktemp("recovery"), lease_s=5, worker_engine="cycles")
    with mount_small_disk(service.data_directory), service:
        service.start_redis()
        service.start_api()
        service.worker = service.start_worker()
        yield service


@pytest.fixture(scope="module")
def expected_files(tmp_path_factory):
    files = read_tree(render_with_cli(SPEC, tmp_path_factory.mktemp("cli")))
    assert sum(name.endswith(".png") for name in files) == 4 * 3 * 3 + 1  # VIS, NIR and mask per pair, and the preview
    return files


@pytest.fixture
def assert_dataset_completes(service, expected_files):
    def assert_completes(dataset_id):
        status = service.wait_for_terminal_state(dataset_id)
        assert (status["state"], status["done"], status["failed"]) == ("done", 4, 0)
        actual_files = read_tree(service.get_dataset_directory(dataset_id))
        assert actual_files.pop("job.json")
        assert actual_files == expected_files

    return assert_completes


@contextlib.contextmanager
def pause_mid_identity(service):
    """Create a dataset and yield its id, while the render process is suspended between two pairs of an identity."""
    (render_pid,) = list_descendants(service.worker.pid)
    dataset_id = service.create_dataset(SPEC)
    work_directory = service.get_dataset_directory(dataset_id) / ".work"

    def try_pause():
        os.kill(render_pid, signal.SIGSTOP)
        with contextlib.suppress(FileNotFoundError):
            record_counts = [len(list(path.iterdir())) for path in work_directory.glob("draft-*/identity/nir")]
            if any(0 < count < SPEC["pairs"] for count in record_counts):
                return True
        os.kill(render_pid, signal.SIGCONT)
        return False

    wait_until(try_pause)
    try:
        yield dataset_id
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(render_pid, signal.SIGCONT)


def render_barrier_dataset(service):
    """Render one pair. The worker has one process, so it has then released every earlier task."""
    dataset_id = service.create_dataset(SPEC | {"identities": 1, "pairs": 1})
    service.wait_for_terminal_state(dataset_id)
    return dataset_id


def test_dataset_completes_after_the_api_is_killed(service, assert_dataset_completes):
    with pause_mid_identity(service) as dataset_id:
        service.api.kill()
        service.api.wait()
    service.start_api()
    assert_dataset_completes(dataset_id)


def test_dataset_completes_after_redis_restarts(service, assert_dataset_completes):
    with pause_mid_identity(service) as dataset_id:
        service.redis.kill()
        wait_until(lambda: service.http.get("/health").json() == {"status": "degraded", "redis": "down"})
        assert "when Redis is available" in service.get_status(dataset_id)["waiting"]
        assert "nirvis_redis_up 0.0" in service.http.get("/metrics").text
        assert service.http.delete(f"/datasets/{service.create_dataset(SPEC)}").status_code == 204
    service.start_redis()
    assert_dataset_completes(dataset_id)


def test_dataset_completes_after_redis_is_flushed(service, assert_dataset_completes):
    with pause_mid_identity(service) as dataset_id:
        wait_until(Broker(service.redis_url).list_queued_tasks)
        redis.Redis.from_url(service.redis_url).flushall()
    assert_dataset_completes(dataset_id)


def test_dataset_completes_after_a_full_disk_is_freed(service, assert_dataset_completes):
    if not service.data_directory.is_mount():
        pytest.skip("mounting a tmpfs requires root")
    filler_path = service.data_directory / "filler"
    with pause_mid_identity(service) as dataset_id, pytest.raises(OSError, match="No space"):
        filler_path.write_bytes(bytes(70_000_000))
    try:
        wait_until(lambda: "No space left" in service.read_log(service.worker))
        assert "disk is full" in service.get_status(dataset_id)["waiting"]
        assert service.http.post("/datasets", json=SPEC).status_code == 507
    finally:
        filler_path.unlink()
    assert_dataset_completes(dataset_id)


def test_cancel_keeps_only_complete_identities_and_resume_adds_the_rest(
    service, expected_files, assert_dataset_completes
):
    with pause_mid_identity(service) as dataset_id:
        assert service.http.post(f"/datasets/{dataset_id}/cancel").json()["state"] == "cancelled"
    render_barrier_dataset(service)
    directory = service.get_dataset_directory(dataset_id)
    wait_until(lambda: not (directory / ".work").exists() and not any((service.data_directory / "trash").iterdir()))
    identities = [path.name for path in directory.glob("identities/*")]
    identity_files = {name for name in expected_files if any(f"/{identity}/" in name for identity in identities)}
    assert len(identities) == service.get_status(dataset_id)["done"] < 4
    assert set(read_tree(directory)) == identity_files | {"dataset.json", "job.json", "cancelled"}
    service.http.post(f"/datasets/{dataset_id}/resume")
    assert_dataset_completes(dataset_id)


def test_delete_during_rendering_leaves_no_files(service):
    def list_paths():
        return {f"{parent}/{name}" for parent, *names in os.walk(service.data_directory) for name in chain(*names)}

    initial_paths = list_paths()
    with pause_mid_identity(service) as dataset_id:
        assert service.http.delete(f"/datasets/{dataset_id}").status_code == 204
    service.http.delete(f"/datasets/{render_barrier_dataset(service)}")
    with contextlib.suppress(TimeoutError):  # the assertion lists the remaining paths
        wait_until(lambda: list_paths() <= initial_paths, timeout_s=30)
    assert list_paths() - initial_paths == set()
    assert service.http.get(f"/datasets/{dataset_id}").status_code == 404


def test_small_dataset_preempts_a_large_one(service):
    """One identity of the large dataset takes minutes, and there is only one render process."""
    large_id = service.create_dataset(SPEC | {"identities": 200_000, "pairs": 10_000})
    wait_until(lambda: service.get_status(large_id)["state"] == "running")
    assert len(Broker(service.redis_url).list_queued_tasks()) <= 4
    assert service.wait_for_terminal_state(service.create_dataset(SPEC | {"identities": 1}))["state"] == "done"
    large_status = service.get_status(large_id)
    assert (large_status["done"], large_status["failed"]) == (0, 0)
    service.http.delete(f"/datasets/{large_id}")
    render_barrier_dataset(service)


def test_dataset_completes_after_the_worker_is_killed_and_tasks_are_duplicated(service, assert_dataset_completes):
    with pause_mid_identity(service) as dataset_id:
        child_pids = list_descendants(service.worker.pid)
        service.worker.kill()
    wait_until(lambda: not any(map(is_alive, child_pids)))
    broker = Broker(service.redis_url)
    for identity in sorted(["000000", "000001", "000002", "000003"] * 2):
        broker.send_task(dataset_id, identity)
    service.worker = service.start_worker(cores=2)
    assert_dataset_completes(dataset_id)
    assert "The lease expired" in service.read_log(service.api)


def test_worker_with_another_data_directory_or_password_exits(service, tmp_path):
    shutil.copytree(service.data_directory, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    for environment, reason in [
        ({"NIRVIS_DATA": str(tmp_path)}, "has no service.json"),
        ({"NIRVIS_DATA": str(tmp_path / "copy")}, "is not shared with the API"),
        ({"NIRVIS_REDIS_URL": service.redis_url.replace(PASSWORD, "wrong")}, "rejected the password"),
    ]:
        worker = service.start_worker(**environment)
        assert worker.wait(60) == 2
        assert reason in service.read_log(worker)


def test_worker_with_another_render_revision_exits(service, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from nirvis import version; version.RENDER_REVISION += 1")
    worker = service.start_worker(PYTHONPATH=str(tmp_path))
    assert worker.wait(60) == 2
    assert "Install the same versions" in service.read_log(worker)
