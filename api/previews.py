"""Fits a preview to a time budget, and exchanges it with a worker."""

import contextlib
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from nirvis.config.spec import Spec
from nirvis.heads.sources import format_identity_name
from nirvis.pipeline.estimate import estimate_first_pair_seconds
from render_worker.service.broker import BROKER_ERRORS
from render_worker.service.previews import RENDER_TIMEOUT_S

from .scheduler.scheduler import Scheduler

MAX_PAIR_COUNT = 4
MAX_SIDE_PX = 1024
MAX_REQUESTS_PER_MINUTE = 30
MAX_CONCURRENT_COUNT = 4  # each occupies one of the routes' 40 threads
_BUDGET_CORE_SECONDS = 6
_RESPONSE_TIMEOUT_S = RENDER_TIMEOUT_S + 5
_SIZE_REDUCTION = 0.75


class PreviewRateError(Exception):
    """Too many previews are running or were requested (HTTP 429)."""

    def __init__(self, message: str, retry_after_s: int) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class PreviewUnavailableError(Exception):
    """No worker can render the preview (HTTP 503)."""


class PreviewPair(BaseModel):
    vis: str = Field(description="The VIS image as a `data:` URL of an 8-bit PNG")
    nir: str = Field(description="The NIR image as a `data:` URL of an 8-bit PNG")


class PreviewIdentity(BaseModel):
    identity: str = Field(description="The name that the identity has in a dataset of this spec")
    pairs: list[PreviewPair] = Field(description="Its first pairs; empty if it failed")
    warning: str | None = Field(description="The head's warnings, such as a missing colour map")
    error: str | None = Field(description="Why the head cannot be rendered")


class Preview(BaseModel):
    engine: str = Field(description="`batch` or `cycles`")
    identities: list[PreviewIdentity] = Field(description=f"The first identities, with at most {MAX_PAIR_COUNT} pairs")
    reductions: list[str] = Field(
        description="What was reduced to fit the time budget. If it is empty, the images are those of the dataset"
    )
    error: str | None = Field(description="Why the preview ended early, such as a timeout")


class PreviewDispatcher:
    """Sends each preview to a worker that has none. All methods are thread-safe."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._lock = scheduler, threading.Lock()
        self._busy_worker_ids: set[str] = set()
        self._request_times = deque[float](maxlen=MAX_REQUESTS_PER_MINUTE)

    def render_preview(self, spec: Spec) -> Preview:
        """Block until a worker has rendered the first pairs of `spec`.

        Raises:
            SettingError: `spec` references an invalid upload.
            PreviewRateError: A limit is reached.
            PreviewUnavailableError: Redis or a suitable worker is missing, or the worker was lost.
        """
        scheduler, registry = self._scheduler, self._scheduler.registry
        identity_count = scheduler.jobs.count_identities(spec)
        if not (engine := registry.select_engine(spec)):
            raise PreviewUnavailableError(registry.describe_missing_worker(spec))
        spec, reductions = reduce_spec(spec.apply_overrides({"engine": engine.name}))
        pair_count = min(max(int(_BUDGET_CORE_SECONDS / estimate_first_pair_seconds(spec)), 1), MAX_PAIR_COUNT)
        names = self._list_first_identities(spec, min(identity_count, pair_count))
        request = {
            "id": uuid.uuid4().hex,
            "spec": spec.to_dict(),
            "identities": names,
            "pair_count": min(pair_count // len(names), spec.pairs),
        }
        workers = list(filter(engine.is_met_by, registry.ready_workers))
        worker_ids = [worker.id for worker in workers if worker.reads_photos or not spec.photos]
        with self._reserve_worker(worker_ids or [worker.id for worker in workers]) as worker_id:
            return Preview(engine=engine.name, reductions=reductions, **self._exchange_messages(worker_id, request))

    def _list_first_identities(self, spec: Spec, count: int) -> list[str]:
        if upload_id := spec.heads or spec.photos:
            return self._scheduler.data_directory.read_upload_items(upload_id)[:count]
        return [format_identity_name(index) for index in range(count)]

    @contextlib.contextmanager
    def _reserve_worker(self, worker_ids: list[str]) -> Iterator[str]:
        """Yield the lowest idle id, so that consecutive previews find the same process already running."""
        with self._lock:
            now, times = time.monotonic(), self._request_times
            if len(times) == MAX_REQUESTS_PER_MINUTE and (wait_s := times[0] + 60 - now) > 0:
                message = f"The limit is {MAX_REQUESTS_PER_MINUTE} previews per minute."
                raise PreviewRateError(message, math.ceil(wait_s))
            worker_id = min(set(worker_ids) - self._busy_worker_ids, default=None)
            if worker_id is None or len(self._busy_worker_ids) >= MAX_CONCURRENT_COUNT:
                raise PreviewRateError("The workers are rendering other previews.", 1)
            times.append(now)
            self._busy_worker_ids.add(worker_id)
        try:
            yield worker_id
        finally:
            self._busy_worker_ids.discard(worker_id)

    def _exchange_messages(self, worker_id: str, request: dict[str, Any]) -> dict[str, Any]:
        broker, deadline = self._scheduler.broker, time.monotonic() + _RESPONSE_TIMEOUT_S
        try:
            broker.send_preview_request(worker_id, request)
            while (response := broker.receive_preview_response(request["id"])) is None:
                is_ready = any(worker.id == worker_id for worker in self._scheduler.registry.ready_workers)
                if not is_ready or time.monotonic() > deadline:
                    raise PreviewUnavailableError(f"Worker {worker_id} did not respond. Retry the preview.")
        except BROKER_ERRORS as error:
            raise PreviewUnavailableError(f"Previews need Redis, which is unavailable: {error}") from None
        return response


def reduce_spec(spec: Spec) -> tuple[Spec, list[str]]:
    """Return a spec of which one pair fits the budget and `MAX_SIDE_PX`, and a description of each change.

    The quality is reduced before the size. `spec.engine` must not be "auto".
    """
    reduced = spec.apply_overrides({"masks": False, "passes": []})  # they do not affect the images

    def is_too_slow() -> bool:
        return estimate_first_pair_seconds(reduced) > _BUDGET_CORE_SECONDS

    for quality in ("standard", "draft"):
        # The batch engine's estimate does not depend on the quality.
        if reduced.engine == "cycles" and reduced.quality != "draft" and is_too_slow():
            reduced = reduced.apply_overrides({"quality": quality})
    scale = min(1, MAX_SIDE_PX / max(spec.image_shape))
    unscaled, reduced = reduced, _scale_images(reduced, scale)
    while is_too_slow():
        scale *= _SIZE_REDUCTION
        reduced = _scale_images(unscaled, scale)
    reductions = [f"{reduced.quality} quality instead of {spec.quality}"] if reduced.quality != spec.quality else []
    if reduced.image_shape != spec.image_shape:
        reductions.append("{1}x{0} px instead of {3}x{2} px".format(*reduced.image_shape, *spec.image_shape))
    return reduced, reductions


def _scale_images(spec: Spec, scale: float) -> Spec:
    if spec.camera.framing != "frame":
        return spec.apply_overrides({"size": round(spec.size * scale)})
    # The height is rounded down, because a taller frame may put its corners outside the lens's field.
    width = max(round(spec.frame.width * scale), 32)
    height = max(spec.frame.height * width // spec.frame.width, 32)
    return spec.apply_overrides({"frame": {"width": width, "height": height}})
