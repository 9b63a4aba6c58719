"""Reading WebDataset shards.

Shards are indexed once and then read by random access, not streamed: P×K batches, the validation split and an exact
resume all select individual images.
"""

import gzip
import hashlib
import json
import shutil
import tarfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from nirvis.dataset.bit_depths import RENDER_BIT_DEPTH
from nirvis.dataset.image_records import Identity, ImageRecord, parse_landmarks
from nirvis.dataset.shards import SHARD_FORMAT, SHARD_MANIFEST_NAME
from nirvis.errors import InputError
from nirvis.io.cache import get_cache_directory
from nirvis.io.files import open_atomic, read_versioned_json, write_versioned_json
from nirvis.io.lists import IMAGE_SUFFIXES, make_natural_sort_key
from recognition.console import log_message

_SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_INDEX_FORMAT = 3
_INDEXED_FIELDS = ("spectrum", "shot", "linear", "bit_depth", "portrait", "landmarks", "identity")
_IDENTITY_FIELDS = ("hash", "origin_keys", "rendered", "attributes")  # indexed once per identity and shard

# The sample's key, its class, the image's offset and length in the tar, and the metadata that `nirvis pack` wrote.
type _IndexEntry = tuple[str, str, int, int, dict[str, Any]]


def find_shards(path: Path) -> list[Path]:
    """Return `path` if it is a shard, or the shards in it. With a `shards.json`, missing shards are included."""
    if (path / SHARD_MANIFEST_NAME).exists():
        return [path / name for name in read_versioned_json(path / SHARD_MANIFEST_NAME, SHARD_FORMAT)["shards"]]
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.name.lower().endswith(_SHARD_SUFFIXES) and not file.name.startswith(".")]


def read_shards(shard_paths: list[Path]) -> list[Identity]:
    """Return the identities in the shards, in natural order.

    Raises:
        InputError: a shard is truncated or corrupt, or a sample has no class.
    """
    identities: dict[str, Identity] = {}
    for shard_path in shard_paths:
        tar_path, entries = _load_index(shard_path)
        for key, label, offset, length, metadata in entries:
            name = metadata.get("identity", label)
            if name not in identities:
                identities[name] = Identity(
                    name,
                    [],
                    metadata.get("hash"),
                    metadata.get("rendered", False),
                    metadata.get("attributes", {}),
                    origin_keys=frozenset(metadata.get("origin_keys", ())),
                )
            record = ImageRecord(
                path=tar_path,
                spectrum=metadata.get("spectrum", "vis"),
                shot=metadata.get("shot", key),
                byte_range=(offset, length),
                landmarks=parse_landmarks(metadata) if metadata.get("portrait") else None,
                is_linear=metadata.get("linear", False),
                detected=length > 0,
                bit_depth=RENDER_BIT_DEPTH if identities[name].is_rendered else metadata.get("bit_depth"),
                accessories=tuple(metadata.get("accessories", ())),
            )
            identities[name].images.append(record)
    return [identities[name] for name in sorted(identities, key=make_natural_sort_key)]


def _load_index(shard_path: Path) -> tuple[str, list[_IndexEntry]]:
    """Return the path of the uncompressed tar and its index, which is cached: millions of headers take minutes."""
    stat = shard_path.stat()
    cache_key = hashlib.sha256(f"{shard_path.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode()).hexdigest()[:32]
    cache_directory = get_cache_directory() / "shards"
    cache_directory.mkdir(parents=True, exist_ok=True)
    index_path = cache_directory / f"{cache_key}.{_INDEX_FORMAT}.json"
    tar_path = shard_path if shard_path.suffix.lower() == ".tar" else cache_directory / f"{cache_key}.tar"
    with FileLock(cache_directory / f"{cache_key}.lock"):
        try:
            if not tar_path.exists():
                log_message(f"Decompressing {shard_path} into {cache_directory}. Uncompressed shards need no copy.")
                with gzip.open(shard_path) as source, open_atomic(tar_path) as destination:
                    shutil.copyfileobj(source, destination)
            if not index_path.exists():
                write_versioned_json(index_path, {"samples": _build_index(tar_path, shard_path)}, _INDEX_FORMAT)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(f"{shard_path} is truncated or is not a shard ({error}). Copy or pack it again.") from None
    return str(tar_path), read_versioned_json(index_path, _INDEX_FORMAT)["samples"]


def _build_index(tar_path: Path, shard_path: Path) -> list[_IndexEntry]:
    entries, indexed_identities = [], set()
    with tar_path.open("rb") as file:
        for key, members in _group_members(tar_path).items():
            image = next((members[suffix] for suffix in IMAGE_SUFFIXES if suffix in members), None)
            if image is None and "json" not in members:
                continue
            if "cls" not in members:
                raise InputError(f"{shard_path} has no {key}.cls. Each sample needs an image and a cls with its label.")
            metadata = json.loads(_read_member(file, members["json"])) if "json" in members else {}
            is_from_nirvis = isinstance(metadata, dict) and "identity" in metadata and "spectrum" in metadata
            fields = {}
            if is_from_nirvis:
                names = _INDEXED_FIELDS + (() if metadata["identity"] in indexed_identities else _IDENTITY_FIELDS)
                fields = {name: metadata[name] for name in names if name in metadata}
                if accessories := metadata.get("look", {}).get("accessories"):
                    fields["accessories"] = accessories
                indexed_identities.add(metadata["identity"])
            offset, length = (image.offset_data, image.size) if image else (0, 0)
            entries.append((key, _read_member(file, members["cls"]).decode().strip(), offset, length, fields))
    return entries


def _group_members(tar_path: Path) -> dict[str, dict[str, tarfile.TarInfo]]:
    """Return the tar's members by sample key and then by suffix."""
    members: dict[str, dict[str, tarfile.TarInfo]] = defaultdict(dict)
    with tarfile.open(tar_path, "r:") as archive:
        for member in archive:
            directory, slash, name = member.name.rpartition("/")
            stem, _, suffix = name.partition(".")
            if member.isfile() and stem:
                members[directory + slash + stem][suffix.lower()] = member
        # tarfile treats truncation between two members as the end of the archive.
        if archive.offset + tarfile.BLOCKSIZE > tar_path.stat().st_size:
            raise EOFError("it has no end-of-archive marker")
    return members


def _read_member(file: IO[bytes], member: tarfile.TarInfo) -> bytes:
    file.seek(member.offset_data)
    return file.read(member.size)
