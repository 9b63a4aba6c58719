"""The sidebar: its properties, operators and panels, and the client of the rendering service."""

from typing import Any

import bpy

from ..readers import register_mesh_readers
from . import (
    assets,
    dataset_operators,
    head_operators,
    panels,
    preferences,
    scene_operators,
    service_operators,
    state,
    status_bar,
    tasks,
    viewport,
    windows,
)

_CLASSES: tuple[Any, ...] = (
    *state.CLASSES,
    preferences.Preferences,
    *head_operators.CLASSES,
    *scene_operators.CLASSES,
    *dataset_operators.CLASSES,
    *service_operators.CLASSES,
    *panels.CLASSES,
)
_HANDLER_LISTS = (bpy.app.handlers.undo_post, bpy.app.handlers.redo_post, bpy.app.handlers.load_post)


@bpy.app.handlers.persistent
def _handle_data_replaced(*_: Any) -> None:
    viewport.release_scene()
    windows.subscribe_to_scene_changes()
    windows.sync_view_settings()


def register() -> None:
    register_mesh_readers()  # an extension has no entry points
    for blender_class in _CLASSES:
        bpy.utils.register_class(blender_class)
    bpy.types.Scene.nirvis = bpy.props.PointerProperty(type=state.SidebarState)
    for handlers in _HANDLER_LISTS:
        handlers.append(_handle_data_replaced)
    windows.subscribe_to_scene_changes()


def unregister() -> None:
    tasks.stop_all_tasks()
    status_bar.clear_message()
    viewport.release_scene()
    assets.invalidate_all_caches()
    windows.release_view()
    for handlers in _HANDLER_LISTS:
        handlers.remove(_handle_data_replaced)
    del bpy.types.Scene.nirvis
    for blender_class in reversed(_CLASSES):
        bpy.utils.unregister_class(blender_class)
