"""Operators that switch scenes, choose the shot, discard node edits and render a pair."""

import contextlib
import random

import bpy

from nirvis.errors import InputError
from nirvis.pipeline.estimate import estimate_first_pair_seconds

from . import ownership, pair_preview, viewport, windows
from .base_operators import NO_HEAD_MESSAGE, BaseOperator, SceneOperator
from .spec_properties import get_spec

_CONFIRMATION_THRESHOLD_S = 15  # Render Pair asks for confirmation if it would block the interface for longer
_MIN_RANDOM_SHOT_COUNT = 100  # Random also offers shots beyond `pairs`, which may be as small as 1


class EnterScene(BaseOperator):
    """Show the nirvis scene"""

    bl_idname, bl_label, bl_options = "nirvis.enter", "Show nirvis Scene", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return cls.check_condition(windows.find_managed_scene(context), NO_HEAD_MESSAGE)

    def run_operation(self, context: bpy.types.Context) -> None:
        windows.enter_managed_scene(context)


class LeaveScene(BaseOperator):
    """Return to your own scene, and restore the 3D view's settings"""

    bl_idname, bl_label, bl_options = "nirvis.leave", "Back to My Scene", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        has_user_scene = context.scene.nirvis.is_ours and windows.find_previous_scene(context.scene)
        return cls.check_condition(has_user_scene, "The file has no other scene")

    def run_operation(self, context: bpy.types.Context) -> None:
        context.window.scene = windows.find_previous_scene(context.scene)
        windows.sync_view_settings()


class ShowRandomShot(SceneOperator):
    """Sample another pose, expression and lighting from the dataset's ranges"""

    bl_idname, bl_label, bl_options = "nirvis.random_shot", "Random Shot", {"UNDO"}

    def run_operation(self, context: bpy.types.Context) -> None:
        state = context.scene.nirvis
        shot_count = max(get_spec(state).pairs, _MIN_RANDOM_SHOT_COUNT)
        state.shot.index = (state.shot.index + random.randrange(1, shot_count)) % shot_count


class UnpinValues(SceneOperator):
    """Discard the pinned values, and show the shot with the dataset's sampled values"""

    bl_idname, bl_label, bl_options = "nirvis.unpin", "Reset Shot", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return cls.check_condition(context.scene.nirvis.shot.pinned, "No value is pinned")

    def run_operation(self, context: bpy.types.Context) -> None:
        context.scene.nirvis.shot.pinned = set()
        viewport.update_scene(context.scene)


class DiscardEdits(SceneOperator):
    """Rebuild the head's materials and the world from the settings, which discards node edits"""

    bl_idname, bl_label, bl_options = "nirvis.discard_edits", "Discard Edits", {"UNDO"}

    def run_operation(self, context: bpy.types.Context) -> None:
        viewport.resolve_state(context.scene.nirvis)  # raises before anything is removed if a rebuild would fail
        viewport.release_scene()
        ownership.remove_managed_data(context.scene, remove_parts=True, remove_world=True)
        viewport.update_scene(context.scene)


class RenderPair(SceneOperator):
    """Render this shot in VIS and NIR as a dataset stores it: with the sensor model and without node edits"""

    bl_idname, bl_label, bl_options = "nirvis.render_pair", "Render Pair", {"UNDO"}

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set:
        with contextlib.suppress(InputError):  # `execute` reports it
            spec = get_spec(context.scene.nirvis).apply_overrides({"engine": "cycles"})
            duration_s = estimate_first_pair_seconds(spec) / context.scene.render.threads
            if duration_s > _CONFIRMATION_THRESHOLD_S:
                message = f"Blender will not respond for about {duration_s:,.0f} seconds if it renders on the CPU."
                return context.window_manager.invoke_confirm(self, event, message=message)
        return self.execute(context)

    def run_operation(self, context: bpy.types.Context) -> None:
        state = context.scene.nirvis
        context.window.cursor_set("WAIT")
        try:
            pair_preview.store_pair(state, pair_preview.render_pair(state))
        finally:
            context.window.cursor_set("DEFAULT")


class ViewPair(BaseOperator):
    """Show the pair in an image editor, where you can zoom in and save it"""

    bl_idname, bl_label = "nirvis.view_pair", "Enlarge"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return cls.check_condition(context.scene.nirvis.pair_image, "Render a pair first")

    def run_operation(self, context: bpy.types.Context) -> None:
        pair_preview.open_in_image_editor(context, context.scene.nirvis.pair_image)


CLASSES = (EnterScene, LeaveScene, ShowRandomShot, UnpinValues, DiscardEdits, RenderPair, ViewPair)
