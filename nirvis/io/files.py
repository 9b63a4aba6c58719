"""Atomic writes, versioned JSON files and checks of output directories."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from nirvis.errors import InputError, translate_write_errors

_SYSTEM_FILE_NAMES = {"Thumbs.db", "desktop.ini", "lost+found"}
_TEMPORARY_FILE_PATTERN = f".{'[0-9a-f]' * 32}.tmp"
_SYNC_THREAD_COUNT = 8


@contextlib.contextmanager
def open_atomic(path: Path, temporary_directory: Path | None = None, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Yield a binary file that replaces `path` by one rename when the block ends without an exception.

    Args:
        path: The destination. Its directory must exist.
        temporary_directory: Where the incomplete file is written, on the same file system. Default: beside `path`.
        sync: Flush the content to disk before the rename, so that a power loss cannot leave an empty file.

    Raises:
        StorageError: An `OSError` occurred, in the block too.
    """
    temporary_path = (temporary_directory or path.parent) / f".{uuid.uuid4().hex}.tmp"
    with translate_write_errors(path):
        try:
            with temporary_path.open("wb") as file:
                yield file
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes, temporary_directory: Path | None = None) -> None:
    """Replace `path` with `content` as `open_atomic` does, without waiting for the disk."""
    with open_atomic(path, temporary_directory, sync=False) as file:
        file.write(content)


def delete_temporary_files(directory: Path) -> None:
    """Delete the files that killed atomic writes left in `directory`. No other process may be writing there."""
    with translate_write_errors(directory):
        for path in directory.glob(_TEMPORARY_FILE_PATTERN):
            path.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Flush every file under `directory` to disk, so that a power loss after its rename leaves no empty files."""

    def sync_files(paths: list[str]) -> None:
        for path in paths:
            descriptor = os.open(path, os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    all_paths = [f"{parent}{os.sep}{name}" for parent, _, names in os.walk(directory) for name in names]
    # Concurrent calls share the file system's journal commits, which is ten times faster.
    with ThreadPoolExecutor(_SYNC_THREAD_COUNT) as executor:
        list(executor.map(sync_files, (all_paths[index::_SYNC_THREAD_COUNT] for index in range(_SYNC_THREAD_COUNT))))


@contextlib.contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names the file, or `path` if it has none."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror or error}.") from None


def hash_file(path: Path) -> bytes:
    """Return the SHA-256 digest of the file's content."""
    with translate_read_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def list_visible_entries(output_directory: Path) -> list[Path]:
    """Return the sorted entries of `output_directory`, without hidden and system files. It need not exist.

    Raises:
        InputError: `output_directory` is a file or cannot be read.
    """
    if not output_directory.exists():
        return []
    if not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file. Specify a new or empty directory.")
    with translate_read_errors(output_directory):
        entries = sorted(output_directory.iterdir())
    return [path for path in entries if not path.name.startswith(".") and path.name not in _SYSTEM_FILE_NAMES]


def validate_output_directory(output_directory: Path, manifest_name: str) -> bool:
    """Return True if `output_directory` contains `manifest_name`, or False if it is missing or empty.

    Raises:
        InputError: `output_directory` is a file, or is not empty and lacks `manifest_name`.
    """
    entries = list_visible_entries(output_directory)
    if entries and output_directory / manifest_name not in entries:
        raise InputError(
            f"{output_directory} contains other files, such as {entries[0].name}. Specify a new or empty directory."
        )
    return bool(entries)


def check_not_nested(output_directory: Path, input_directory: Path) -> None:
    """Raise `InputError` if `output_directory` is `input_directory` or is inside it."""
    if output_directory.resolve().is_relative_to(input_directory.resolve()):
        raise InputError(
            f"{output_directory} is inside {input_directory}, so its files would be read as input. "
            "Specify an output directory outside it."
        )


def write_json(path: Path, data: Any, temporary_directory: Path | None = None) -> None:
    """Write `data` as JSON with `write_atomic`."""
    write_atomic(path, _encode_json(data), temporary_directory)


def write_versioned_json(path: Path, data: Mapping[str, Any], format_version: int) -> None:
    """Write `data` and a `format` field as JSON with `open_atomic`, which flushes it to disk."""
    with open_atomic(path) as file:
        file.write(_encode_json({"format": format_version, **data}))


def read_versioned_json(path: Path, max_format: int) -> dict[str, Any]:
    """Return the JSON object in a file that nirvis wrote.

    Raises:
        InputError: The file is unreadable, is not JSON, or fails `validate_format`.
    """
    try:
        with translate_read_errors(path):
            record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Restore it or create it again.") from None
    validate_format(record, path, max_format)
    return record


def validate_format(record: Any, path: Path, max_format: int) -> None:
    """Raise `InputError` unless `record`, read from `path`, is a dict with a `format` of at most `max_format`."""
    format_version = record.get("format") if isinstance(record, dict) else None
    if not isinstance(format_version, int):
        raise InputError(f"{path} has no format number, so nirvis did not write it. Restore it or create it again.")
    if format_version > max_format:
        raise InputError(
            f"{path} has format {format_version}, and this version reads up to format {max_format}. Upgrade nirvis."
        )


def _encode_json(data: Any) -> bytes:
    return json.dumps(data, indent=1).encode() + b"\n"
