"""Conversion of objects in the open Blender file to a `Head`."""

from collections.abc import Iterable
from pathlib import Path

import bpy

from nirvis.heads.head import Array, Head
from nirvis.heads.mesh_import.assembly import assemble_head
from nirvis.heads.mesh_import.overrides import Overrides
from nirvis.io.paths import PathSandbox

from .objects import extract_submeshes


def create_head_from_objects(
    objects: Iterable[bpy.types.Object],
    landmarks: Array | None = None,
    texel_mm: float | None = None,
    lenient: bool = False,
) -> Head:
    """Build a head from the evaluated meshes of `objects`.

    Args:
        objects: Blender objects. Those that are not meshes are ignored.
        landmarks: (5, 3) world coordinates, or None to detect them.
        texel_mm: The finest detail required, or None to keep all detail.
        lenient: If True, a mesh without a face causes a warning instead of an `InputError`.
    """
    path = Path(bpy.data.filepath or "The selection")
    submeshes = extract_submeshes(objects, bpy.context.evaluated_depsgraph_get(), path)
    return assemble_head(submeshes, path, [], Overrides(landmarks=landmarks, lenient=lenient), PathSandbox(), texel_mm)
