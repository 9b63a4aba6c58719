"""Streams a dataset as a tar archive. Files are listed lazily, so memory use does not depend on the dataset's size."""

import contextlib
import os
import tarfile
from collections.abc import Iterator

from nirvis.dataset.store import MANIFEST_NAME, PREVIEW_NAME, Dataset

_CHUNK_BYTES = 1 << 20

# (path, content, mtime). Paths are strings, because pathlib interns every component, which grows with the dataset.
type _File = tuple[str, bytes, int]


def stream_tar(dataset: Dataset) -> Iterator[bytes]:
    """Yield the archive in chunks.

    Raises:
        FileNotFoundError: The dataset was deleted during the download. The response is then aborted, so that the
            client does not treat a truncated archive as complete.
    """
    chunk, prefix_length = bytearray(), len(str(dataset.root.parent)) + 1
    for path, content, mtime in _read_dataset_files(dataset):
        member = tarfile.TarInfo(path[prefix_length:])
        member.size, member.mtime = len(content), mtime
        chunk += member.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    (dataset.root / MANIFEST_NAME).stat()
    yield bytes(chunk) + bytes(2 * tarfile.BLOCKSIZE)  # the end-of-archive marker


def _read_dataset_files(dataset: Dataset) -> Iterator[_File]:
    yield _read_file(str(dataset.root / MANIFEST_NAME))
    annotation_directories = dataset.list_annotation_directories()
    for identity in _scan_directory(str(dataset.identities_directory)):
        yield from map(_read_file, _walk_files(identity.path))
        for directory in annotation_directories:
            yield from map(_read_file, _walk_files(f"{dataset.root}/{directory}/{identity.name}"))
    with contextlib.suppress(FileNotFoundError):  # a concurrent resume deletes the failure records
        yield from map(_read_file, _walk_files(str(dataset.failures_directory)))
    with contextlib.suppress(FileNotFoundError):  # the preview is written when the dataset ends
        yield _read_file(str(dataset.root / PREVIEW_NAME))


def _walk_files(directory: str) -> Iterator[str]:
    for entry in _scan_directory(directory):
        yield from _walk_files(entry.path) if entry.is_dir() else (entry.path,)


def _scan_directory(directory: str) -> Iterator[os.DirEntry[str]]:
    """Yield the entries that are neither hidden nor symbolic links. A missing `directory` has none."""
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        yield from (entry for entry in entries if not entry.name.startswith(".") and not entry.is_symlink())


def _read_file(path: str) -> _File:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return path, file.read(), int(os.fstat(file.fileno()).st_mtime)
