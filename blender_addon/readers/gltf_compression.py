"""Decompression of meshopt and Draco geometry in glTF files, which the importer in the bpy wheels cannot do."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import bpy

from nirvis.errors import InputError, require_extra
from nirvis.heads.mesh_import.gltf_files import get_uri_path, read_gltf_buffer
from nirvis.heads.mesh_import.gltf_writer import GltfBuilder, pack_glb
from nirvis.io.paths import MAX_FILE_BYTES

_MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_DRACO_EXTENSION = "KHR_draco_mesh_compression"
COMPRESSION_EXTENSIONS = frozenset({*_MESHOPT_EXTENSIONS, _DRACO_EXTENSION})

# For each mode and filter: its function, and the byte strides that the extension allows. meshoptimizer asserts these.
_MESHOPT_MODES = {
    "ATTRIBUTES": ("meshopt_decodeVertexBuffer", range(4, 257, 4)),
    "TRIANGLES": ("meshopt_decodeIndexBuffer", (2, 4)),
    "INDICES": ("meshopt_decodeIndexSequence", (2, 4)),
}
_MESHOPT_FILTERS = {
    "OCTAHEDRAL": ("meshopt_decodeFilterOct", (4, 8)),
    "QUATERNION": ("meshopt_decodeFilterQuat", (8,)),
    "EXPONENTIAL": ("meshopt_decodeFilterExp", range(4, 257, 4)),
    "COLOR": ("meshopt_decodeFilterColor", (4, 8)),
}
_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}


def write_decompressed_gltf(document: dict[str, Any], path: Path, output_directory: Path) -> Path:
    """Write an uncompressed GLB copy of the file `path`, whose JSON is `document`, and return its path.

    Raises:
        InputError: A decoder is not installed.
        ValueError: The compressed data is corrupt.
    """
    read_buffer = functools.cache(lambda index: read_gltf_buffer(document["buffers"][index], path))

    def read_range(view: dict[str, Any]) -> bytes:
        offset = view.get("byteOffset", 0)
        data = read_buffer(view["buffer"])[offset : offset + view["byteLength"]]
        if len(data) != view["byteLength"]:
            raise ValueError("a buffer view exceeds its buffer")
        return data

    builder = GltfBuilder()
    builder.collections["accessors"] = document["accessors"]
    for view in document["bufferViews"]:
        extensions = view.get("extensions", {})
        meshopt = next((extensions[name] for name in _MESHOPT_EXTENSIONS if name in extensions), None)
        if len(builder.buffer) + view["byteLength"] > MAX_FILE_BYTES:
            raise InputError(f"{path} exceeds 1 GiB when it is decompressed. Decimate it first.")
        data = _decode_meshopt(read_range(meshopt), meshopt, view["byteLength"], path) if meshopt else read_range(view)
        builder.add_buffer_view(data, **{key: view[key] for key in ("byteStride", "target") if key in view})
    for primitive in (primitive for mesh in document["meshes"] for primitive in mesh["primitives"]):
        if draco := primitive.get("extensions", {}).pop(_DRACO_EXTENSION, None):
            _decode_draco(read_range(document["bufferViews"][draco["bufferView"]]), draco, primitive, builder, path)

    for image in document.get("images", ()):
        if image_path := get_uri_path(image, path):
            image["uri"] = quote(image_path.absolute().as_posix())
    for key in document.keys() & {"extensionsUsed", "extensionsRequired"}:
        document[key] = [name for name in document[key] if name not in COMPRESSION_EXTENSIONS]
    document = document | builder.collections | {"buffers": [{"byteLength": len(builder.buffer)}]}
    output_path = output_directory / f"{path.stem}.glb"
    output_path.write_bytes(pack_glb(document, bytes(builder.buffer)))
    return output_path


def load_meshoptimizer(path: Path) -> ctypes.CDLL:
    """Load the meshoptimizer library in the bpy wheel. `path` is the file that needs it, for the error message."""
    bpy_directory = Path(bpy.utils.resource_path("LOCAL")).parent
    for library_path in (*bpy_directory.glob("lib/libmeshoptimizer.*"), *bpy_directory.glob("meshoptimizer.dll")):
        return ctypes.CDLL(str(library_path))
    raise InputError(
        f"{path} uses meshopt compression, which this build of bpy does not support. "
        "Decompress it with `gltfpack -i INPUT -o OUTPUT -noq`."
    )


def _decode_meshopt(data: bytes, parameters: dict[str, Any], byte_length: int, path: Path) -> bytes:
    library = load_meshoptimizer(path)
    count, stride, mode = parameters["count"], parameters["byteStride"], parameters["mode"]
    if not 0 <= count * stride <= byte_length or (mode == "TRIANGLES" and count % 3):
        raise ValueError(f"a meshopt buffer has the invalid count {count}")

    def get_function(name: str, allowed_strides: Any) -> Callable[..., int]:
        if stride not in allowed_strides:
            raise ValueError(f"a meshopt buffer has the invalid byteStride {stride}")
        return getattr(library, name)

    output = ctypes.create_string_buffer(byte_length)
    arguments = output, ctypes.c_size_t(count), ctypes.c_size_t(stride)
    if get_function(*_MESHOPT_MODES[mode])(*arguments, data, ctypes.c_size_t(len(data))):
        raise ValueError("a meshopt buffer cannot be decoded")
    if (filter_name := parameters.get("filter", "NONE")) != "NONE":
        get_function(*_MESHOPT_FILTERS[filter_name])(*arguments)
    return output.raw


def _decode_draco(
    data: bytes, parameters: dict[str, Any], primitive: dict[str, Any], builder: GltfBuilder, path: Path
) -> None:
    """Add the decoded indices and attributes to `builder`, and make `primitive` refer to them."""
    require_extra("cycles", f"The Draco compression in {path}", "DracoPy")
    import DracoPy

    try:
        mesh = DracoPy.decode(data)
    except DracoPy.FileTypeException:
        raise ValueError("a Draco buffer cannot be decoded") from None
    primitive["indices"] = builder.add_indices(mesh.faces.ravel())
    for name, unique_id in parameters["attributes"].items():
        accessor = builder.collections["accessors"][primitive["attributes"][name]]
        values = mesh.get_attribute_by_unique_id(unique_id)["data"].astype(_COMPONENT_DTYPES[accessor["componentType"]])
        location = {"bufferView": builder.add_buffer_view(values.tobytes()), "byteOffset": 0, "count": len(values)}
        primitive["attributes"][name] = builder.add_item("accessors", accessor | location)
