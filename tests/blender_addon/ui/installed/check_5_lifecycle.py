"""These checks run last: they depend on the earlier checks' operator calls, and they disable the extension."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import addon_utils
import bpy
import numpy as np
import pytest
from layout_recorder import RecordingLayout, draw_sidebar
from sidebar_driver import (
    ADDON_NAME,
    CLI_DATASET,
    call_operator,
    called_operators,
    compute_mean_error,
    copy_head_file,
    get_state,
    import_ui_module,
    load_test_spec,
    read_dataset_pair,
    read_pixels,
    render_pair,
)

# Written by the 0.3.0 extension on Blender 4.5: a scene with a rendered pair, and its output of Save Spec.
RELEASE_0_3_0_DIRECTORY = Path(__file__).parents[1] / "release_0_3_0"
RELEASE_0_3_0_DATASET_ZIP = Path(__file__).parents[3] / "compatibility/release-0.3.0/dataset.zip"


def flatten_settings(settings, prefix):
    """Return the values of the nested dict `settings` by their dotted paths."""
    values = {}
    for name, value in settings.items():
        values |= (
            flatten_settings(value, f"{prefix}.{name}") if isinstance(value, dict) else {f"{prefix}.{name}": value}
        )
    return values


def test_panels_show_every_setting_and_operator(tmp_path):
    sidebars = [draw_sidebar()]
    load_test_spec()
    call_operator("render_pair")
    sidebars += [draw_sidebar(), draw_sidebar(sections_open=False)]
    get_state().spec.camera.framing = "frame"
    sidebars.append(draw_sidebar())
    get_state().spec.camera.framing = "aligned"
    call_operator("import_head", filepath=copy_head_file(tmp_path / "anna"))
    bpy.context.scene.world.node_tree.nodes.new("ShaderNodeRGB")
    sidebars.append(draw_sidebar())
    call_operator("leave")
    sidebars.append(draw_sidebar())
    settings = flatten_settings(json.loads((CLI_DATASET / "dataset.json").read_text())["spec"], "nirvis.spec")
    drawn_properties = set().union(*(sidebar.properties for sidebar in sidebars))
    assert settings.keys() - drawn_properties == {"nirvis.spec.bit_depth", "nirvis.spec.engine", "nirvis.spec.photos"}
    expected_operators = set(dir(bpy.ops.nirvis)) - {"cancel_dataset", "cancel_queued"}  # shown only during a task
    assert set().union(*(sidebar.operators for sidebar in sidebars)) == expected_operators


def test_preferences_show_the_address_and_mask_the_token():
    preferences, drawn_names = bpy.context.preferences.addons[ADDON_NAME].preferences, []
    layout = SimpleNamespace(prop=lambda _, name: drawn_names.append(name))
    type(preferences).draw(SimpleNamespace(layout=layout), bpy.context)
    definitions = [preferences.bl_rna.properties[name] for name in drawn_names]
    assert [definition.subtype for definition in definitions] == ["NONE", "PASSWORD"]
    assert all(definition.description for definition in definitions)


def test_recording_layout_rejects_invalid_calls():
    layout = RecordingLayout(draw_sidebar())
    with pytest.raises(AssertionError):
        layout.label(icon="NO_SUCH_ICON")
    with pytest.raises(KeyError):
        layout.prop(bpy.context.scene.nirvis, "no_such_property")
    with pytest.raises(KeyError):
        layout.operator("nirvis.no_such_operator")


def test_checks_called_every_operator():
    assert called_operators == set(dir(bpy.ops.nirvis))


def test_blend_file_of_release_0_3_0_keeps_its_settings_and_pair(tmp_path):
    directory = shutil.copytree(RELEASE_0_3_0_DIRECTORY, tmp_path / "study")
    bpy.ops.wm.open_mainfile(filepath=str(directory / "sidebar.blend"))
    state = get_state()
    assert (state.identity, state.spectrum, state.output, state.device) == (14, "nir", "//dataset", "cpu")
    assert (state.shot.index, state.shot.yaw_deg, state.shot.expression) == (1, 25, "grinning")
    assert state.shot.pinned == {"yaw_deg", "expression"}
    call_operator("save_spec", filepath=tmp_path / "spec.json")
    expected_spec = json.loads((directory / "spec.json").read_text()) | {"environments": str(directory / "sky.hdr")}
    saved_settings = flatten_settings(json.loads((tmp_path / "spec.json").read_text()), "spec")
    assert flatten_settings(expected_spec, "spec").items() <= saved_settings.items()
    stored_pair = read_pixels(state.pair_image)
    pair = render_pair()
    # The seed now generates another person, so only the pose and the light match the stored pair.
    assert np.corrcoef(pair.ravel(), stored_pair.ravel())[0, 1] > 0.9
    assert "Another version of nirvis or Blender built this scene" in draw_sidebar().text
    state.spectrum = "vis"
    assert not state.problem
    object_names = [scene_object.name.split(".")[0] for scene_object in bpy.context.scene.objects]
    assert len(object_names) == len(set(object_names))  # a leftover object would give its replacement a numeric suffix
    assert "node edits" not in draw_sidebar().text
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    call_operator("load_spec", filepath=tmp_path / "spec.json")
    state = get_state()
    state.identity, state.shot.index, state.shot.yaw_deg, state.shot.expression = 14, 1, 25, "grinning"
    assert compute_mean_error(render_pair(), pair) < 0.5  # as if the old file's settings were entered in a new one


def test_shot_of_a_release_0_3_0_dataset_opens_with_its_pose_and_a_warning(tmp_path, capfd):
    shutil.unpack_archive(RELEASE_0_3_0_DATASET_ZIP, tmp_path)
    call_operator("open_shot", filepath=tmp_path / "identities/000000/vis/001.png")
    assert "another version of nirvis generated it" in capfd.readouterr().out
    record, shot = json.loads((tmp_path / "identities/000000/shots.json").read_text())["shots"][1], get_state().shot
    assert (shot.yaw_deg, shot.distance_m) == pytest.approx((record["pose"]["yaw_deg"], record["distance_m"]))
    assert shot.environment == record["lights"]["environment"]
    pair = render_pair()
    errors = [compute_mean_error(pair, read_dataset_pair(tmp_path, "000000", index)) for index in (0, 1)]
    assert errors[1] < errors[0] / 2
    record["look"]["outfits"]["hair"] = 7  # a variant that today's person lacks
    shot.record, get_state().spectrum = json.dumps(record), "nir"
    assert not get_state().problem


def test_pin_of_a_former_default_environment_uses_blenders_map():
    state = load_test_spec()
    state.shot.environment = "courtyard.exr"
    images = [node.image for node in bpy.context.scene.world.node_tree.nodes if node.type == "TEX_ENVIRONMENT"]
    assert [image.name.startswith("courtyard.exr") for image in images] == [True, True]
    assert (state.problem, state.shot.environment, state.spec.environments) == ("", "courtyard.exr", "")
    call_operator("unpin")
    assert state.shot.environment in import_ui_module("viewport").list_environment_names(bpy.context.scene)


def test_disabling_stops_tasks_and_unregisters_everything(tmp_path):
    load_test_spec().output = str(tmp_path / "out")
    call_operator("render_dataset")
    tasks, viewport = import_ui_module("tasks"), import_ui_module("viewport")
    task = tasks.latest_tasks["local"]
    addon_utils.disable(ADDON_NAME)
    try:
        assert not task.thread.is_alive()
        assert not bpy.app.timers.is_registered(tasks.poll_tasks)
        assert not dir(bpy.ops.nirvis)
        assert not hasattr(bpy.types.Scene, "nirvis")
        assert not [name for name in dir(bpy.types) if "NIRVIS" in name]
        handlers = (*bpy.app.handlers.load_post, *bpy.app.handlers.undo_post, *bpy.app.handlers.redo_post)
        assert not [handler for handler in handlers if "nirvis" in handler.__module__]
        views = [area.spaces.active for area in bpy.context.screen.areas if area.type == "VIEW_3D"]
        assert {view.shading.type for view in views} == {"SOLID"}
    finally:
        addon_utils.enable(ADDON_NAME)
    get_state().spectrum = "nir"
    assert viewport.resolve_state(get_state()).spec.seed == 7
    assert bpy.context.scene.objects["skin"].pass_index == 1


def test_outdated_loaded_library_replaces_the_sidebar_with_a_restart_notice(monkeypatch):
    addon_utils.disable(ADDON_NAME)
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["cv2.version"], "opencv_version", "4.11.0.86")  # as the 0.3.0 extension leaves it
        addon_utils.enable(ADDON_NAME)
        assert not dir(bpy.ops.nirvis)
        assert "Restart Blender" in draw_sidebar(panel_classes=[bpy.types.NIRVIS_PT_restart]).text
        addon_utils.disable(ADDON_NAME)
    addon_utils.enable(ADDON_NAME)
    assert not hasattr(bpy.types, "NIRVIS_PT_restart")
    assert bpy.ops.nirvis.generate_person.poll()
