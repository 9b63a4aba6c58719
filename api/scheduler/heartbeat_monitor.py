"""Measures how long ago each file in a directory was last touched."""

import time
from pathlib import Path


class HeartbeatMonitor:
    """Times changes of mtime with the local monotonic clock, so the machines' clocks need not be synchronized."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._last_changes: dict[str, tuple[int, float]] = {}  # file name -> (mtime in ns, time first observed)

    def poll_ages(self) -> dict[str, float]:
        """Return, by file name, the seconds since a call first observed the file's current mtime."""
        now, last_changes = time.monotonic(), {}
        for path in self._directory.glob("[!.]*"):
            try:
                mtime_ns = path.stat().st_mtime_ns
            except FileNotFoundError:
                continue
            previous = self._last_changes.get(path.name)
            last_changes[path.name] = previous if previous and previous[0] == mtime_ns else (mtime_ns, now)
        self._last_changes = last_changes
        return {name: now - change_time for name, (_, change_time) in last_changes.items()}
