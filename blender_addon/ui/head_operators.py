"""Operators that select the head and correct its landmarks."""

import random
from pathlib import Path
from typing import Any

import bpy

from nirvis.config.spec import Spec
from nirvis.heads.head import Array
from nirvis.heads.mesh_import.catalog import MESH_SUFFIXES
from nirvis.heads.mesh_import.landmark_corrections import write_landmarks

from . import assets, landmarks, selection, viewport, windows
from .base_operators import BaseOperator, FileOperator, SceneOperator, make_filter_property
from .spec_properties import get_spec, set_spec

_UNDO = {"UNDO"}
_RANDOM_SEED_LIMIT = 100_000  # short enough to read and to type


def get_current_spec(context: bpy.types.Context) -> Spec:
    """Return the sidebar's spec, or the default spec if the file has no nirvis scene."""
    scene = windows.find_managed_scene(context)
    return get_spec(scene.nirvis) if scene else Spec()


def show_identity(context: bpy.types.Context, spec: Spec, identity_index: int = 0, **shot_values: Any) -> Any:
    """Show an identity of `spec` in the nirvis scene, set the shot's properties, and return the sidebar's state.

    Raises:
        InputError: A file of `spec` is invalid. The scene and its properties are then unchanged.
    """
    assets.load_identity(spec, identity_index)
    assets.open_environments(spec.environments)
    state = windows.enter_managed_scene(context).nirvis
    with viewport.suppress_updates():
        set_spec(state, spec)
        state.identity = identity_index
        for name, value in {"record": "", **shot_values}.items():
            setattr(state.shot, name, value)
    viewport.update_scene(state.id_data)
    return state


class _ImportOperator(BaseOperator):
    def show_heads(self, context: bpy.types.Context, path: Path) -> str:
        """Import the heads at `path`, show the first, report its warnings, and return a status message."""
        assets.invalidate_head_cache(reimport_path=str(path))
        state = show_identity(context, get_current_spec(context).apply_overrides({"heads": str(path), "photos": None}))
        warnings = state.warnings.splitlines()
        for warning in warnings:
            self.report({"WARNING"}, warning)
        message = f"Showing {state.head_name}"
        if state.head_count > 1:
            message += f", the first of {state.head_count:,} heads"
        # The status bar shows only the last report.
        return f"{message}. See the warnings in the Head panel" if warnings else message

    def show_copy(
        self, context: bpy.types.Context, mesh_objects: list[Any], scene: Any, points: Array | None = None
    ) -> str:
        """Save `mesh_objects` of `scene` as a head with the landmarks `points`, and show it."""
        message = self.show_heads(context, selection.save_head_copy(mesh_objects, scene, points))
        selection.record_originals(context.scene.nirvis, mesh_objects, scene)
        return message


class GeneratePerson(BaseOperator):
    """Show a generated person. If one is already shown, choose a random seed"""

    bl_idname, bl_label, bl_options = "nirvis.generate_person", "Generate", _UNDO
    seed: bpy.props.IntProperty(name="Seed", description="The dataset's seed", min=0, options={"SKIP_SAVE"})

    def run_operation(self, context: bpy.types.Context) -> None:
        spec = get_current_spec(context)
        if self.properties.is_property_set("seed"):
            seed = self.seed
        elif context.scene.nirvis.is_ours and not (spec.heads or spec.photos):
            seed = random.randrange(_RANDOM_SEED_LIMIT)
        else:
            seed = spec.seed
        show_identity(context, spec.apply_overrides({"heads": None, "photos": None, "seed": seed}))


class ImportHead(FileOperator, _ImportOperator):
    """Import a head's mesh file. If no file is selected, import the directory, which may contain many heads"""

    bl_idname, bl_label, bl_options = "nirvis.import_head", "Import", _UNDO
    filter_glob: make_filter_property(*MESH_SUFFIXES)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        # Clear the previous file name, so that the user can select a directory.
        self.filepath = self.filepath.removesuffix(bpy.path.basename(self.filepath))
        return super().invoke(context, event)

    def run_operation(self, context: bpy.types.Context) -> str:
        return self.show_heads(context, self.path)


class UseSelected(_ImportOperator):
    """Use a copy of the selected meshes as the head. The copy is saved in Blender's user data directory"""

    bl_idname, bl_label, bl_options = "nirvis.use_selected", "Selected", _UNDO

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        has_selection = context.mode == "OBJECT" and selection.get_selected_meshes(context)
        return cls.check_condition(has_selection, "Select the head's meshes in Object Mode")

    def run_operation(self, context: bpy.types.Context) -> str:
        return self.show_copy(context, selection.get_selected_meshes(context), context.scene)


class Reload(SceneOperator):
    """Read the head's files and the environment maps again, and reset the landmark handles"""

    bl_idname, bl_label, bl_options = "nirvis.reload", "Reload", _UNDO

    def run_operation(self, context: bpy.types.Context) -> None:
        assets.invalidate_all_caches(reimport_path=get_spec(context.scene.nirvis).heads)
        viewport.update_scene(context.scene)
        landmarks.reset_handles(context.scene)


class SaveLandmarks(_ImportOperator):
    """Write the handles' positions to head.toml, and align the head by them. Undo does not revert the file"""

    bl_idname, bl_label, bl_options = "nirvis.save_landmarks", "Save Landmarks", _UNDO

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return cls.check_condition(landmarks.has_unsaved_changes(context.scene), "Move a handle first")

    def run_operation(self, context: bpy.types.Context) -> str:
        state = context.scene.nirvis
        spec, identity, _ = viewport.resolve_state(state)
        points = landmarks.compute_file_coordinates(context.scene, identity.head)
        if originals := selection.find_originals(state):
            self.show_copy(context, *originals, points)  # a new copy is also rotated and scaled by the landmarks
            written_path = Path(state.spec.heads)
        else:
            mesh_source: Any = assets.get_source(spec)
            written_path = write_landmarks(mesh_source.get_mesh_path(identity.name), points)
            assets.invalidate_head_cache()
            viewport.update_scene(context.scene)
        landmarks.reset_handles(context.scene)
        return f"Saved the landmarks to {written_path}"


CLASSES = (GeneratePerson, ImportHead, UseSelected, Reload, SaveLandmarks)
