"""Wavefront OBJ reader. Blender's importer drops vertex colours above 1, `disp` textures and unassigned materials."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.io.paths import PathSandbox, fold_name

from .mtl import normalize_whitespace, read_materials
from .polygons import normalize_vertex_colours, triangulate_polygons
from .submesh import Material, Submesh, validate_mesh_size

# Consecutive lines of one type are one match, so that Python never iterates over a million vertices.
_BLOCK_PATTERN = re.compile(
    rb"(?P<v>(?:\nv [^\n]*+)++)|(?P<vt>(?:\nvt [^\n]*+)++)|(?P<f>(?:\nf [^\n]*+)++)"
    rb"|\n(?P<statement>(?:usemtl|mtllib|o|g) [^\n]*)"
)
# Captures "x y z", then "r g b" if present. A homogeneous weight or an alpha value is dropped.
_VERTEX_PATTERN = re.compile(rb"(?m)^ *+(\S++ ++\S++ ++\S++)((?: ++\S++){3})?(?: ++\S++)? *+$")
_COMMENT_PATTERN = re.compile(rb"#[^\n]*")
_MAX_UNUSED_VERTEX_FRACTION = 0.02  # in a file that ends within a face line


@dataclass
class _Blocks:
    """The unparsed lines of a file, by statement type."""

    lines: dict[str, list[bytes]] = field(default_factory=lambda: {"v": [], "vt": [], "f": []})
    library_names: list[str] = field(default_factory=list)
    group_indices: dict[tuple[str, str], int] = field(default_factory=dict)  # by object name and material name
    # For each block of faces: its face count, its group index, and the vertex and UV counts before it.
    face_blocks: list[tuple[int, int, int, int]] = field(default_factory=list)


def read_obj(path: Path, sandbox: PathSandbox) -> list[Submesh]:
    """Read an OBJ file and its material libraries.

    Raises:
        InputError: The file is truncated, malformed or too large, or has no faces.
    """
    text = normalize_whitespace(path.read_bytes())
    validate_mesh_size(path, text.count(b"\nv "), text.count(b"\nf "))
    blocks = _split_blocks(text)
    if not blocks.lines["v"] or not blocks.face_blocks:
        raise InputError(f"{path} has no faces: it is truncated, a point cloud or not OBJ. Export it again as a mesh.")
    try:
        vertex_rows = _parse_vertices(b"".join(blocks.lines["v"]))
        uvs = _parse_uvs(b"".join(blocks.lines["vt"]))
        corner_counts, corners = _parse_faces(b"".join(blocks.lines["f"]))
    except ValueError:
        raise InputError(f"{path} has a truncated or non-numeric v, vt or f line. Export or copy it again.") from None

    face_blocks = np.array(blocks.face_blocks)
    face_records = np.repeat(face_blocks[:, 1:], face_blocks[:, 0], axis=0)
    if corners.min() < 0:  # negative indices are relative to the elements that precede the face
        corners = np.where(corners < 0, corners + np.repeat(face_records[:, 1:], corner_counts, axis=0) + 1, corners)
    corners -= 1
    if corners[:, 0].min() < 0 or (corners.max(axis=0) >= (len(vertex_rows), len(uvs) or np.inf)).any():
        raise InputError(f"{path} has faces with out-of-range vertex or UV indices. Export or copy it again.")
    if text.endswith(blocks.lines["f"][-1]):
        use_counts = np.bincount(corners[:, 0], minlength=len(vertex_rows))
        if np.mean(use_counts == 0) > _MAX_UNUSED_VERTEX_FRACTION:
            raise InputError(f"{path} is truncated within its faces. Export or copy it again.")

    triangle_corners, face_indices = triangulate_polygons(corner_counts, path)
    vertex_indices, uv_indices = corners[triangle_corners, 0], corners[triangle_corners, 1]
    vertices = vertex_rows[:, :3]
    colours, is_coloured = _get_vertex_colours(vertex_rows, text)
    # Within one group, UVs and colours may be present on only some faces.
    has_uvs = (uv_indices >= 0).all(axis=1) & (len(uvs) > 0)
    has_colours = is_coloured[vertex_indices].all(axis=1)
    keys = 4 * face_records[face_indices, 0] + 2 * has_uvs + has_colours
    order = np.argsort(keys, kind="stable")
    groups = list(blocks.group_indices)
    materials = _assign_materials([name for _, name in groups], read_materials(path, blocks.library_names, sandbox))
    submeshes = []
    for indices in filter(len, np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)):
        object_name, material_name = groups[keys[indices[0]] // 4]
        submesh_uvs = uvs[uv_indices[indices]] if has_uvs[indices[0]] else None
        submesh_colours = colours if has_colours[indices[0]] else None
        submeshes.append(
            Submesh(
                object_name, vertices, vertex_indices[indices], submesh_uvs, submesh_colours, materials[material_name]
            )
        )
    return submeshes


def _split_blocks(text: bytes) -> _Blocks:
    blocks = _Blocks()
    line_counts = dict.fromkeys(blocks.lines, 0)
    state = {"o": "", "g": "", "usemtl": ""}
    for match in _BLOCK_PATTERN.finditer(text):
        block_type = str(match.lastgroup)
        block = match[block_type]
        if block_type == "statement":
            keyword, _, argument = os.fsdecode(block).partition(" ")
            state[keyword] = argument.partition(" # ")[0].strip()  # "Material #25" is a name, not a comment
            if keyword == "mtllib":
                blocks.library_names.append(state[keyword])
            continue
        line_count = block.count(b"\n")
        blocks.lines[block_type].append(block)
        line_counts[block_type] += line_count
        if block_type == "f":
            group = f"{state['o']} {state['g']}".strip(), state["usemtl"]
            group_index = blocks.group_indices.setdefault(group, len(blocks.group_indices))
            blocks.face_blocks.append((line_count, group_index, line_counts["v"], line_counts["vt"]))
    return blocks


def _parse_vertices(text: bytes) -> Array:
    """Return (N, 3) positions, or (N, 6) with colours, which are NaN for the vertices that have none."""
    text = _COMMENT_PATTERN.sub(b"", text).replace(b"\nv ", b"\n")
    try:
        rows = np.loadtxt(io.BytesIO(text), ndmin=2, encoding="latin-1")
    except ValueError:  # the column count varies, which needs the slower line-by-line pass
        text = _VERTEX_PATTERN.sub(lambda match: match[1] + (match[2] or b" nan nan nan"), text)
        rows = np.loadtxt(io.BytesIO(text), ndmin=2, encoding="latin-1")
    if rows.shape[1] < 3 or len(rows) != text.count(b"\n"):
        raise ValueError("a vertex has fewer than 3 coordinates")
    return rows[:, : 6 if rows.shape[1] >= 6 else 3]


def _parse_uvs(text: bytes) -> Array:
    if not text:
        return np.zeros((0, 2), np.float32)
    return np.loadtxt(io.BytesIO(text), usecols=(1, 2), ndmin=2, encoding="latin-1").astype(np.float32)


def _parse_faces(text: bytes) -> tuple[Array, Array]:
    """Return the corner count of each face, and the (K, 2) vertex and UV indices as written, with 0 for no UV."""
    text = _COMMENT_PATTERN.sub(b"", text).replace(b"//", b"/0/") + b" 0"
    if text.translate(None, b"0123456789-/f \n") or re.search(rb"-(?:(?<![ /]-)|(?!\d))", text):
        raise ValueError("a face contains something other than integers")
    numbers = np.fromstring(text.translate(bytes.maketrans(b"/f", b" 0")), np.int64, sep=" ")
    characters = np.frombuffer(text, np.uint8)
    is_in_token = (characters > ord(" ")) & (characters != ord("/"))
    separator_offsets = np.flatnonzero(is_in_token[1:] & ~is_in_token[:-1])  # of the character before each token
    if len(separator_offsets) != len(numbers):
        raise ValueError("a face contains a malformed integer")
    follows_slash = characters[separator_offsets] == ord("/")
    is_keyword = characters[separator_offsets + 1] == ord("f")
    corner_tokens = np.flatnonzero(~follows_slash & ~is_keyword)[:-1]
    first_corners = np.searchsorted(corner_tokens, np.flatnonzero(is_keyword))
    corner_counts = np.diff(first_corners, append=len(corner_tokens))
    has_uv = follows_slash[corner_tokens + 1]
    if corner_counts[-1] < 3 or (has_uv[-corner_counts[-1] :] != has_uv[-1]).any():
        raise ValueError("the last face is truncated")
    return corner_counts, np.stack([numbers[corner_tokens], numbers[corner_tokens + 1] * has_uv], axis=1)


def _get_vertex_colours(vertex_rows: Array, text: bytes) -> tuple[Array | None, Array]:
    """Return the (N, 3) colours, if any, and the (N,) mask of the vertices that have one."""
    if vertex_rows.shape[1] == 3:
        colours = _parse_polypaint(text, len(vertex_rows))
        return colours, np.full(len(vertex_rows), colours is not None)
    is_coloured = ~np.isnan(vertex_rows[:, 3:]).all(axis=1)
    colours = np.zeros((len(vertex_rows), 3), np.float32)
    if is_coloured.any():
        colours[is_coloured] = normalize_vertex_colours(vertex_rows[is_coloured, 3:])
    return colours, is_coloured


def _parse_polypaint(text: bytes, vertex_count: int) -> Array | None:
    """Parse ZBrush's vertex colours, which it writes in `#MRGB` comments."""
    digits = b"".join(re.findall(rb"\n#MRGB ((?:[0-9a-fA-F]{8})+)", text)).decode()
    if len(digits) != 8 * vertex_count:
        return None
    return normalize_vertex_colours(np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 4)[:, 1:])


def _assign_materials(used_names: list[str], library: dict[str, Material]) -> dict[str, Material]:
    if len(library) == 1:  # several tools write one material and no `usemtl`
        return dict.fromkeys(used_names, *library.values())
    return {name: library.get(fold_name(name), Material(name)) for name in used_names}
