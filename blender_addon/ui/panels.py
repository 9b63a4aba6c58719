"""The nirvis tab in the 3D view's sidebar."""

from typing import Any

import _cycles
import bpy

from nirvis.config.people import ACCESSORY_NAMES
from nirvis.config.spec import CROP_SETTINGS, SPECTRA

from . import landmarks, node_edits, viewport, windows
from .layout import draw_labelled_row, draw_paragraph, draw_progress, draw_section, draw_settings
from .preferences import ADDON_NAME, get_preferences
from .service_operators import OFFLINE_MESSAGE

_TRANSFORM_STEPS = ("normals", "diffuse", "roughness", "light")


class _SidebarPanel(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "nirvis"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.scene.nirvis.is_ours


class StartPanel(_SidebarPanel):
    bl_idname, bl_label = "NIRVIS_PT_start", "nirvis"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return not super().poll(context)

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        draw_paragraph(layout, "A head opens in a separate scene. Your scene is not modified.")
        column = layout.column(align=True)
        column.scale_y = 1.3
        column.operator("nirvis.generate_person", text="Generate a Person", icon="USER")
        column.operator("nirvis.import_head", text="Import a File or Directory", icon="IMPORT")
        column.operator("nirvis.use_selected", text="Use the Selected Object", icon="RESTRICT_SELECT_OFF")
        column = layout.column(align=True)
        column.operator("nirvis.load_spec", icon="FILE_FOLDER")
        column.operator("nirvis.open_shot", text="Open a Dataset's Shot", icon="FILE_IMAGE")
        if windows.find_managed_scene(context):
            layout.operator("nirvis.enter", icon="SCENE_DATA")
        draw_progress(layout, "local", "nirvis.cancel_dataset")
        draw_progress(layout, "service", "nirvis.cancel_queued")


class ViewPanel(_SidebarPanel):
    bl_idname, bl_label = "NIRVIS_PT_view", "nirvis"

    def draw_header_preset(self, _: bpy.types.Context) -> None:
        self.layout.operator("nirvis.leave", text="My Scene", icon="BACK")

    def draw(self, context: bpy.types.Context) -> None:
        layout, state = self.layout, context.scene.nirvis
        row = layout.row()
        row.scale_y = 1.5
        row.prop(state, "spectrum", expand=True)
        if state.problem:
            draw_paragraph(layout.box(), f"The viewport is out of date. {state.problem}", "ERROR", alert=True)
        if viewport.is_from_other_version(state):
            message = "Another version of nirvis or Blender built this scene. The next change rebuilds its materials"
            draw_paragraph(layout.box(), f"{message}, which discards any node edits in them.", "INFO")
        elif edited_names := node_edits.list_edited_names(context.scene):
            box = layout.box()
            draw_paragraph(
                box, f"Datasets and Render Pair ignore the node edits in: {', '.join(edited_names)}.", "ERROR"
            )
            box.operator("nirvis.discard_edits", icon="LOOP_BACK")
        row = layout.row(align=True)
        row.operator("nirvis.render_pair", icon="RENDER_STILL")
        row.operator("nirvis.view_pair", text="", icon="FULLSCREEN_ENTER")
        images = [getattr(state, f"{spectrum}_image") for spectrum in SPECTRA]
        if all(image and image.preview for image in images):
            row = layout.row(align=True)
            for image in images:
                row.template_icon(image.preview.icon_id, scale=5.5)
            if not _cycles.with_openimagedenoise:
                draw_paragraph(
                    layout, "This Blender build has no denoiser, so its images are noisier than the CLI's.", "INFO"
                )


class HeadPanel(_SidebarPanel):
    bl_idname, bl_label = "NIRVIS_PT_head", "Head"

    def draw(self, context: bpy.types.Context) -> None:
        layout, state = self.layout, context.scene.nirvis
        row = layout.row(align=True)
        row.operator("nirvis.generate_person")
        row.operator("nirvis.import_head")
        row.operator("nirvis.use_selected")
        if state.spec.photos:
            draw_settings(layout, state.spec, "", "photos")
        if state.spec.heads:
            self._draw_mesh_source(context, state)
        else:
            row = layout.row(align=True)
            row.prop(state.spec, "seed")
            row.prop(state, "identity")
            if body := draw_section(layout, "Population"):
                draw_settings(body, state.spec, "people")
        for warning in state.warnings.splitlines():
            draw_paragraph(layout, warning, "ERROR")
        if state.notes and (body := draw_section(layout, "Import Notes")):
            for note in state.notes.splitlines():
                draw_paragraph(body, note, "DOT")

    def _draw_mesh_source(self, context: bpy.types.Context, state: Any) -> None:
        layout = self.layout
        row = layout.row(align=True)
        row.prop(state.spec, "heads", text="")
        row.operator("nirvis.reload", text="", icon="FILE_REFRESH")
        if state.head_count > 1:
            layout.prop(state, "identity", text=f"{state.head_name} (of {state.head_count:,})")
        row = layout.row()
        row.prop(state, "show_landmarks")
        row.operator("nirvis.save_landmarks", text="Save", icon="FILE_TICK")
        if landmarks.has_unsaved_changes(context.scene):
            draw_paragraph(layout, "Moved landmarks take effect when you save them.", "INFO")


class SpectrumPanel(_SidebarPanel):
    bl_idname, bl_label = "NIRVIS_PT_spectrum", "Spectrum"

    def draw(self, context: bpy.types.Context) -> None:
        layout, spec = self.layout, context.scene.nirvis.spec
        layout.row().prop(spec, "nir_model", expand=True)
        draw_settings(layout, spec, "", "wavelength")
        layout.label(text="Steps from VIS to NIR")
        grid = layout.grid_flow(row_major=True, columns=2, even_columns=True, align=True)
        for step in _TRANSFORM_STEPS:
            grid.prop(spec.transform, step)
        if body := draw_section(layout, "Constants"):
            draw_settings(body, spec, "transform", exclude=_TRANSFORM_STEPS)


class LightAndCameraPanel(_SidebarPanel):
    bl_idname, bl_label = "NIRVIS_PT_light_and_camera", "Light and Camera"

    def draw(self, context: bpy.types.Context) -> None:
        layout, state = self.layout, context.scene.nirvis
        if context.space_data and context.space_data.region_3d.view_perspective != "CAMERA":
            # The head stays at the origin, and a pose moves the camera and the lights around it.
            layout.operator("view3d.view_camera", text="Look Through the Camera", icon="VIEW_CAMERA")
        layout.operator_menu_enum("nirvis.apply_preset", "preset", text="Device Preset", icon="PRESET")
        row = layout.row(align=True)
        row.prop(state.shot, "index")
        row.operator("nirvis.random_shot", text="Random")
        row.operator("nirvis.unpin", text="", icon="LOOP_BACK")
        for names in (("yaw_deg", "pitch_deg", "roll_deg", "distance_m"), ("environment", "rotation_deg", "key_light")):
            column = layout.column(align=True)
            for name in names:
                _draw_shot_field(column, state.shot, name)
            if "yaw_deg" in names and state.has_expressions:
                _draw_shot_field(column, state.shot, "expression")
            if "yaw_deg" in names and state.has_accessories:
                _draw_shot_field(column, state.shot, "accessory")
        if state.shot.pinned:
            draw_paragraph(layout, "Pins apply only to this view. Datasets sample from the ranges.", "PINNED")
        if body := draw_section(layout, "Flood"):
            _draw_shot_field(body, state.shot, "flood_ratio")
            draw_settings(body, state.spec, "flood", exclude=("ratio",))
        if body := draw_section(layout, "Framing"):
            is_frame = state.spec.camera.framing == "frame"
            unused_settings = (*CROP_SETTINGS, "portrait_scale") if is_frame else ()
            draw_settings(body, state.spec, "camera", exclude=("distance_m", *unused_settings))
            if is_frame:
                draw_settings(body, state.spec, "frame")


def _draw_shot_field(layout: Any, shot_group: Any, name: str) -> None:
    row = layout.row(align=True)
    match name:
        case "environment":
            row.prop(shot_group, name, text="", icon="WORLD")
        case "expression":
            row.prop(shot_group, name, text="", icon="USER")
        case "accessory":
            row.prop(shot_group, name, text="", icon="MOD_CLOTH")
        case _:
            row.prop(shot_group, name, slider=name.endswith("_deg"))
    row.label(text="", icon="PINNED" if name in shot_group.pinned else "BLANK1")


class DatasetPanel(_SidebarPanel):
    bl_idname, bl_label, bl_options = "NIRVIS_PT_dataset", "Dataset", {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, state = self.layout, context.scene.nirvis
        spec = state.spec
        row = layout.row(align=True)
        row.operator("nirvis.load_spec")
        row.operator("nirvis.save_spec")
        row.operator("nirvis.open_shot")
        draw_settings(layout, spec, "", "seed" if spec.heads else "identities", "pairs")
        if spec.camera.framing != "frame":
            draw_settings(layout, spec, "", "size")
        draw_settings(layout, spec, "", "quality", "masks")
        column = layout.column(align=True)
        draw_labelled_row(column, "Device").prop(state, "device", text="")
        draw_labelled_row(column, "Directory").prop(state, "output", text="")
        layout.operator("nirvis.render_dataset", icon="RENDER_ANIMATION")
        draw_progress(layout, "local", "nirvis.cancel_dataset")
        if body := draw_section(layout, "Pose Ranges"):
            draw_settings(body, spec, "pose")
            draw_settings(body, spec, "camera", "distance_m")
        if body := draw_section(layout, "Light Ranges"):
            draw_settings(body, spec, "", "environments")
            draw_settings(body, spec, "ambient")
            draw_labelled_row(body, "Flood Ratio").prop(spec.flood, "ratio", text="")
        if body := draw_section(layout, "Expressions and Gaze"):
            draw_settings(body, spec, "looks", exclude=ACCESSORY_NAMES)
        if body := draw_section(layout, "Accessories"):
            draw_settings(body, spec, "looks", *ACCESSORY_NAMES)
        for title, group in (("Sensor", "sensor"), ("Ground Truth", "passes")):
            if body := draw_section(layout, title):
                draw_settings(body, spec, group)


class ServicePanel(_SidebarPanel):
    bl_idname, bl_label, bl_options = "NIRVIS_PT_service", "Service", {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, preferences = self.layout, get_preferences(context)
        row = layout.row()
        row.label(text=preferences.address, icon="URL", translate=False)
        row.operator("preferences.addon_show", text="", icon="PREFERENCES").module = ADDON_NAME
        if not bpy.app.online_access:
            draw_paragraph(layout, f"{OFFLINE_MESSAGE}.", "INTERNET_OFFLINE")
            layout.operator("screen.userpref_show", text="System Preferences").section = "SYSTEM"
        elif not preferences.token:
            draw_paragraph(layout, "Set the service's token in the preferences.", "INFO")
        row = layout.row(align=True)
        row.operator("nirvis.queue")
        row.operator("nirvis.open_dashboard")
        draw_progress(layout, "service", "nirvis.cancel_queued")


CLASSES = (StartPanel, ViewPanel, HeadPanel, SpectrumPanel, LightAndCameraPanel, DatasetPanel, ServicePanel)
