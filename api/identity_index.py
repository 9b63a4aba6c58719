"""The sorted names of a dataset's completed identities, cached so that paging and searching need no directory scan."""

import functools
import threading
import time

from .scheduler.job import Job

_CACHED_DATASET_COUNT = 4  # 1,000,000 names take about 60 MB
_MAX_SCAN_TIME_FRACTION = 0.02  # of the time while the dataset is active, and its directory changes constantly


class IdentityIndex:
    """The index of one job. All methods are thread-safe."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, threading.Lock()
        self._names: list[str] = []
        self._scanned_state: tuple[int, int] | None = None
        self._next_scan_time = 0.0

    def search_names(self, text: str) -> list[str]:
        """Return the sorted names that contain `text`, ignoring case."""
        names, text = self._get_names(), text.casefold()
        return [name for name in names if text in name.casefold()] if text else names

    def _get_names(self) -> list[str]:
        with self._lock:
            state, start_time = self._read_state(), time.monotonic()
            if state != self._scanned_state and (start_time >= self._next_scan_time or not self._job.is_active):
                self._names, self._scanned_state = sorted(self._job.dataset.list_completed()), state
                self._next_scan_time = start_time + (time.monotonic() - start_time) / _MAX_SCAN_TIME_FRACTION
            return self._names

    def _read_state(self) -> tuple[int, int]:
        """The count detects a change within the resolution of the file system's clock."""
        try:
            return self._job.dataset.identities_directory.stat().st_mtime_ns, self._job.progress.done_count
        except FileNotFoundError:
            return 0, 0


@functools.lru_cache(_CACHED_DATASET_COUNT)
def get_identity_index(job: Job) -> IdentityIndex:
    return IdentityIndex(job)
