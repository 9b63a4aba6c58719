"""Switches to the nirvis scene, overrides the settings of one 3D view while it is shown, and restores them."""

import functools
import json
from typing import Any

import bpy

# A custom property of the workspace with the view's previous settings. It is saved in the file, and undo ignores it.
_SAVED_VIEW_PROPERTY = "nirvis view"
_VIEW_OVERRIDES = {
    "shading.type": "RENDERED",
    "shading.use_scene_world_render": True,
    "shading.use_scene_lights_render": True,
    "shading.wireframe_color_type": "OBJECT",  # for the landmark handles
    "overlay.show_floor": False,
    "overlay.show_axis_x": False,
    "overlay.show_axis_y": False,
    "overlay.show_cursor": False,
    "overlay.show_relationship_lines": False,
    "overlay.show_extras": False,  # the lamps' lines would cross the face
    "region_3d.view_location": (0.0, 0.0, 0.0),
    "region_3d.view_distance": 0.5,
    "region_3d.view_rotation": (0.5**0.5, 0.5**0.5, 0.0, 0.0),  # the front view
    "region_3d.view_perspective": "CAMERA",
    # Chosen by eye, so that the sidebar does not cover the camera's frame.
    "region_3d.view_camera_zoom": -8.0,
    "region_3d.view_camera_offset": (0.06, 0.0),
}
_SUBSCRIPTION_OWNER = object()


def find_managed_scene(context: bpy.types.Context) -> Any:
    """Return the nirvis scene, or None if the file has none."""
    return next((scene for scene in (context.scene, *bpy.data.scenes) if scene.nirvis.is_ours), None)


def enter_managed_scene(context: bpy.types.Context) -> Any:
    """Show the nirvis scene in the window and return it. It is created if the file has none."""
    scene = find_managed_scene(context) or bpy.data.scenes.new("nirvis")
    if scene != context.scene:
        scene.nirvis.is_ours, scene.nirvis.came_from = True, context.scene.name
        context.window.scene = scene
    sync_view_settings()
    return scene


def find_previous_scene(managed_scene: Any) -> Any:
    """Return the scene that was shown before `managed_scene`, or else any of the user's scenes, or None."""
    user_scenes = {scene.name: scene for scene in bpy.data.scenes if not scene.nirvis.is_ours}
    return user_scenes.get(managed_scene.nirvis.came_from, next(iter(user_scenes.values()), None))


def subscribe_to_scene_changes() -> None:
    """Also synchronize the view when Blender's scene selector is used. Loading a file clears the subscription."""
    bpy.msgbus.clear_by_owner(_SUBSCRIPTION_OWNER)
    key: Any = (bpy.types.Window, "scene")
    bpy.msgbus.subscribe_rna(key=key, owner=_SUBSCRIPTION_OWNER, args=(), notify=sync_view_settings)


def sync_view_settings() -> None:
    """Override the settings of one 3D view if any window shows the nirvis scene, and otherwise restore them."""
    all_workspaces: Any = bpy.data.workspaces
    windows: Any = bpy.context.window_manager.windows
    workspace = next((window.workspace for window in windows if window.scene.nirvis.is_ours), None)
    if workspace is None:
        _restore_view_settings()
    elif not any(_SAVED_VIEW_PROPERTY in other for other in all_workspaces) and (view := _find_largest_view(workspace)):
        workspace[_SAVED_VIEW_PROPERTY] = json.dumps(_swap_view_settings(view, _VIEW_OVERRIDES))


def release_view() -> None:
    bpy.msgbus.clear_by_owner(_SUBSCRIPTION_OWNER)
    _restore_view_settings()


def redraw_sidebars() -> None:
    for window in bpy.context.window_manager.windows:
        for region in (region for area in window.screen.areas if area.type == "VIEW_3D" for region in area.regions):
            if region.type == "UI":
                region.tag_redraw()


def _restore_view_settings() -> None:
    for workspace in bpy.data.workspaces:
        if (saved_settings := workspace.pop(_SAVED_VIEW_PROPERTY, None)) and (view := _find_largest_view(workspace)):
            _swap_view_settings(view, json.loads(saved_settings))


def _find_largest_view(workspace: Any) -> Any:
    """Search all screens of `workspace`, since a maximized view is in a separate one."""
    areas = [area for screen in workspace.screens for area in screen.areas if area.type == "VIEW_3D"]
    return max(areas, key=lambda area: area.width * area.height).spaces.active if areas else None


def _swap_view_settings(view: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Apply `settings`, whose keys are dotted attribute paths of `view`, and return the previous values."""
    previous_settings = {}
    for path, value in settings.items():
        *parent_names, name = path.split(".")
        parent = functools.reduce(getattr, parent_names, view)
        previous = getattr(parent, name)
        previous_settings[path] = previous if isinstance(previous, str | bool | float) else list(previous)
        setattr(parent, name, value)
    return previous_settings
