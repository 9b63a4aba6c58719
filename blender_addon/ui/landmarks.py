"""The five landmarks as draggable handles in the viewport."""

from typing import Any

import bpy
import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array, Head
from nirvis.heads.mesh_import.overrides import parse_landmarks
from nirvis.heads.mesh_import.transforms import transform_points
from nirvis.sampling.shots import Shot

from .ownership import LANDMARK_PROPERTY

_HANDLE_NAMES = ("Right eye", "Left eye", "Nose tip", "Right mouth corner", "Left mouth corner")
_REST_POSITION_PROPERTY = "nirvis rest"  # the landmark's position according to the head's files
_HANDLE_RADIUS_M, _RING_VERTEX_COUNT = 0.003, 12
_HANDLE_COLOR = (0.0, 1.0, 0.1, 1.0)


def update_handles(scene: Any, head: Head, shot: Shot, is_visible: bool) -> None:
    """Create, position and show or hide the handles. A moved handle keeps its position until the landmark changes."""
    handles, expression_offsets = _get_handles(scene), shot.compute_landmarks(head) - head.landmarks
    for index, position in enumerate(head.landmarks.tolist()):
        if index in handles or is_visible:
            handle = handles.get(index) or _create_handle(scene, index)
            if list(handle.get(_REST_POSITION_PROPERTY, ())) != position:
                handle.location = handle[_REST_POSITION_PROPERTY] = position
            handle.delta_location = expression_offsets[index].tolist()
            if handle.hide_viewport == is_visible:
                handle.hide_viewport = not is_visible


def has_unsaved_changes(scene: Any) -> bool:
    """Return True if the scene shows an imported head and the user has moved one of its handles."""
    return bool(scene.nirvis.spec.heads) and any(
        not np.allclose(handle.location, list(handle[_REST_POSITION_PROPERTY]), atol=1e-6)
        for handle in _get_handles(scene).values()
    )


def reset_handles(scene: Any) -> None:
    for handle in _get_handles(scene).values():
        handle.location = list(handle[_REST_POSITION_PROPERTY])


def compute_file_coordinates(scene: Any, head: Head) -> Array:
    """Return the handles' (5, 3) positions in the coordinate frame of the head's mesh file.

    Raises:
        InputError: A handle was deleted, or the handles are collinear.
    """
    handles = _get_handles(scene)
    if missing_names := [name for index, name in enumerate(_HANDLE_NAMES) if index not in handles]:
        raise InputError(f"Handles are missing: {', '.join(missing_names)}. Turn Landmarks off and on to restore them.")
    head_to_file = np.array(head.attributes.get("to_file", np.eye(4)))
    positions = np.array([handles[index].location for index in range(len(_HANDLE_NAMES))])
    try:
        return parse_landmarks(transform_points(head_to_file, positions))
    except ValueError:
        raise InputError("The handles are collinear. Move them to the eyes, nose tip and mouth corners.") from None


def _get_handles(scene: Any) -> dict[int, Any]:
    return {handle[LANDMARK_PROPERTY]: handle for handle in scene.objects if LANDMARK_PROPERTY in handle}


def _create_handle(scene: Any, index: int) -> Any:
    """Create three orthogonal rings of edges, which Cycles does not render, and enable snapping to faces."""
    angles = np.linspace(0, 2 * np.pi, _RING_VERTEX_COUNT, endpoint=False)
    ring = _HANDLE_RADIUS_M * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    vertices = np.vstack([np.roll(ring, axis, axis=1) for axis in range(3)])
    edges = [
        (ring_start + offset, ring_start + (offset + 1) % _RING_VERTEX_COUNT)
        for ring_start in range(0, len(vertices), _RING_VERTEX_COUNT)
        for offset in range(_RING_VERTEX_COUNT)
    ]
    mesh = bpy.data.meshes.new(_HANDLE_NAMES[index])
    mesh.from_pydata(vertices.tolist(), edges, [])
    handle = bpy.data.objects.new(_HANDLE_NAMES[index], mesh)
    handle[LANDMARK_PROPERTY] = index
    handle.color, handle.display_type, handle.show_in_front = _HANDLE_COLOR, "WIRE", True
    scene.collection.objects.link(handle)
    tool_settings = scene.tool_settings
    tool_settings.use_snap, tool_settings.snap_elements, tool_settings.snap_target = True, {"FACE"}, "MEDIAN"
    return handle
