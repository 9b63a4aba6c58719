"""The lock that keeps two processes out of one run directory."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from nirvis.errors import InputError


def acquire_run_lock(lock_path: Path, activity: str) -> AbstractContextManager[object]:
    """Lock the directory of `lock_path`, until the returned context exits.

    Raises:
        InputError: another process has the lock. The message says that it is `activity`, such as "training".
    """
    try:
        return FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is {activity} in {lock_path.parent}. Wait, or pass another --out.") from None
