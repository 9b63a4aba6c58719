"""Saved heads: a directory with a JSON description, the exact arrays, and a glTF copy for other tools."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import open_atomic, read_versioned_json, write_atomic, write_json
from nirvis.io.paths import PathSandbox

from .head import Accessory, Array, Head, MaterialTextures, MaterialType, Mesh, Part, Region, Variant
from .mesh_import.catalog import SAVED_HEAD_FILE_NAME, SAVED_PREVIEW_MESH_NAME
from .mesh_import.gltf_writer import encode_glb

FORMAT_VERSION = 2  # format 1 has no accessories
ARRAYS_FILE_NAME = "arrays.npz"

_MAX_UNCOMPRESSED_BYTES = 3 * 2**30
_TEXTURE_CHANNELS = {"diffuse": (3,), "specular": (), "roughness": (), "normal": (3,), "opacity": ()}
_OPTIONAL_TEXTURES = ("normal", "opacity")


def save_head(head: Head, directory: Path, origin: Mapping[str, Any] | None = None) -> None:
    """Write `head` to `directory`, which is created if necessary. Each file is replaced atomically.

    Args:
        head: The head to save.
        directory: The output directory.
        origin: JSON data that identifies the source of the head, stored verbatim.

    Raises:
        StorageError: `directory` cannot be written.
    """
    arrays: list[Array] = []

    def serialize_value(value: Any) -> Any:
        """Convert `value` to JSON data in which each array is replaced by its index in the archive."""
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return len(arrays) - 1
        if isinstance(value, MaterialTextures | Mesh):
            return {field.name: serialize_value(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {key: serialize_value(item) for key, item in value.items()} if isinstance(value, Mapping) else value

    materials = list(dict.fromkeys(part.textures for part in head.parts))
    description = {
        "format": FORMAT_VERSION,
        "origin": origin,
        "notes": head.notes,
        "warnings": head.warnings,
        "attributes": head.attributes,
        "landmarks_m": head.landmarks.tolist(),
        "wardrobe": {slot: list(map(dataclasses.asdict, variants)) for slot, variants in head.variant_sets.items()},
        "accessories": {name: dataclasses.asdict(accessory) for name, accessory in head.accessories.items()},
        "landmarks": serialize_value(head.landmarks),
        "landmark_morphs": serialize_value(head.landmark_morphs),
        "maps": [serialize_value(textures) for textures in materials],
        "parts": [
            {
                "name": part.name,
                "role": part.material_type,
                "maps": materials.index(part.textures),
                "mesh": serialize_value(part.mesh),
            }
            for part in head.parts
        ],
    }
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    _write_arrays(directory / ARRAYS_FILE_NAME, arrays)
    write_atomic(directory / SAVED_PREVIEW_MESH_NAME, encode_glb(head, origin))
    write_json(directory / SAVED_HEAD_FILE_NAME, json.loads(json.dumps(description, default=np.generic.item)))


def load_saved_head(directory: Path, sandbox: PathSandbox) -> Head:
    """Load the head that `save_head` wrote to `directory`.

    Raises:
        InputError: The head is corrupt, too large, outside `sandbox` or in a newer format.
    """
    description = _read_description(directory, sandbox)
    arrays_path = directory / ARRAYS_FILE_NAME
    sandbox.require_allowed(arrays_path, directory)
    try:
        with np.load(arrays_path) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise InputError(f"{arrays_path} exceeds 3 GiB uncompressed. Save the head with a smaller --size.")
            return _parse_head(description, archive)
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{directory} is a corrupt or truncated saved head. Save or copy it again.") from None


def read_saved_origin(directory: Path, sandbox: PathSandbox) -> dict[str, Any] | None:
    """Return the `origin` that was passed to `save_head`."""
    return _read_description(directory, sandbox).get("origin")


def _read_description(directory: Path, sandbox: PathSandbox) -> dict[str, Any]:
    sandbox.validate_file(directory / SAVED_HEAD_FILE_NAME)
    return read_versioned_json(directory / SAVED_HEAD_FILE_NAME, FORMAT_VERSION)


def _write_arrays(path: Path, arrays: list[Array]) -> None:
    """Equivalent to `numpy.savez_compressed`, at a faster compression level and without timestamps."""
    with open_atomic(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def _parse_head(description: dict[str, Any], archive: Mapping[str, Array]) -> Head:
    """Validates every shape and index, because Blender crashes on inconsistent arrays."""

    def read_array(index: int | None, *expected_shape: int | None, is_optional: bool = False) -> Any:
        """None in `expected_shape` matches any positive length."""
        if index is None and is_optional:
            return None
        array = archive[str(index)]
        lengths = zip(expected_shape, array.shape, strict=True)
        if not all(expected in (None, length) and length for expected, length in lengths):
            raise ValueError(f"array {index} has shape {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"array {index} is not finite")
        return array

    def parse_textures(record: dict[str, Any]) -> MaterialTextures:
        regions = {Region(name): read_array(index, None, None) for name, index in record["regions"].items()}
        images = {
            name: read_array(record[name], None, None, *channels, is_optional=name in _OPTIONAL_TEXTURES)
            for name, channels in _TEXTURE_CHANNELS.items()
        }
        return MaterialTextures(**images, regions=regions)

    def parse_mesh(record: dict[str, Any]) -> Mesh:
        vertices, triangles = read_array(record["vertices"], None, 3), read_array(record["triangles"], None, 3)
        if triangles.dtype.kind != "i" or triangles.min() < 0 or triangles.max() >= len(vertices):
            raise ValueError("a vertex index is out of range")
        normals = read_array(record["normals"], *vertices.shape, is_optional=True)
        morphs = {name: read_array(index, *vertices.shape) for name, index in record["morphs"].items()}
        return Mesh(vertices, triangles, read_array(record["uvs"], len(triangles), 3, 2), normals, morphs)

    materials = [parse_textures(record) for record in description["maps"]]
    return Head(
        parts=tuple(
            Part(record["name"], MaterialType(record["role"]), parse_mesh(record["mesh"]), materials[record["maps"]])
            for record in description["parts"]
        ),
        landmarks=read_array(description["landmarks"], 5, 3),
        landmark_morphs={name: read_array(index, 5, 3) for name, index in description["landmark_morphs"].items()},
        variant_sets={
            slot: tuple(Variant(tuple(record["parts"]), record["weight"]) for record in records)
            for slot, records in description["wardrobe"].items()
        },
        accessories={
            name: Accessory(tuple(record["parts"]), dict(record["substitutes"]))
            for name, record in description.get("accessories", {}).items()
        },
        attributes=description["attributes"],
        notes=tuple(description["notes"]),
        warnings=tuple(description["warnings"]),
    )
