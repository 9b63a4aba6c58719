"""64-bit hashes of origin keys and of image files."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError, StorageError
from nirvis.io.cache import get_cache_directory
from nirvis.io.files import write_atomic

type Hashes = NDArray[np.uint64]

UNREADABLE_HASH = 0  # of a missing, unreadable or empty file
_CHUNK_IMAGE_COUNT = 2000  # images per cache file
_THREAD_COUNT = 8  # our estimate: enough concurrent reads to hide the latency of a disk or a network file system


def hash_bytes(content: bytes) -> int:
    """Return the BLAKE2b hash that models of every nirvis version record."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def hash_image_content(content: bytes) -> int:
    """Return the hash of an image file, which equals that of an origin key of every crop and head made from it."""
    return hash_bytes(hashlib.sha256(hashlib.sha256(content).digest()).hexdigest().encode())


def read_image_content(record: ImageRecord) -> bytes:
    """Return the encoded image, or no bytes if it is unreadable. The caller that decodes it reports that error."""
    try:
        return record.read_bytes()
    except InputError:
        return b""


def hash_images(records: Iterable[ImageRecord]) -> Hashes:
    """Return the content hash of each image.

    The hashes of each full chunk of images are cached until one of its files changes, so that a large dataset is read
    only once.
    """
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        chunks = executor.map(_load_chunk, itertools.batched(records, _CHUNK_IMAGE_COUNT, strict=False))
        return np.concatenate([np.empty(0, np.uint64), *chunks])


def _load_chunk(records: Sequence[ImageRecord]) -> Hashes:
    if len(records) < _CHUNK_IMAGE_COUNT:
        return _hash_chunk(records)
    cache_path = get_cache_directory() / "image-hashes" / _compute_cache_key(records)
    with contextlib.suppress(OSError):
        if len(content := cache_path.read_bytes()) == 8 * len(records):  # a power loss can truncate the file
            return np.frombuffer(content, "<u8")
    hashes = _hash_chunk(records)
    if UNREADABLE_HASH not in hashes:  # a read error may be transient
        with contextlib.suppress(OSError, StorageError):  # training does not require a writable cache
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(cache_path, hashes.astype("<u8").tobytes())
    return hashes


def _hash_chunk(records: Sequence[ImageRecord]) -> Hashes:
    contents = map(read_image_content, records)
    return np.array([hash_image_content(content) if content else UNREADABLE_HASH for content in contents], np.uint64)


def _compute_cache_key(records: Sequence[ImageRecord]) -> str:
    """The change time is part of the key because `cp -p` and `rsync` can preserve the size and modification time."""
    parts = [repr([(record.path, record.byte_range) for record in records])]
    for path in dict.fromkeys(record.path for record in records):
        with contextlib.suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - constructing millions of Paths would take longer than the calls
            parts.append(f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
