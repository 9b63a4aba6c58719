"""Reading the identities of any `--data` path."""

from collections.abc import Callable
from pathlib import Path

from nirvis.dataset.bit_depths import assign_bit_depths
from nirvis.dataset.image_records import Identity
from nirvis.dataset.listing import find_dataset_root, list_identities
from nirvis.dataset.store import SHOTS_NAME
from nirvis.errors import InputError
from recognition.console import log_message

from .origins import attach_origin_keys
from .shards import find_shards, read_shards

_SUPPORTED_SOURCES = "Pass a dataset, a directory with one subdirectory per identity, or WebDataset shards."


def read_identities(
    path: Path, bit_depth: int | None = None, warn: Callable[[str], None] = log_message, allow_unlabelled: bool = False
) -> list[Identity]:
    """Return the identities of a nirvis dataset, a directory of identity directories, or one or more shards.

    Args:
        path: the source.
        bit_depth: the bits used in its 16-bit photos. By default it is inferred for each spectrum.
        warn: receives a message for each kind of file that is skipped.
        allow_unlabelled: treat each image outside any identity directory as an identity, instead of skipping it.

    Raises:
        InputError: `path` does not exist, contains no identities or is corrupt, or its photos do not fit one bit depth.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. {_SUPPORTED_SOURCES}")
    if (path / SHOTS_NAME).exists():
        raise InputError(f"{path} is a single identity. {_SUPPORTED_SOURCES}")
    if not find_dataset_root(path) and (shard_paths := find_shards(path)):
        identities = read_shards(shard_paths)
    else:
        identities = list_identities(path, warn, allow_unlabelled=allow_unlabelled) if path.is_dir() else []
    if not identities:
        raise InputError(f"{path} contains no identities. {_SUPPORTED_SOURCES}")
    return attach_origin_keys(assign_bit_depths(identities, bit_depth), path)
