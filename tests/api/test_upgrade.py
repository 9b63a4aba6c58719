"""A data directory of nirvis 0.1.0 (render revision 1), whose service was killed in the middle of an identity."""

import shutil
from pathlib import Path

import pytest

from render_worker.service.broker import Broker
from tests.support.live_service import LiveService, wait_until
from tests.support.service_files import read_archive, read_tree

COMPLETE_ID, INCOMPLETE_ID, UPLOAD_ID = "83be8338dfdd", "15fd2f5ce8f5", "0d376ba91d34"


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("revision-1")
    shutil.unpack_archive(Path(__file__).with_name("revision-1.zip"), directory)
    return directory


@pytest.fixture(scope="module")
def service(tmp_path_factory, original_directory):
    with LiveService(tmp_path_factory.mktemp("upgrade"), worker_engine="batch") as service:
        shutil.copytree(original_directory, service.data_directory)
        service.start_redis()
        Broker(service.redis_url).send_task(
            INCOMPLETE_ID, "000002"
        )  # an external Redis keeps its tasks over an upgrade
        service.start_api()
        yield service


def test_old_datasets_and_uploads_are_listed(service):
    statuses = service.http.get("/datasets").json()
    summaries = [(status["name"], status["state"], status["done"], status["total"]) for status in statuses]
    assert summaries == [("unfinished", "partial", 1, 3), ("finished", "done", 1, 1)]
    assert service.get_status(COMPLETE_ID)["waiting"] is None
    (upload,) = service.http.get("/uploads").json()
    assert (upload["id"], upload["name"], upload["warnings"]) == (UPLOAD_ID, "skies", [])


@pytest.mark.parametrize("dataset_id", [COMPLETE_ID, INCOMPLETE_ID])
def test_completed_identities_download_unchanged(service, original_directory, dataset_id):
    original_files = read_tree(original_directory / "datasets" / dataset_id)
    expected_files = {name: content for name, content in original_files.items() if not name.startswith((".", "job"))}
    assert read_archive(service.http.get(f"/datasets/{dataset_id}/archive").content, dataset_id) == expected_files
    assert service.http.get(f"/datasets/{dataset_id}/preview.png").content.startswith(b"\x89PNG")


def test_incomplete_dataset_reports_why_it_cannot_resume(service):
    assert "renders different pixels" in service.get_status(INCOMPLETE_ID)["waiting"]
    response = service.http.post(f"/datasets/{INCOMPLETE_ID}/resume")
    assert response.status_code == 409
    assert "renders different pixels" in response.text
    assert service.http.post(f"/datasets/{INCOMPLETE_ID}/cancel").json()["state"] == "partial"


def test_worker_renders_the_old_spec_as_a_new_dataset_and_leaves_the_old_one_unchanged(service, original_directory):
    worker = service.start_worker()
    wait_until(lambda: not Broker(service.redis_url).list_queued_tasks())
    spec = service.http.get(f"/datasets/{INCOMPLETE_ID}/spec").json()
    dataset_id = service.create_dataset(spec | {"identities": 1, "pairs": 1, "engine": "auto"})
    assert service.wait_for_terminal_state(dataset_id)["state"] == "done"
    assert worker.poll() is None
    expected_files = read_tree(original_directory / "datasets" / INCOMPLETE_ID)
    assert expected_files.pop(".work/leases/000001")
    assert read_tree(service.get_dataset_directory(INCOMPLETE_ID)) == expected_files
