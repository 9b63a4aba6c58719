"""A disk cache of the most recently imported heads, so that a reopened .blend file does not import its head again.

Entries are pickles, which load about ten times faster than saved heads. The library's version is part of each file
name, so no other version reads them.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import bpy

from nirvis.errors import StorageError
from nirvis.heads.head import Head
from nirvis.io.files import write_atomic

from .preferences import ADDON_NAME

_MAX_ENTRY_COUNT = 8


def load_cached_head(source_path: str, cache_key: str, import_head: Callable[[], Head]) -> Head:
    """Return the cached head of `source_path`, or call `import_head` and cache its result.

    Args:
        cache_key: Must differ whenever the result of `import_head` would.
    """
    directory = _get_cache_directory()
    entry_path = directory / f"{_hash_values(source_path)}-{_hash_values(metadata.version('nirvis'), cache_key)}"
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
        return pickle.loads(entry_path.read_bytes())
    head = import_head()
    with contextlib.suppress(StorageError, OSError):  # the head is then imported again next time
        newest_first = sorted(directory.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True)
        for evicted_path in newest_first[_MAX_ENTRY_COUNT - 1 :]:
            evicted_path.unlink()
        write_atomic(entry_path, pickle.dumps(head, pickle.HIGHEST_PROTOCOL))
    return head


def delete_entries(source_path: str) -> None:
    for entry_path in _get_cache_directory().glob(f"{_hash_values(source_path)}-*"):
        entry_path.unlink(missing_ok=True)


def _get_cache_directory() -> Path:
    return Path(bpy.utils.extension_path_user(ADDON_NAME, path="imported", create=True))


def _hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]
