"""Uploads a dataset's inputs to the service, queues the dataset and polls its status."""

import contextlib
import tempfile
import threading
import zipfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import bpy

from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.optics.environments import EnvironmentLibrary

from .client import ServiceClient, ServiceUnavailableError
from .tasks import MAX_DISPLAYED_WARNINGS, BackgroundTask, format_remaining_time
from .uploads import FileCollector, plan_uploads

_POLL_INTERVAL_S = 1.0
_CHUNK_BYTES = 1 << 20
# Only text formats are compressed: deflate saves about 10% on an image, and is slower than a network.
_COMPRESSED_SUFFIXES = (".obj", ".ply", ".gltf", ".usda")


class _CancelledError(Exception):
    """The task was cancelled or stopped before the dataset was queued."""


class QueuedRenderTask(BackgroundTask):
    """Renders `spec` on the service. `dataset_id` is None until the service has accepted the dataset."""

    def __init__(self, client: ServiceClient, spec: Spec, dataset_name: str) -> None:
        super().__init__()
        self._client, self._spec, self._dataset_name = client, spec, dataset_name
        self._file_collectors = plan_uploads(spec)
        self.dataset_id: str | None = None
        self._is_cancelled, self._stop_event = False, threading.Event()

    def run(self) -> None:
        try:
            status = self._submit_dataset()
        except _CancelledError:
            self.update_progress(text="Cancelled")
            return
        self.dataset_id = dataset_id = status["id"]
        self._show_status(status)
        while status["state"] in ("queued", "running"):
            if self._stop_event.wait(_POLL_INTERVAL_S):
                self.update_progress(text="Polling stopped. See the dashboard")
                return
            request_status = self._client.cancel_dataset if self._is_cancelled else self._client.get_status
            try:
                status = request_status(dataset_id)
            except ServiceUnavailableError as error:
                status = {**status, "waiting": str(error)}
            self._show_status(status)

    def cancel(self) -> None:
        self._is_cancelled = True

    def stop(self) -> None:
        self._stop_event.set()

    def check_on_main_thread(self) -> None:
        if not bpy.app.online_access:
            self.stop()

    def _submit_dataset(self) -> dict[str, Any]:
        """Upload the inputs, queue the dataset and return its status. On failure, delete the new uploads."""
        existing_ids, new_ids = self._find_existing_uploads(), dict[str, str]()
        try:
            for kind, collect_files in self._file_collectors.items():
                if kind not in existing_ids:
                    new_ids[kind] = self._upload_files(kind, collect_files)
            self._raise_if_cancelled()
            return self._client.create_dataset(self._spec.apply_overrides(existing_ids | new_ids), self._dataset_name)
        except (InputError, _CancelledError):
            for upload_id in () if self._stop_event.is_set() else new_ids.values():
                with contextlib.suppress(InputError):
                    self._client.delete_upload(upload_id)
            raise

    def _find_existing_uploads(self) -> dict[str, str]:
        """Return the ID of an identical upload of the environment maps, which are large and rarely change.

        The request is sent in any case, so that an invalid token is reported before any upload.
        """
        ids_by_hash = {upload["hash"]: upload["id"] for upload in self._client.list_uploads() if upload.get("hash")}
        if not (self._spec.environments and ids_by_hash):
            return {}
        upload_id = ids_by_hash.get(EnvironmentLibrary(self._spec.environments).compute_hash())
        return {"environments": upload_id} if upload_id else {}

    def _upload_files(self, kind: str, collect_files: FileCollector) -> str:
        self.update_progress(text=f"Packing the {kind}", fraction=0.0)
        with tempfile.TemporaryDirectory(prefix="nirvis-") as temporary_directory:
            zip_path, files = Path(temporary_directory, ".zip"), collect_files(Path(temporary_directory))
            with zipfile.ZipFile(zip_path, "w", compresslevel=1, strict_timestamps=False) as archive:
                for member_name, path in files.items():
                    self._raise_if_cancelled()
                    is_text = path.suffix.lower() in _COMPRESSED_SUFFIXES
                    archive.write(path, member_name, zipfile.ZIP_DEFLATED if is_text else zipfile.ZIP_STORED)
            self.update_progress(text=f"Uploading the {kind}")
            with contextlib.closing(self._read_chunks(zip_path)) as chunks:
                return self._client.upload_zip(kind, self._dataset_name, chunks, zip_path.stat().st_size)

    def _read_chunks(self, zip_path: Path) -> Generator[bytes]:
        size_bytes = zip_path.stat().st_size
        with zip_path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                self._raise_if_cancelled()
                self.update_progress(fraction=file.tell() / size_bytes)
                yield chunk

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled or self._stop_event.is_set():
            raise _CancelledError

    def _show_status(self, status: dict[str, Any]) -> None:
        state, completed_count, total_count = status["state"], status["done"], status["total"]
        warnings = [f"{failure['identity']} failed: {failure['error']}" for failure in status["errors"]]
        warnings += [f"{warning['identity']}: {warning['text']}" for warning in status.get("remarks", ())]
        if len(warnings) > MAX_DISPLAYED_WARNINGS:
            warnings[MAX_DISPLAYED_WARNINGS:] = ["The dashboard has more warnings."]
        counts = f"{completed_count:,}/{total_count:,} identities"
        if state == "running":
            text = counts + format_remaining_time(status["seconds_left"])
        else:
            text = f"{state.title()}: {counts}"
        self.update_progress(
            text=text,
            fraction=(completed_count + status["failed"]) / total_count,
            warnings=tuple(filter(None, (status["waiting"], status["warning"], *warnings))),
        )
