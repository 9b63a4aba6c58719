"""Extracting the head and neck from MakeHuman's full-body mesh, with new UVs and all deformation targets.

Vertex indices and thresholds on positions and UVs are specific to the base mesh in anny 0.6.2.
"""

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.blendshapes import BLENDSHAPE_SIGMAS_MM
from nirvis.heads.procedural.gaussian_blendshapes import GAUSSIAN_BLENDSHAPES
from nirvis.heads.procedural.mesh_builders import smooth_vertex_values

from .makehuman import BaseMesh, read_base_mesh, read_target
from .targets import MACRO_TARGET_NAMES, MORPH_FACE_UNITS, build_asymmetry_targets, build_blendshape, build_morph

_NOSE_AND_MOUTH_VERTICES = np.array([[297, 297], [429, 429], [7189, 7189]])  # the last three landmarks
_EYE_MARGIN_RING = 3  # the eyelid margin's edge loop, counted outward from the socket's rim
_SOCKET_RING_COUNT = 3  # the eyeballs hide the deeper loops
_NECK_RING_COUNT = 9  # from the jaw to the shoulders
_MAX_RING = 30
_MACRO_SMOOTHING_ITERATIONS, _BLENDSHAPE_SMOOTHING_ITERATIONS = 2, 5


def compile_template() -> dict[str, Array]:
    """Return the fields of a `Template`, by name."""
    mesh = read_base_mesh()
    vertex_count = len(mesh.vertices)
    head, sockets, mouth, torso = _split_uv_islands(mesh)
    neck_ring = _compute_ring_indices(torso, head, vertex_count)
    socket_ring = _compute_ring_indices(sockets, head, vertex_count)
    lip_ring = _compute_ring_indices(head, mouth, vertex_count)
    eye_ring = _compute_ring_indices(head, sockets, vertex_count)
    eye_ring[(socket_ring > 0) & (socket_ring <= _SOCKET_RING_COUNT)] = 0
    neck = torso[neck_ring[torso[..., 0]].max(1) <= _NECK_RING_COUNT]
    socket_rims = sockets[socket_ring[sockets[..., 0]].max(1) <= _SOCKET_RING_COUNT]
    skin_quads = np.concatenate([head, socket_rims, neck])[..., 0]
    uvs = [_unwrap_head(mesh, head), _unwrap_sockets(mesh, socket_rims), _unwrap_neck(mesh, neck, neck_ring)]

    index_arrays = {
        "eye_helpers": _get_group_vertices(mesh, "helper-r-eye", "helper-l-eye"),
        "teeth_helpers": _get_group_vertices(mesh, "helper-upper-teeth", "helper-lower-teeth"),
        "mouth_triangles": _triangulate_quads(mouth[..., 0]),
        "neck_loops": _sort_neck_loops(mesh, neck_ring),
    }
    skin_vertices = np.unique(skin_quads)
    referenced_vertices = np.concatenate([indices.ravel() for indices in index_arrays.values()])
    used_vertices = np.concatenate([skin_vertices, np.setdiff1d(referenced_vertices, skin_vertices)])
    new_indices = np.zeros(vertex_count, np.int32)
    new_indices[used_vertices] = np.arange(len(used_vertices))
    triangles = new_indices[_triangulate_quads(skin_quads)]
    eye_margins = _sort_eye_margins(mesh, eye_ring)
    eye_corners = eye_margins[:, [0, eye_margins.shape[1] // 2]]

    def center_on_eyes(points: Array) -> Array:
        return (points - points[eye_corners.ravel()].mean(0))[used_vertices]

    # Each target was sculpted alone, and the sum of their sharp edges would crease the nose and the jaw.
    # They are smoothed everywhere except near the eyelids and the lips.
    smoothing_mask = np.zeros((len(used_vertices), 1), np.float32)
    smoothing_mask[: len(skin_vertices), 0] = np.clip((np.minimum(eye_ring, lip_ring) - 8) / 3, 0, 1)[skin_vertices]

    def prepare_target(offsets: Array, iterations: int) -> Array:
        offsets = center_on_eyes(offsets)
        for _ in range(iterations):
            offsets = offsets + smoothing_mask * (smooth_vertex_values(offsets, triangles) - offsets)
        return offsets

    macro_targets = [
        prepare_target(read_target(mesh, f"macrodetails/{name}"), _MACRO_SMOOTHING_ITERATIONS)
        for name in MACRO_TARGET_NAMES
    ]
    blendshapes = [
        prepare_target(
            build_blendshape(mesh, name, skin_vertices),
            0 if name in GAUSSIAN_BLENDSHAPES else _BLENDSHAPE_SMOOTHING_ITERATIONS,
        )
        for name in BLENDSHAPE_SIGMAS_MM
    ]
    return {
        "base_vertices": center_on_eyes(mesh.vertices),
        "macro_targets": np.array(macro_targets),
        "blendshapes": np.array(blendshapes, np.float16),
        "asymmetry_targets": np.array(build_asymmetry_targets(mesh), np.float16)[:, used_vertices].copy(),
        "morph_names": np.array(list(MORPH_FACE_UNITS)),
        "morph_targets": np.array([build_morph(mesh, name)[used_vertices] for name in MORPH_FACE_UNITS]),
        "triangles": triangles,
        "uvs": _triangulate_quads(np.concatenate(uvs)).astype(np.float32),
        "landmark_vertices": new_indices[np.concatenate([eye_corners, _NOSE_AND_MOUTH_VERTICES])],
        "eye_margins": new_indices[eye_margins],
        "eye_ring": eye_ring[skin_vertices] - _EYE_MARGIN_RING,
        "lip_ring": lip_ring[skin_vertices],
    } | {name: new_indices[indices] for name, indices in index_arrays.items()}


def _split_uv_islands(mesh: BaseMesh) -> tuple[Array, Array, Array, Array]:
    """Return the quads of the head, of the eye sockets, of the mouth cavity and of the rest of the body."""
    quads = mesh.groups["body"]
    u, v = mesh.uvs[quads[..., 1]].mean(1).T
    is_above_shoulders = mesh.vertices[quads[..., 0], 2].mean(1) > 0.6
    is_head = is_above_shoulders & (u > 0.63) & (v > 0.145) & (v < 0.83)
    is_socket = is_above_shoulders & (u < 0.16) & (v < 0.64)
    is_mouth = is_above_shoulders & (u > 0.75) & (v < 0.145)
    return quads[is_head], quads[is_socket], quads[is_mouth], quads[~(is_head | is_socket | is_mouth)]


def _compute_ring_indices(quads: Array, adjacent_quads: Array, vertex_count: int) -> Array:
    """Return each vertex's distance in `quads` from their boundary with `adjacent_quads`, capped at `_MAX_RING`."""
    faces, rings = quads[..., 0], np.full(vertex_count, _MAX_RING, np.float32)
    rings[np.intersect1d(faces, adjacent_quads[..., 0])] = 0
    for ring in range(1, _MAX_RING):
        frontier = faces[(rings[faces] < ring).any(1)]
        rings[frontier] = np.minimum(rings[frontier], ring)
    return rings


def _get_group_vertices(mesh: BaseMesh, *group_names: str) -> Array:
    return np.array([np.unique(mesh.groups[name][..., 0]) for name in group_names])


def _sort_neck_loops(mesh: BaseMesh, neck_ring: Array) -> Array:
    """Return the neck's edge loops in the order of `Template.neck_loops`."""
    loops = np.array([np.flatnonzero(neck_ring == ring) for ring in range(_NECK_RING_COUNT + 1)])
    x, y, _ = np.moveaxis(mesh.vertices[loops], -1, 0)
    azimuth = np.arctan2(x + 1e-6, y.mean(1, keepdims=True) - y) % (2 * np.pi)
    return np.take_along_axis(loops, np.argsort(azimuth), 1)


def _sort_eye_margins(mesh: BaseMesh, eye_ring: Array) -> Array:
    """Return the eyelid margins in the order of `Template.eye_margins`."""
    loops = []
    for side in (-1, 1):
        loop = np.flatnonzero((eye_ring == _EYE_MARGIN_RING) & (side * mesh.vertices[:, 0] > 0))
        x, _, z = (mesh.vertices[loop] - mesh.vertices[loop].mean(0)).T
        loop = loop[np.argsort(np.arctan2(3 * z, -side * x))]
        inner_corner = np.abs(mesh.vertices[loop, 0]).argmin()
        loops.append(np.roll(loop, -inner_corner))
    return np.array(loops)


def _unwrap_head(mesh: BaseMesh, quads: Array) -> Array:
    """Return MakeHuman's head island, rotated upright and compressed toward the back to give the face more texels."""
    vertical, horizontal = np.moveaxis(mesh.uvs[quads[..., 1]] - (0.637, 0.4835), -1, 0)
    horizontal *= np.sign(np.sum(horizontal * mesh.vertices[quads[..., 0], 0]))
    return np.stack([0.5 + np.arctan(4 * horizontal) / 1.89, 1 - vertical / 0.47], -1)


def _unwrap_sockets(mesh: BaseMesh, quads: Array) -> Array:
    """Return two small islands, placed in the unused area above the forehead."""
    uvs = mesh.uvs[quads[..., 1]]
    return (uvs - uvs.mean((0, 1))) * 0.7 + (0.5, 0.95)


def _unwrap_neck(mesh: BaseMesh, quads: Array, neck_ring: Array) -> Array:
    """Return a cylindrical projection below the head's island, with its seam at the nape."""
    x, y, _ = np.moveaxis(mesh.vertices[quads[..., 0]], -1, 0)
    azimuth = np.abs(np.arctan2(x, y.mean() - y)) * np.sign(x.mean(1, keepdims=True))
    v = 0.22 - 0.21 * neck_ring[quads[..., 0]] / _NECK_RING_COUNT
    return np.stack([0.5 + np.arctan(azimuth / 2) / 2.04, v], -1)


def _triangulate_quads(quads: Array) -> Array:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
