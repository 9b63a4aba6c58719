"""The meshes of a batch of shots on the device, and ray queries against them.

Each shot has its own cell of a grid in one Mitsuba scene. Triangles that move are copied into each cell; the others
are built once and instanced. Vertices and ray origins are rounded to `_QUANTUM_M`, so that adding a cell's offset is
exact and a shot's pixels do not depend on its position in the batch.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.heads.head import Array, Head, MaterialType, Mesh, Part
from nirvis.sampling.appearance import Appearance, apply_morphs, get_visible_parts

from .buffers import make_opaque, read_record, upload_floats, upload_indices, write_records

_GRID_SIDE = 4
MAX_SHOT_COUNT = _GRID_SIDE**3
_QUANTUM_M = 2.0**-17  # float32 represents its multiples exactly up to 128 m
RAY_OFFSET_M = 8 * _QUANTUM_M
_MIN_MOTION_M = 1e-4  # a vertex that no morph moves further is treated as static
_MORPH_MARGIN_M = 0.05


@dataclass
class Triangle:
    """The corners of the triangle that each lane hit, in the head's frame."""

    part_index: mi.UInt32
    positions: list[mi.Vector3f]
    normals: list[mi.Vector3f]
    uvs: list[mi.Vector2f]


@dataclass
class Hit:
    is_valid: mi.Bool
    distance: mi.Float
    triangle_index: mi.UInt32
    barycentrics: mi.Point2f

    def interpolate_corners(self, corners: Sequence[Any]) -> Any:
        u, v = self.barycentrics
        return corners[0] * (1 - u - v) + corners[1] * u + corners[2] * v


