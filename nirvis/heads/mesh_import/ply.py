"""Stanford PLY reader. Blender's importer drops the UVs and textures that MeshLab and photogrammetry tools write."""

import codecs
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.io.paths import PathSandbox

from .polygons import normalize_vertex_colours, triangulate_polygons
from .submesh import Material, Submesh, Texture, validate_mesh_size

# NumPy parses the other PLY type names, such as "float32" and "double", itself.
_TYPE_CODES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_MAX_HEADER_BYTES = 100_000

type _Element = dict[str, Array]  # flat columns by property name; the lengths of the list "x" are under "x#"


class _Property(NamedTuple):
    name: str
    length_dtype: np.dtype | None  # None unless the property is a list
    value_dtype: np.dtype


def read_ply(path: Path, sandbox: PathSandbox) -> list[Submesh]:
    """Read a text or binary PLY file. `sandbox` is unused, because no other file is opened.

    Raises:
        InputError: The file is truncated, malformed or too large, or has no faces.
    """
    try:
        return _build_submeshes(path, *_read_elements(path))
    except (ValueError, IndexError, KeyError, TypeError):
        raise InputError(f"{path} is truncated or is not a PLY file. Export or copy it again.") from None


def _read_elements(path: Path) -> tuple[dict[str, _Element], list[str]]:
    """Return the elements by name, and the texture file names in the header."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    header_end = re.search(rb"end_header *\r?\n", data[:_MAX_HEADER_BYTES])
    if header_end is None:
        raise ValueError("end_header is missing")
    header = os.fsdecode(data[: header_end.start()])
    is_text = bool(re.search(r"format\s+ascii", header))
    layout = _parse_layout(header, is_text)
    face_count = layout.get("face", (0,))[0]
    validate_mesh_size(path, layout["vertex"][0], face_count)
    if face_count <= 0:
        raise InputError(f"{path} is a point cloud, with no faces. Reconstruct a mesh from it first.")
    body = memoryview(data)[header_end.end() :]
    if is_text:  # parsed text is equivalent to a binary body of doubles
        body = np.fromstring(bytes(body), sep=" ").data.cast("B")
    elements: dict[str, _Element] = {}
    for name, (row_count, properties) in layout.items():
        if row_count and not {"vertex", "face"} <= elements.keys():
            elements[name], body = _read_rows(body, row_count, properties)
    return elements, re.findall(r"(?im)^comment\s+TextureFile\s+(.+?)\s*$", header)


def _parse_layout(header: str, is_text: bool) -> dict[str, tuple[int, list[_Property]]]:
    """Return the row count and the properties of each element."""

    def parse_dtype(name: str) -> np.dtype:
        dtype = np.dtype("f8" if is_text else _TYPE_CODES.get(name, name))
        return dtype.newbyteorder(">" if "binary_big_endian" in header else "<")

    layout: dict[str, tuple[int, list[_Property]]] = {}
    properties: list[_Property] = []
    for keyword, *tokens in (line.split() for line in header.splitlines() if line.strip()):
        if keyword == "element":
            properties = []
            layout[tokens[0]] = (int(tokens[1]), properties)
        elif keyword == "property":
            length_dtype = parse_dtype(tokens[1]) if tokens[0] == "list" else None
            properties.append(_Property(tokens[-1], length_dtype, parse_dtype(tokens[-2])))
    return layout


def _read_rows(body: memoryview, row_count: int, properties: list[_Property]) -> tuple[_Element, memoryview]:
    """Return an element and the remainder of `body`. Consecutive rows with equal list lengths are read at once."""
    length_fields = [f"{name}#" for name, length_dtype, _ in properties if length_dtype is not None]
    batches = []
    batch_size = row_count
    while row_count:
        fields: list[tuple] = []
        for name, length_dtype, value_dtype in properties:
            if length_dtype is None:
                fields.append((name, value_dtype))
            else:
                length = int(np.frombuffer(body, length_dtype, 1, np.dtype(fields).itemsize)[0])
                fields += [(f"{name}#", length_dtype), (name, value_dtype, (length,))]
        row_dtype = np.dtype(fields)
        available_count = len(body) // max(row_dtype.itemsize, 1)
        rows = np.frombuffer(body, row_dtype, max(1, min(row_count, batch_size, available_count)))
        for name in length_fields:
            rows = rows[: int(np.argmax(rows[name] != rows[name][0])) or None]
        batches.append(rows)
        body, row_count, batch_size = body[rows.nbytes :], row_count - len(rows), 2 * len(rows) + 16
    names = batches[0].dtype.names or ()
    return {name: np.concatenate([rows[name].ravel() for rows in batches]) for name in names}, body


def _stack_columns(element: _Element, *alternatives: str) -> Array | None:
    """Stack the first of `alternatives`, each a list of property names, that `element` has."""
    for names in map(str.split, alternatives):
        if set(names) <= element.keys():
            return np.stack([element[name] for name in names], axis=1)
    return None


def _build_submeshes(path: Path, elements: dict[str, _Element], texture_names: list[str]) -> list[Submesh]:
    vertex, face = elements["vertex"], elements["face"]
    index_name = "vertex_indices" if "vertex_indices" in face else "vertex_index"
    corners, face_indices = triangulate_polygons(face[f"{index_name}#"].astype(np.int64), path)
    vertices = np.stack([vertex[axis] for axis in "xyz"], axis=1)
    triangles = face[index_name].astype(np.int64)[corners]
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise ValueError("a vertex index is out of range")
    colours = _stack_columns(vertex, "red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
    colours = None if colours is None else normalize_vertex_colours(colours)
    uvs = _stack_columns(vertex, "s t", "u v", "texture_u texture_v")
    uvs = None if uvs is None else uvs[triangles].astype(np.float32)
    if len(face.get("texcoord", ())) == 2 * len(face[index_name]):
        uvs = face["texcoord"].astype(np.float32).reshape(-1, 2)[corners]
    has_texture_indices = "texnumber" in face and texture_names
    texture_indices = face["texnumber"][face_indices] if has_texture_indices else np.zeros(len(face_indices))
    submeshes = []
    for texture_index in np.unique(texture_indices):
        mask = texture_indices == texture_index
        material = Material("", {"diffuse": Texture(texture_names[int(texture_index)], path)} if texture_names else {})
        submeshes.append(Submesh("", vertices, triangles[mask], None if uvs is None else uvs[mask], colours, material))
    return submeshes
