"""A dataset's progress counters: a cache of its directories, updated per identity and rebuilt when they change."""

import bisect
import contextlib
import heapq
import itertools
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence

from nirvis.dataset.store import Dataset
from nirvis.errors import InputError
from render_worker.service.identity_warnings import list_identities_with_warnings, read_warning

MAX_STATUS_MESSAGES = 20  # failures, and warnings, in one status response
_MAX_LATEST_COUNT = 12
_MIN_PENDING_BATCH_SIZE = 5000  # pending names in memory; a dataset may have 1,000,000 identities
_MIN_RESCAN_INTERVAL_S = 2
_MAX_RESCAN_TIME_FRACTION = 0.01
_RATE_WINDOW_S = 300
_RATE_RESOLUTION_S = 1
_MIN_RATE_SAMPLES = 8  # kept even if they are older than the window


class ProgressTracker:
    """Counts the terminal identities of `dataset`, and finds the pending ones among `list_identities()`.

    Attributes:
        done_count: The number of published identities.
        failed_identities: The names of failed identities, sorted.
        latest_identities: Recently published identities, newest first.
        warned_identities: The names of published identities with warnings, sorted.
        warnings: The warning text of the first `MAX_STATUS_MESSAGES` of those, by name.
    """

    def __init__(self, dataset: Dataset, list_identities: Callable[[], Sequence[str]]) -> None:
        self._dataset, self._list_identities = dataset, list_identities
        self.done_count = 0
        self.failed_identities: list[str] = []
        self.latest_identities: list[str] = []
        self.warned_identities: list[str] = []
        self.warnings: dict[str, str] = {}
        self._error_cache: dict[str, str] = {}
        self._pending: deque[str] = deque()
        self._has_more_pending = True
        self._scanned_mtimes: tuple[int, ...] = ()
        self._next_check_time = 0.0
        self._rate_samples: list[tuple[float, int]] = []  # (time, identities completed since the timer started)

    def rescan_directories(self, in_flight: Collection[str] = (), load_pending: bool = False) -> None:
        """Rebuild the counters from disk.

        Args:
            in_flight: Identities to exclude, because `record_completion` will count them.
            load_pending: Also load the next batch of pending identities.
        """
        start_time, mtimes = time.monotonic(), self._read_directory_mtimes()
        completed = self._dataset.list_completed()
        failed = self._dataset.list_failed() - completed
        self.done_count = len(completed) - len(completed.intersection(in_flight))
        self.failed_identities = sorted(failed.difference(in_flight))
        latest = [name for name in self.latest_identities if name in completed]
        self.latest_identities = latest or heapq.nlargest(_MAX_LATEST_COUNT, completed)
        with_warnings = list_identities_with_warnings(self._dataset) & completed
        self.warned_identities = sorted(with_warnings.difference(in_flight))
        self.warnings = self.read_warnings(self.warned_identities[:MAX_STATUS_MESSAGES])
        self._error_cache, self._pending, self._has_more_pending = {}, deque(), True
        if load_pending:
            pending = (
                name
                for name in self._list_identities()
                if name not in completed and name not in failed and name not in in_flight
            )
            batch_size = max(_MIN_PENDING_BATCH_SIZE, len(completed) // 10)  # so the scans cost O(1) per identity
            self._pending.extend(itertools.islice(pending, batch_size))
            self._has_more_pending = len(self._pending) == batch_size
        interval_s = max(_MIN_RESCAN_INTERVAL_S, (time.monotonic() - start_time) / _MAX_RESCAN_TIME_FRACTION)
        self._scanned_mtimes, self._next_check_time = mtimes, start_time + interval_s

    def is_stale(self) -> bool:
        """Return True if the directories changed after the last scan. The check is rate-limited."""
        if time.monotonic() < self._next_check_time:
            return False
        self._next_check_time = time.monotonic() + _MIN_RESCAN_INTERVAL_S
        return self._scanned_mtimes != self._read_directory_mtimes()

    def pop_pending(self, in_flight: Collection[str]) -> str | None:
        """Return the next identity that is neither terminal nor `in_flight`, or None."""
        if not self._pending and self._has_more_pending:
            self.rescan_directories(in_flight, load_pending=True)
        return self._pending.popleft() if self._pending else None

    def record_completion(self, identity: str) -> bool:
        """Count an in-flight identity if it is published or failed. Returns False if it is neither."""
        if (self._dataset.identities_directory / identity).exists():
            self.done_count += 1
            older_names = (name for name in self.latest_identities if name != identity)
            self.latest_identities = [identity, *older_names][:_MAX_LATEST_COUNT]
            if text := read_warning(self._dataset, identity):
                bisect.insort(self.warned_identities, identity)
                self.warnings = dict(sorted((self.warnings | {identity: text}).items())[:MAX_STATUS_MESSAGES])
            self._add_rate_sample()
        elif (self._dataset.failures_directory / f"{identity}.json").exists():
            bisect.insort(self.failed_identities, identity)
        else:
            return False
        return True

    def read_errors(self, identities: Sequence[str]) -> dict[str, str]:
        """Return the error message of each of the failed `identities`."""
        errors, cache = {}, self._error_cache
        for identity in identities:
            with contextlib.suppress(InputError):  # a concurrent resume deleted the record
                errors[identity] = cache.get(identity) or self._dataset.read_failure(identity)
        if identities == self.failed_identities[:MAX_STATUS_MESSAGES]:  # every status response includes these
            cache.update(errors)
        return errors

    def read_warnings(self, identities: Sequence[str]) -> dict[str, str]:
        """Return the warning text of each of `identities` that has one."""
        return {name: text for name in identities if (text := read_warning(self._dataset, name))}

    def start_rate_timer(self) -> None:
        """Start measuring the rate, unless the timer is already running."""
        self._rate_samples = self._rate_samples or [(time.monotonic(), 0)]

    def reset_rate_timer(self) -> None:
        self._rate_samples = []

    def compute_rate(self) -> float | None:
        """Return identities per second, or None until an identity completes while the timer runs."""
        samples = self._rate_samples
        if len(samples) < 2:
            return None
        (first_time, first_count), (last_time, last_count) = samples[0], samples[-1]
        # The rate is constant between completions, until the time since the last one exceeds the samples' span.
        elapsed_s = max(last_time - first_time, (time.monotonic() - first_time) / 2, _RATE_RESOLUTION_S)
        return (last_count - first_count) / elapsed_s

    def _add_rate_sample(self) -> None:
        if samples := self._rate_samples:
            now, count = time.monotonic(), samples[-1][1] + 1
            if len(samples) > 1 and now - samples[-2][0] < _RATE_RESOLUTION_S:
                samples = samples[:-1]  # bounds the list, which hundreds of identities per second would fill
            first_index = bisect.bisect(samples, (now - _RATE_WINDOW_S,), hi=max(len(samples) - _MIN_RATE_SAMPLES, 0))
            self._rate_samples = [*samples[first_index:], (now, count)]

    def _read_directory_mtimes(self) -> tuple[int, ...]:
        directories = (self._dataset.identities_directory, self._dataset.failures_directory)
        return tuple(directory.stat().st_mtime_ns if directory.exists() else 0 for directory in directories)
