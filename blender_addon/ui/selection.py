"""Copies the user's selected objects to a saved head, which the CLI and the service can read."""

import json
import tempfile
from pathlib import Path
from typing import Any

import bpy

from nirvis.heads.head import Array
from nirvis.heads.saved import save_head
from nirvis.io.names import sanitize_name

from ..readers.selection import create_head_from_objects
from .ownership import LANDMARK_PROPERTY, is_managed, is_user_duplicate


def get_selected_meshes(context: bpy.types.Context) -> list[Any]:
    """Return the selected mesh objects, except for managed objects and landmark handles."""
    selected_objects: Any = context.selected_objects
    return [
        scene_object
        for scene_object in selected_objects
        if scene_object.type == "MESH"
        and LANDMARK_PROPERTY not in scene_object
        and (not is_managed(scene_object) or is_user_duplicate(context.scene, scene_object))
    ]


def save_head_copy(mesh_objects: list[Any], scene: bpy.types.Scene, landmarks: Array | None) -> Path:
    """Save `mesh_objects` as a head, and return its directory.

    The directory is always new, since a .blend file or an incomplete dataset may refer to an earlier copy. It is
    outside the extension's own directory, which Blender deletes when the extension is uninstalled.
    """
    view_layer = bpy.context.view_layer if scene == bpy.context.scene else scene.view_layers[0]
    with bpy.context.temp_override(scene=scene, view_layer=view_layer):
        head = create_head_from_objects(mesh_objects, landmarks, lenient=True)
    copies_directory = bpy.utils.user_resource("DATAFILES", path="nirvis/heads", create=True)
    directory = Path(tempfile.mkdtemp(prefix="copy-", dir=copies_directory), sanitize_name(mesh_objects[0].name))
    save_head(head, directory)
    return directory


def record_originals(state: Any, mesh_objects: list[Any], scene: bpy.types.Scene) -> None:
    """Store in `state` which objects the current head was copied from, and their transforms."""
    transforms = {mesh_object.name: _flatten_world_matrix(mesh_object) for mesh_object in mesh_objects}
    state.selection = json.dumps([state.spec.heads, scene.name, transforms])


def find_originals(state: Any) -> tuple[list[Any], bpy.types.Scene] | None:
    """Return the objects that the current head was copied from and their scene, or None if any is missing or moved."""
    head_directory, scene_name, transforms = json.loads(state.selection or '["", "", {}]')
    scene = bpy.data.scenes.get(scene_name)
    if head_directory != state.spec.heads or scene is None:
        return None
    mesh_objects = [scene.objects.get(name) for name in transforms]
    is_unchanged = all(
        mesh_object and _flatten_world_matrix(mesh_object) == transforms[mesh_object.name]
        for mesh_object in mesh_objects
    )
    return (mesh_objects, scene) if is_unchanged else None


def _flatten_world_matrix(mesh_object: Any) -> list[float]:
    return [round(value, 5) for row in mesh_object.matrix_world for value in row]
