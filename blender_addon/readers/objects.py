"""Conversion of Blender objects to `Submesh`es."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.mesh_import.submesh import ColourSpace, Submesh, validate_mesh_size

from .materials import ConvertedMaterial, convert_material


def extract_submeshes(objects: Iterable[bpy.types.Object], depsgraph: bpy.types.Depsgraph, path: Path) -> list[Submesh]:
    """Return the evaluated meshes of `objects`, which come from `path`, in world coordinates."""
    submeshes: list[Submesh] = []
    materials: dict[Any, ConvertedMaterial] = {}
    vertex_count = 0
    # The colours keep the file's encoding, so that head.toml can override it. FBX stores sRGB.
    colour_space: ColourSpace = "srgb" if path.suffix.lower() == ".fbx" else "linear"
    for mesh_object in (candidate for candidate in objects if candidate.type == "MESH"):
        evaluated = mesh_object.evaluated_get(depsgraph)
        mesh: Any = evaluated.data
        vertex_count += len(mesh.vertices)
        validate_mesh_size(path, vertex_count, len(mesh.polygons))
        matrix = np.array(evaluated.matrix_world)
        vertices = _read_attribute(mesh.vertices, "co", 3) @ matrix[:3, :3].T + matrix[:3, 3]
        triangle_loops = _read_attribute(mesh.loop_triangles, "loops", 3, np.int32)
        if np.linalg.det(matrix) < 0:
            triangle_loops = triangle_loops[:, ::-1]
        loop_vertices = _read_attribute(mesh.loops, "vertex_index", 1, np.int32)[:, 0]
        slot_indices = _read_attribute(mesh.loop_triangles, "material_index", 1, np.int32)[:, 0]
        default_uv_name = next((layer.name for layer in mesh.uv_layers if layer.active_render), "")
        uv_arrays = {layer.name: _read_attribute(layer.uv, "vector", 2) for layer in mesh.uv_layers}
        colours_by_name: dict[str, Array | None] = {}
        for slot_index in np.unique(slot_indices).tolist():
            slots = mesh_object.material_slots
            blender_material = slots[slot_index].material if slot_index < len(slots) else None
            if (blender_material, default_uv_name) not in materials:
                materials[blender_material, default_uv_name] = convert_material(blender_material, default_uv_name, path)
            material, uv_name, colour_name = materials[blender_material, default_uv_name]
            if colour_name not in colours_by_name:
                colours_by_name[colour_name] = _read_vertex_colours(mesh, colour_name, loop_vertices, colour_space)
            loops = triangle_loops[slot_indices == slot_index]
            loop_uvs = uv_arrays.get(uv_name, next(iter(uv_arrays.values()), None))
            uvs, colours = None if loop_uvs is None else loop_uvs[loops], colours_by_name[colour_name]
            submeshes.append(
                Submesh(mesh_object.name, vertices, loop_vertices[loops], uvs, colours, material, colour_space)
            )
    return submeshes


def _read_attribute(collection: Any, name: str, width: int, dtype: type = np.float32) -> Array:
    values: Array = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width)


def _read_vertex_colours(mesh: Any, name: str, loop_vertices: Array, colour_space: ColourSpace) -> Array | None:
    """Return the (N, 3) colour attribute `name`, or the default one if there is none of that name."""
    attributes = mesh.color_attributes
    if not attributes:
        return None
    attribute = attributes.get(name) or attributes[max(attributes.render_color_index, 0)]
    values = _read_attribute(attribute.data, "color_srgb" if colour_space == "srgb" else "color", 4)
    colours = np.zeros((len(mesh.vertices), 3), np.float32)
    colours[loop_vertices if attribute.domain == "CORNER" else slice(None)] = values[:, :3]
    return colours
