"""Previews: the first pairs of a spec, which a worker renders in an extra process and returns through Redis.

They bypass the task queue, because every regular render process may be busy for minutes.
"""

import threading
import time
from typing import Any

from nirvis.config.spec import Spec
from nirvis.errors import InputError, StorageError

from .broker import BROKER_ERRORS, Broker
from .data_directory import DataDirectory
from .preview_rendering import PreviewTask
from .process_group import ProcessGroup

RENDER_TIMEOUT_S = 45  # less than the 60 s after which nginx closes a silent request by default
_IDLE_TIMEOUT_S = 600  # the extra process then exits, which frees its memory
_REDIS_RETRY_INTERVAL_S = 1


def serve_previews(
    worker_id: str,
    broker: Broker,
    data_directory: DataDirectory,
    process_group: ProcessGroup,
    stop_event: threading.Event,
) -> None:
    """Respond to the preview requests for `worker_id`, one at a time, until `stop_event` is set."""
    last_request_time = 0.0
    while not stop_event.is_set():
        try:
            if request := broker.receive_preview_request(worker_id):
                response = _build_response(request, data_directory, process_group, stop_event)
                last_request_time = time.monotonic()
                broker.send_preview_response(request["id"], response)
        except BROKER_ERRORS:
            stop_event.wait(_REDIS_RETRY_INTERVAL_S)
        if time.monotonic() > last_request_time + _IDLE_TIMEOUT_S:
            process_group.stop_preview_process()


def _build_response(
    request: dict[str, Any], data_directory: DataDirectory, process_group: ProcessGroup, stop_event: threading.Event
) -> dict[str, Any]:
    """Return the completed identities, and the error that ended the preview early, if any."""
    spec, deadline = Spec().apply_overrides(request["spec"]), time.monotonic() + RENDER_TIMEOUT_S
    try:
        local_spec, sandbox_root = data_directory.resolve_upload_paths(spec), data_directory.get_sandbox_root(spec)
        task = PreviewTask(local_spec, request["identities"], request["pair_count"], sandbox_root)
        *identities, outcome = process_group.get_preview_process().run(
            task, RENDER_TIMEOUT_S, lambda: not stop_event.is_set() and time.monotonic() < deadline
        )
    except (InputError, StorageError) as error:
        return {"identities": [], "error": data_directory.strip_local_paths(str(error), spec)}
    for identity in identities:
        for key in ("error", "warning"):
            identity[key] = identity[key] and data_directory.strip_local_paths(identity[key], spec)
    if outcome.status == "cancelled":
        reason = "The worker stopped." if stop_event.is_set() else f"The preview exceeded {RENDER_TIMEOUT_S} s."
        return {"identities": identities, "error": reason}
    return {"identities": identities, "error": outcome.error and data_directory.strip_local_paths(outcome.error, spec)}
