"""Extracts an untrusted zip. Only regular files are created, and only inside the output directory."""

import io
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path

from rich.filesize import decimal

from nirvis.errors import InputError, StorageError

MAX_ENTRY_COUNT = 200_000
MAX_DEPTH = 32
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 1024  # NAME_MAX on Linux, and PATH_MAX on macOS
_MAX_CENTRAL_DIRECTORY_BYTES = 64 << 20
_MAX_OFFSET = 1 << 40
# Header values, as `zipfile` reads them.
_ENCRYPTED_FLAG, _UTF8_FLAG, _UNIX_SYSTEM = 0x1, 0x800, 3

type _PathParts = tuple[str, ...]


class LimitExceededError(InputError):
    """The input exceeds a documented size or count limit."""


class _BoundedReader(io.BufferedReader):
    """Rejects the oversized reads and seeks that a malformed zip makes `zipfile` perform."""

    def read(self, size: int | None = -1) -> bytes:
        # zipfile reads the central directory in one call, and builds every ZipInfo before they can be counted.
        if size and size > _MAX_CENTRAL_DIRECTORY_BYTES:
            raise _make_entry_count_error()
        return super().read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and not 0 <= offset < _MAX_OFFSET:  # the OSError would be reported as a disk failure
            raise zipfile.BadZipFile(f"entry offset {offset} is outside the file")
        return super().seek(offset, whence)


def extract_zip(zip_path: Path, output_directory: Path, max_bytes: int) -> tuple[int, int]:
    """Validate all entries of `zip_path`, then extract its files into `output_directory`.

    Returns:
        The file count and the total extracted size in bytes.

    Raises:
        LimitExceededError: The zip has too many entries, or extracts to more than `max_bytes`.
        InputError: The zip is corrupt or empty, or has an unsafe or unsupported entry.
        StorageError: The extracted files would not fit on the disk.
    """
    try:
        with _BoundedReader(io.FileIO(zip_path)) as file, zipfile.ZipFile(file) as archive:
            entries = _select_file_entries(archive.infolist())
            total_bytes = sum(entry.file_size for entry in entries.values())  # zipfile never reads past file_size
            size_text = f"The zip extracts to {decimal(total_bytes)}"
            if total_bytes > max_bytes:
                raise LimitExceededError(f"{size_text}, which exceeds the limit of {decimal(max_bytes)}. Split it.")
            if total_bytes > (free_bytes := shutil.disk_usage(zip_path).free):
                raise StorageError(f"{size_text}, but the disk has {decimal(free_bytes)} free.")
            for parts, entry in entries.items():
                _extract_entry(archive, entry, output_directory.joinpath(*parts))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(f"The upload is not a valid zip ({error}). Create the zip again.") from None
    return len(entries), total_bytes


def _make_entry_count_error() -> LimitExceededError:
    return LimitExceededError(f"The zip exceeds the limit of {MAX_ENTRY_COUNT:,} entries. Split it.")


def _select_file_entries(entries: list[zipfile.ZipInfo]) -> dict[_PathParts, zipfile.ZipInfo]:
    if len(entries) > MAX_ENTRY_COUNT:
        raise _make_entry_count_error()
    file_entries: dict[_PathParts, zipfile.ZipInfo] = {}
    for entry in entries:
        name = _decode_name(entry).replace("\\", "/")  # PowerShell writes backslashes
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if reason := _get_rejection_reason(entry, name, parts):
            raise InputError(f"Zip entry {name!r:.200} {reason}")
        is_file = parts and not name.endswith("/") and "__MACOSX" not in parts
        if is_file and file_entries.setdefault(parts, entry) is not entry:
            raise InputError(f"Zip entry {name!r} is a duplicate. Remove one copy.")
    if not file_entries:
        raise InputError("The zip contains no files. Create the zip again.")
    return file_entries


def _decode_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux tools write UTF-8 names without the UTF-8 flag, which `zipfile` decodes as code page 437."""
    if entry.create_system == _UNIX_SYSTEM and not entry.flag_bits & _UTF8_FLAG:
        return entry.filename.encode("cp437").decode(errors="replace")
    return entry.filename


def _get_rejection_reason(entry: zipfile.ZipInfo, name: str, parts: _PathParts) -> str | None:
    if ".." in parts or re.match(r"/.|[A-Za-z]:/", name):
        return "is outside the upload. Create the zip with relative paths and without '..'."
    if stat.S_ISLNK(entry.external_attr >> 16):
        return "is a symbolic link. Add its target file instead."
    if entry.flag_bits & _ENCRYPTED_FLAG:
        return "is encrypted. Create the zip without a password."
    # The other methods decompress a complete block into memory, whatever its size.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return f"uses unsupported compression method {entry.compress_type}. Create the zip with Deflate."
    if len(name.encode()) > _MAX_PATH_BYTES or any(len(part.encode()) > _MAX_NAME_BYTES for part in parts):
        return f"has a path over {_MAX_PATH_BYTES:,} bytes or a component over {_MAX_NAME_BYTES} bytes. Shorten it."
    if len(parts) > MAX_DEPTH:
        return f"is more than {MAX_DEPTH} directories deep. Shorten its path."
    return None


def _extract_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(entry) as source, path.open("xb") as destination:
            shutil.copyfileobj(source, destination, 1 << 20)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"Zip entry {entry.filename!r} conflicts with another entry's path. Rename one.") from None
