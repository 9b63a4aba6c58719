import tomllib
from pathlib import Path

import bpy
import numpy as np
import pytest
from layout_recorder import draw_sidebar
from sidebar_driver import (
    ADDON_NAME,
    INPUT_DIRECTORY,
    call_operator,
    copy_head_file,
    get_state,
    import_ui_module,
    load_test_spec,
    render_pair,
)

HANDLE_NAMES = ("Right eye", "Left eye", "Nose tip", "Right mouth corner", "Left mouth corner")


def get_handles():
    return [bpy.context.scene.objects[name] for name in HANDLE_NAMES]


def measure_nose_distance_mm(landmarks=None):
    """Return the distance from the eyes' midpoint to the nose tip, by default for the handles."""
    right_eye, left_eye, nose_tip = np.array(landmarks or [handle.location for handle in get_handles()])[:3]
    return 1000 * np.linalg.norm(nose_tip - (right_eye + left_eye) / 2)


def test_moved_landmarks_are_saved_to_head_toml_and_reloaded(tmp_path):
    load_test_spec().output = str(tmp_path / "out")
    mesh_path = copy_head_file(tmp_path / "anna", with_landmarks=False)
    (tmp_path / "anna/head.toml").write_text("# Scanned on Monday\n")
    call_operator("import_head", filepath=mesh_path)
    assert get_state().head_name == "anna"
    assert "head.glb" in draw_sidebar().text
    assert not bpy.ops.nirvis.save_landmarks.poll()
    get_handles()[2].location.z -= 0.006
    expected_mm = measure_nose_distance_mm()
    get_state().spectrum = "nir"
    assert "Moved landmarks" in draw_sidebar().text
    assert not bpy.ops.nirvis.render_dataset.poll()
    call_operator("save_landmarks")
    assert bpy.ops.nirvis.render_dataset.poll()
    toml_text = (tmp_path / "anna/head.toml").read_text()
    assert "# Scanned on Monday" in toml_text
    assert measure_nose_distance_mm(tomllib.loads(toml_text)["landmarks"]) == pytest.approx(expected_mm, rel=0.02)
    assert measure_nose_distance_mm() == pytest.approx(expected_mm, rel=0.02)
    for handle in get_handles():
        handle.location = (0, 0, 0)
    with pytest.raises(RuntimeError, match="collinear"):
        call_operator("save_landmarks")
    call_operator("reload")
    assert measure_nose_distance_mm() == pytest.approx(expected_mm, rel=0.02)


def test_reopened_file_imports_its_head_only_if_the_files_changed(tmp_path, monkeypatch):
    assets, import_calls = import_ui_module("assets"), []
    load_head = assets.load_head_for_spec

    def record_import(*arguments):
        import_calls.append(arguments)
        return load_head(*arguments)

    def count_imports_after_reopening():
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "study.blend"))
        assets.invalidate_all_caches()  # as in a new Blender process
        import_calls.clear()
        get_state().spectrum = "nir"
        assert not get_state().problem
        return len(import_calls)

    monkeypatch.setattr(assets, "load_head_for_spec", record_import)
    load_test_spec()
    call_operator("import_head", filepath=copy_head_file(tmp_path / "anna"))
    expected_pair, expected_notes = render_pair(), get_state().notes
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "study.blend"))
    assert count_imports_after_reopening() == 0
    assert np.array_equal(render_pair(), expected_pair)
    assert get_state().notes == expected_notes
    call_operator("reload")
    assert len(import_calls) == 1
    cache_directory = Path(bpy.utils.extension_path_user(ADDON_NAME, path="imported"))
    for index in range(10):
        (cache_directory / f"older-entry-{index}").touch()
    with (tmp_path / "anna/head.toml").open("a") as file:
        file.write("\n# changed")
    assert count_imports_after_reopening() == 1
    assert len(list(cache_directory.iterdir())) == 8


def test_selected_meshes_are_copied_and_not_modified():
    load_test_spec()
    call_operator("leave")
    bpy.ops.import_scene.gltf(filepath=str(INPUT_DIRECTORY / "head.glb"))
    user_scene = bpy.context.scene
    expected_matrices = {scene_object: scene_object.matrix_world.copy() for scene_object in user_scene.objects}
    call_operator("use_selected")
    first_copy = Path(get_state().spec.heads, "nirvis-head.json")
    first_copy_content = first_copy.read_bytes()
    # Blender deletes an extension's user directory when it is uninstalled.
    assert not first_copy.is_relative_to(bpy.utils.extension_path_user(ADDON_NAME))
    assert get_handles()[1].location.x - get_handles()[0].location.x == pytest.approx(0.063, abs=0.01)
    get_handles()[2].location.z -= 0.006
    expected_mm = measure_nose_distance_mm()
    call_operator("save_landmarks")
    assert measure_nose_distance_mm() == pytest.approx(expected_mm, rel=0.02)
    assert first_copy.read_bytes() == first_copy_content
    assert {scene_object: scene_object.matrix_world for scene_object in user_scene.objects} == expected_matrices


def test_mesh_without_a_face_opens_with_a_warning_until_landmarks_are_saved(tmp_path, capfd):
    bpy.ops.mesh.primitive_uv_sphere_add(segments=64, ring_count=32, radius=0.1)
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "ball.obj"), export_selected_objects=True, export_materials=False)
    load_test_spec()
    call_operator("import_head", filepath=tmp_path / "ball.obj")
    warning = next(line for line in get_state().warnings.splitlines() if "landmarks" in line.lower())
    assert f"Warning: {warning}" in capfd.readouterr().out
    assert warning.replace(" ", "") in draw_sidebar(sections_open=False).text.replace(" ", "")
    get_handles()[2].location.z -= 0.002
    call_operator("save_landmarks")
    assert "landmarks" not in get_state().warnings.lower()


def test_invalid_file_is_named_and_creates_no_scene(tmp_path):
    (tmp_path / "junk.obj").write_text("not a mesh")
    with pytest.raises(RuntimeError, match=r"junk\.obj"):
        call_operator("import_head", filepath=tmp_path / "junk.obj")
    (tmp_path / "spec.json").write_text('{"wavelenght": 900}')
    with pytest.raises(RuntimeError, match="did you mean wavelength"):
        call_operator("load_spec", filepath=tmp_path / "spec.json")
    assert len(bpy.data.scenes) == 1


def test_invalid_path_is_reported_until_it_is_fixed(tmp_path):
    spec = load_test_spec().spec
    for name in ("heads", "photos", "environments"):
        setattr(spec, name, str(tmp_path / "missing"))
        sidebar = draw_sidebar()
        assert "out of date" in sidebar.text
        assert f"nirvis.spec.{name}" in sidebar.properties
        setattr(spec, name, "")
        assert "out of date" not in draw_sidebar().text