class DeviceGeometry:
    """The parts of `head` that any of the `appearances` shows, deformed for each of them."""

    def __init__(self, head: Head, appearances: Sequence[Appearance]) -> None:
        visible_parts = [get_visible_parts(head, appearance) for appearance in appearances]
        used_parts = [part for part in head.parts if any(part in parts for parts in visible_parts)]
        self.parts = sorted(used_parts, key=lambda part: bool(part.mesh.morphs))  # static parts first
        meshes = [part.mesh for part in self.parts]
        vertex_starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
        triangles = np.concatenate([mesh.triangles + vertex_starts[index] for index, mesh in enumerate(meshes)])
        part_indices = np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes])
        static_count = sum(len(mesh.vertices) for mesh in meshes if not mesh.morphs)
        deformed_count = int(vertex_starts[-1]) - static_count

        # The vertex table has the static parts once, and then the deformable parts once for each shot.
        moving_masks = [_find_moving_vertices(mesh) for mesh in meshes]
        positions = [mesh.vertices for mesh in meshes if not mesh.morphs]
        for appearance in appearances:
            for mesh, moving_mask in zip(meshes, moving_masks, strict=True):
                if mesh.morphs:
                    deformed = apply_morphs(mesh.vertices, mesh.morphs, appearance)
                    positions.append(np.where(moving_mask[:, None], deformed, mesh.vertices))
        vertices = np.rint(np.concatenate(positions, dtype=np.float32) / _QUANTUM_M) * _QUANTUM_M

        self._static_count, self._deformed_count = make_opaque(static_count), make_opaque(deformed_count)
        self._triangles = upload_indices(np.column_stack([triangles, part_indices]))
        uvs = np.concatenate([mesh.uvs for mesh in meshes]).reshape(-1, 6)
        self._uvs = upload_floats(np.pad(uvs, ((0, 0), (0, 2))))
        self._vertices = self._compute_vertex_records(vertices, triangles, part_indices)

        center, radius = _compute_bounding_sphere(head)
        self._center, self._radius = mi.Vector3f(*map(make_opaque, center)), make_opaque(radius)
        cells = np.column_stack(np.unravel_index(np.arange(len(appearances)), (_GRID_SIDE,) * 3))
        offsets = (cells * math.ceil(4 * radius)).astype(np.float32)  # a ray travels at most 3 radii from the center
        self._offsets = upload_floats(np.pad(offsets, ((0, 0), (0, 1))))

        visibility = np.array([[part in parts for part in self.parts] for parts in visible_parts])
        is_moving = np.concatenate(moving_masks)[triangles].any(axis=1)
        builder = _SceneBuilder(vertices, triangles, static_count, deformed_count, offsets)
        builder.add_parts(self.parts, part_indices, is_moving, visibility)
        self._scene, self._primitives, self._instance_starts = builder.build_scene()

    def clip_ray(self, origin: mi.Vector3f, direction: mi.Vector3f) -> tuple[mi.Vector3f, mi.Bool]:
        """Return where a ray enters the head's bounding sphere, and whether it does."""
        to_center = self._center - origin
        closest = dr.dot(to_center, direction)
        half_chord_squared = dr.square(self._radius) - dr.squared_norm(to_center - closest * direction)
        entry = dr.maximum(closest - dr.safe_sqrt(half_chord_squared), 0)
        return origin + entry * direction, half_chord_squared > 0

    def intersect_ray(
        self, shot: mi.UInt32, origin: mi.Vector3f, direction: mi.Vector3f, active: mi.Bool, *, is_primary: bool
    ) -> Hit:
        """Return the closest hit. Only primary rays hit lenses."""
        ray_mask = mi.RayMask.Primary if is_primary else mi.RayMask.Secondary
        ray = self._make_ray(shot, origin, direction)
        hit = self._scene.ray_intersect_preliminary(ray, is_primary, ray_mask=int(ray_mask), active=active)
        is_valid = active & hit.is_valid()
        primitive = dr.gather(mi.UInt32, self._instance_starts, hit.instance_index, is_valid) + hit.prim_index
        triangle_index = dr.gather(mi.UInt32, self._primitives, primitive, is_valid)
        return Hit(is_valid, dr.select(is_valid, hit.t, 0), triangle_index, dr.select(is_valid, hit.prim_uv, 0))

    def test_ray(self, shot: mi.UInt32, origin: mi.Vector3f, direction: mi.Vector3f, active: mi.Bool) -> mi.Bool:
        """Return whether a secondary ray hits any triangle."""
        return self._scene.ray_test(self._make_ray(shot, origin, direction), False, active=active)

    def read_part_index(self, triangle_index: mi.UInt32) -> mi.UInt32:
        return dr.gather(mi.UInt32, self._triangles, 4 * triangle_index + 3)

    def read_triangle(self, shot: mi.UInt32, triangle_index: mi.UInt32) -> Triangle:
        *corners, part_index = read_record(self._triangles, triangle_index, 4)
        vertices = [read_record(self._vertices, self._locate_vertex(shot, corner), 8) for corner in corners]
        uvs = read_record(self._uvs, triangle_index, 8)
        return Triangle(
            part_index,
            [mi.Vector3f(*vertex[:3]) for vertex in vertices],
            [mi.Vector3f(*vertex[4:7]) for vertex in vertices],
            [mi.Vector2f(*uvs[start : start + 2]) for start in (0, 2, 4)],
        )

    def _make_ray(self, shot: mi.UInt32, origin: mi.Vector3f, direction: mi.Vector3f) -> mi.Ray3f:
        offset = mi.Vector3f(*read_record(self._offsets, shot, 4)[:3])
        ray = mi.Ray3f(mi.Point3f(dr.round(origin * (1 / _QUANTUM_M)) * _QUANTUM_M + offset), direction)
        ray.maxt = 2 * self._radius
        return ray

    def _locate_vertex(self, shot: mi.UInt32, vertex: mi.UInt32) -> mi.UInt32:
        return dr.select(vertex < self._static_count, vertex, vertex + shot * self._deformed_count)

    def _compute_vertex_records(self, vertices: Array, triangles: Array, part_indices: Array) -> mi.Float:
        """Return each vertex's position and normal: the mesh's own, or else angle-weighted as in Blender."""
        meshes = [part.mesh for part in self.parts]
        custom_normals = np.concatenate(
            [np.zeros_like(mesh.vertices) if mesh.normals is None else mesh.normals for mesh in meshes]
        )
        smooth = triangles[np.array([mesh.normals is None for mesh in meshes])[part_indices]]
        # The corners around each vertex. A sum in this fixed order is reproducible, unlike a scatter with atomics.
        order = np.argsort(smooth.ravel(), kind="stable")
        neighbors = [np.roll(smooth, -shift, axis=1).ravel()[order] for shift in (1, 2)]
        next_vertices, previous_vertices = map(upload_indices, neighbors)
        corner_starts = upload_indices(np.cumsum(np.bincount(smooth.ravel() + 1, minlength=len(custom_normals) + 1)))

        positions, index = upload_floats(vertices), dr.arange(mi.UInt32, len(vertices))
        is_static = index < self._static_count
        shot = dr.select(is_static, 0, (index - self._static_count) // dr.maximum(self._deformed_count, 1))
        vertex = index - shot * self._deformed_count
        position, end = dr.gather(mi.Vector3f, positions, index), dr.gather(mi.UInt32, corner_starts, vertex + 1)

        def add_corner(corner: mi.UInt32, normal: mi.Vector3f) -> tuple[mi.UInt32, mi.Vector3f]:
            edges = []
            for table in (next_vertices, previous_vertices):
                neighbor = self._locate_vertex(shot, dr.gather(mi.UInt32, table, corner))
                edges.append(normalize_vector(dr.gather(mi.Vector3f, positions, neighbor) - position))
            return corner + 1, normal + normalize_vector(dr.cross(*edges)) * dr.safe_acos(dr.dot(*edges))

        state = (
            dr.gather(mi.UInt32, corner_starts, vertex),
            dr.gather(mi.Vector3f, upload_floats(custom_normals), vertex),
        )
        _, normal = dr.while_loop(state, lambda corner, _: corner < end, add_corner)
        records = write_records([*position, 0, *normalize_vector(normal), 0], index)
        dr.eval(records)
        return records


class _SceneBuilder:
    """Collects Mitsuba shapes, and the triangle that each of their primitives stands for."""

    def __init__(self, vertices: Array, triangles: Array, static_count: int, deformed_count: int, offsets: Array):
        self._vertices, self._triangles, self._offsets = vertices, triangles, offsets
        self._static_count, self._deformed_count = static_count, deformed_count
        self._shapes: dict[str, Any] = {}
        self._primitives = [np.zeros(0, np.int64)]  # the first entry is for the one mesh that is not instanced
        self._instance_groups = [0]  # for each value of `instance_index`, an index into `_primitives`

    def add_parts(self, parts: Sequence[Part], part_indices: Array, is_moving: Array, visibility: Array) -> None:
        """Add every triangle to the shots in which the (shot count, part count) `visibility` shows its part."""
        is_lens = np.array([part.material_type == MaterialType.LENS for part in parts])
        self._add_moving_triangles([np.flatnonzero(is_moving & (row & ~is_lens)[part_indices]) for row in visibility])
        groups = defaultdict[tuple[tuple[int, ...], bool], list[int]](list)
        for index, column in enumerate(visibility.T):
            shots = tuple(np.flatnonzero(column).tolist())
            # A lens that moves cannot join the other moving triangles, because secondary rays must miss it.
            moves_alone = is_lens[index] and parts[index].mesh.morphs
            for group_shots in [(shot,) for shot in shots] if moves_alone else [shots]:
                groups[group_shots, bool(is_lens[index])].append(index)
        for (shots, group_is_lens), members in groups.items():
            selected = np.flatnonzero(np.isin(part_indices, members) & (group_is_lens | ~is_moving))
            if len(selected):
                self._add_instances(selected, shots, "primary" if group_is_lens else "all")

    def build_scene(self) -> tuple[mi.Scene, mi.UInt32, mi.UInt32]:
        """Return the scene, the triangle of each primitive, and the first primitive of each instance."""
        # Embree's robust mode is watertight, and builds three times faster because it makes no spatial splits.
        options = {} if dr.backend_v(mi.Float) == dr.JitBackend.CUDA else {"embree_use_robust_intersections": True}
        scene = mi.load_dict({"type": "scene", **options, **self._shapes}, parallel=False, optimize=False)
        starts = np.cumsum([0, *map(len, self._primitives)])
        return scene, upload_indices(np.concatenate(self._primitives)), upload_indices(starts[self._instance_groups])

    def _add_moving_triangles(self, selections: Sequence[Array]) -> None:
        self._primitives[0] = np.concatenate(selections)
        if len(self._primitives[0]):
            deformed = self._vertices[self._static_count :].reshape(len(selections), -1, 3) + self._offsets[:, None]
            faces = [
                self._triangles[selected] + (shot * self._deformed_count - self._static_count)
                for shot, selected in enumerate(selections)
            ]
            self._shapes["moving"] = _create_mesh(deformed.reshape(-1, 3), np.concatenate(faces), "all")

    def _add_instances(self, selected: Array, shots: Sequence[int], visibility: str) -> None:
        faces = self._triangles[selected]
        faces = np.where(faces < self._static_count, faces, faces + shots[0] * self._deformed_count)
        first, last = faces.min(), faces.max()
        mesh = _create_mesh(self._vertices[first : last + 1], faces - first, visibility)
        group = f"group_{len(self._primitives)}"
        self._shapes[group] = {"type": "shapegroup", "mesh": mesh}
        for shot in shots:
            self._shapes[f"{group}_shot_{shot}"] = {
                "type": "instance",
                "group": {"type": "ref", "id": group},
                "to_world": mi.ScalarTransform4f().translate(self._offsets[shot].tolist()),
            }
            self._instance_groups.append(len(self._primitives))
        self._primitives.append(selected)


def normalize_vector(vector: mi.Vector3f) -> mi.Vector3f:
    """Return `vector` at unit length. A zero vector stays zero."""
    return vector * dr.rsqrt(dr.squared_norm(vector) + 1e-30)


def offset_origin(position: mi.Vector3f, geometric_normal: mi.Vector3f, direction: mi.Vector3f) -> mi.Vector3f:
    """Return `position` moved off its triangle, to the side that `direction` leaves from."""
    return position + geometric_normal * dr.copysign(RAY_OFFSET_M, dr.dot(geometric_normal, direction))


def _create_mesh(vertices: Array, faces: Array, visibility: str) -> mi.Mesh:
    properties = mi.Properties()
    properties["face_normals"], properties["visibility"] = True, visibility
    mesh = mi.Mesh(properties)
    mesh.from_fields(mi.TensorXu(faces.astype(np.uint32)), mi.TensorXf(vertices), mi.TensorXf(), mi.TensorXf())
    return mesh


def _find_moving_vertices(mesh: Mesh) -> Array:
    is_moving = np.zeros(mesh.vertices.shape, bool)
    for offsets in mesh.morphs.values():
        is_moving |= np.abs(offsets) > _MIN_MOTION_M
    return is_moving.any(axis=1)


def _compute_bounding_sphere(head: Head) -> tuple[Array, float]:
    """Return a sphere around all parts in any expression. It depends on the head alone, not on the batch."""
    coordinates = np.concatenate([part.mesh.vertices for part in head.parts]).T.copy()
    lower, upper = coordinates.min(axis=1), coordinates.max(axis=1)
    return (lower + upper) / 2, float(np.linalg.norm(upper - lower)) / 2 + _MORPH_MARGIN_M
