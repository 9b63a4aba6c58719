"""Access to the JSON document and the buffers of .gltf and .glb files."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_GLB_HEADER = struct.Struct("<4s8xI4x")  # the magic number and the length of the first chunk, which is the JSON
_CHUNK_HEADER_BYTES = 8


def read_gltf_document(path: Path) -> dict[str, Any]:
    """Return the JSON of `path`. Raises ValueError or struct.error if it is corrupt."""
    with path.open("rb") as file:
        header = file.read(_GLB_HEADER.size)
        magic, json_length = _GLB_HEADER.unpack(header)
        return json.loads(file.read(json_length) if magic == b"glTF" else header + file.read())


def get_uri_path(item: dict[str, Any], path: Path) -> Path | None:
    """Return the external file of a buffer or image in the file `path`, or None if its data is embedded."""
    uri = item.get("uri", "data:")
    return None if uri.startswith("data:") else path.parent / unquote(uri).replace("\\", "/")


def read_gltf_buffer(buffer: dict[str, Any], path: Path) -> bytes:
    """Return the content of a buffer of the file `path`: an external file, a data URI or the GLB's binary chunk."""
    if uri_path := get_uri_path(buffer, path):
        return uri_path.read_bytes()
    if "uri" in buffer:
        return base64.b64decode(buffer["uri"].partition(",")[2])
    data = path.read_bytes()
    _, json_length = _GLB_HEADER.unpack_from(data)
    return data[_GLB_HEADER.size + json_length + _CHUNK_HEADER_BYTES :]
