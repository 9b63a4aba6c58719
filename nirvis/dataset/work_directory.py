"""The locked directory in which a command keeps its unfinished output."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import list_visible_entries

from .store import WORK_DIRECTORY_NAME

# `.work` may exist already and contain the user's files, so nirvis writes and deletes only in this subdirectory.
_PRIVATE_DIRECTORY_NAME = "nirvis-tmp"


def get_work_directory(output_directory: Path) -> Path:
    return output_directory / WORK_DIRECTORY_NAME / _PRIVATE_DIRECTORY_NAME


@contextlib.contextmanager
def lock_work_directory(output_directory: Path) -> Iterator[Path]:
    """Create the work directory of `output_directory`, lock it against other processes, and yield it.

    It is deleted on success. After an exception it is kept for the next run, unless there is no output at all; then
    `output_directory` is deleted too, if this call created it.

    Raises:
        InputError: Another process has the lock, or `.work` is a file or a symbolic link.
        StorageError: `output_directory` cannot be written.
    """
    work_directory = get_work_directory(output_directory)
    parent, is_new = work_directory.parent, not output_directory.exists()
    if parent.is_symlink() or parent.is_file():
        raise InputError(f"{parent} must be a directory, for temporary files. Move it, or use another directory.")
    lock = FileLock(work_directory / "lock", blocking=False, thread_local=False)
    with translate_write_errors(output_directory):
        work_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another nirvis command is writing to {output_directory}. Wait, or stop it.") from None
    succeeded = False
    try:
        yield work_directory
        succeeded = True
    finally:
        should_delete = succeeded or not list_visible_entries(output_directory)
        if should_delete:
            shutil.rmtree(work_directory, ignore_errors=True)
        lock.release()
        if should_delete:
            for directory in (work_directory, parent, *[output_directory] * is_new):
                with contextlib.suppress(OSError):  # only an empty directory is deleted
                    directory.rmdir()


def clear_work_directory(output_directory: Path) -> None:
    """Delete the subdirectories that earlier runs left in the work directory. The caller must have its lock."""
    for path in get_work_directory(output_directory).iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
