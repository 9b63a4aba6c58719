import bpy
import numpy as np
import pytest
from layout_recorder import draw_sidebar
from sidebar_driver import (
    CLI_DATASET,
    call_operator,
    compute_mean_error,
    get_skin_material,
    get_state,
    import_ui_module,
    list_data_blocks,
    load_test_spec,
    read_dataset_pair,
    read_pixels,
    render_pair,
    render_viewport_scene,
)


def get_skin_shader():
    return next(node for node in get_skin_material().node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def test_rendered_pair_equals_cli_pair():
    state = load_test_spec()
    state.identity, state.shot.index = 1, 1
    pair = render_pair()
    assert compute_mean_error(pair, read_dataset_pair(CLI_DATASET, "000001", 1)) < 0.5
    assert compute_mean_error(pair, read_dataset_pair(CLI_DATASET, "000001", 0)) > 10


def test_image_editor_shows_the_latest_pair():
    load_test_spec()
    area = next(area for area in bpy.context.screen.areas if area.type == "PROPERTIES")
    area.type = "IMAGE_EDITOR"
    previous_blocks = set(list_data_blocks().values())
    call_operator("render_pair")
    call_operator("view_pair")
    call_operator("render_pair")
    assert area.spaces.active.image == get_state().pair_image
    assert tuple(get_state().pair_image.size) == (128, 64)
    added_names = {name for _, name in set(list_data_blocks().values()) - previous_blocks}
    assert added_names - {"Render Result"} == {"nirvis pair", ".nirvis vis", ".nirvis nir"}


def test_nir_viewport_is_grayscale_and_lit_by_the_flood():
    state = load_test_spec()
    lights = [scene_object.data for scene_object in bpy.context.scene.objects if scene_object.type == "LIGHT"]
    (flood,) = (light for light in lights if light.type == "SPOT")
    bpy.context.scene.cycles.use_denoising = False  # the denoiser adds color to a gray image
    assert np.ptp(render_viewport_scene(), axis=2).mean() > 0.02
    assert flood.energy == 0
    state.spectrum = "nir"
    assert np.ptp(render_viewport_scene(), axis=2).max() < 1e-5
    assert flood.energy > 0


def test_preset_sets_up_the_emitters_and_the_frame():
    state = load_test_spec()
    call_operator("apply_preset", preset="driver-monitoring")
    state.spec.wavelength, state.spec.wavelength_is_range = 850, True
    state.spec.camera.framing, state.spec.frame.width, state.spec.frame.height = "frame", 64, 40
    scene, spec = bpy.context.scene, import_ui_module("spec_properties").get_spec(state)
    assert not state.problem and (spec.wavelength, spec.seed) == ((850, 940), 7)
    assert sum(item.type == "LIGHT" and item.data.type == "SPOT" for item in scene.objects) == 4
    assert scene.render.resolution_x > 1.4 * scene.render.resolution_y and draw_sidebar().text
    assert render_pair().shape[:2] == (40, 128)


def test_property_change_rebuilds_only_affected_data():
    state = load_test_spec()

    def list_rebuilt(group, name, value):
        previous_uids = list_data_blocks().keys()
        setattr(group, name, value)
        assert not state.problem
        new_blocks = (block for uid, block in list_data_blocks().items() if uid not in previous_uids)
        return {(collection_name, block_name.split(".")[0]) for collection_name, block_name in new_blocks}

    spec = state.spec
    assert not list_rebuilt(state, "spectrum", "nir")
    assert not list_rebuilt(state.shot, "yaw_deg", 30)
    assert not list_rebuilt(state.shot, "rotation_deg", 10)
    assert not list_rebuilt(state.shot, "expression", "grinning")
    assert not list_rebuilt(spec.flood, "power", 3)
    assert not list_rebuilt(spec, "identities", 5)
    assert not list_rebuilt(spec.transform, "light", False)
    assert not list_rebuilt(spec.transform, "roughness_per_um", 1)
    assert list_rebuilt(spec.transform, "green_to_red_mm", 3) == {("images", "NIR normals")}
    assert list_rebuilt(spec.transform, "bilateral_mm", 4) == {("images", "NIR diffuse albedo")}
    assert list_rebuilt(spec, "wavelength", 780) == {("images", "NIR normals"), ("images", "NIR diffuse albedo")}
    assert "worlds" not in dict(list_rebuilt(state, "identity", 1))


def test_incrementally_updated_scene_equals_rebuilt_scene():
    state = load_test_spec()
    state.spectrum, state.spec.size, state.spec.wavelength, state.spec.nir_model = "nir", 48, 760, "paper"
    state.spec.transform.roughness = False
    updated_image = render_viewport_scene()
    call_operator("discard_edits")
    assert updated_image.shape == (48, 48, 3)
    assert compute_mean_error(render_viewport_scene(), updated_image) < 1e-3


def test_pinned_pose_moves_the_camera_and_keeps_other_sampled_values():
    shot = load_test_spec().shot
    yaw_deg, distance_m, environment = shot.yaw_deg, shot.distance_m, shot.environment
    shot.yaw_deg, shot.pitch_deg, shot.roll_deg = 90, 0, 0
    assert np.array(bpy.context.scene.camera.location) == pytest.approx((-distance_m, 0, 0), abs=0.06)
    assert shot.environment == environment
    assert "Pins apply" in draw_sidebar().text
    call_operator("unpin")
    assert (shot.yaw_deg, shot.distance_m, shot.environment) == (yaw_deg, distance_m, environment)
    environment_names = import_ui_module("viewport").list_environment_names(bpy.context.scene)
    shot.environment = pinned_name = next(name for name in environment_names if name != environment)
    images = [node.image for node in bpy.context.scene.world.node_tree.nodes if node.type == "TEX_ENVIRONMENT"]
    assert [image.name.startswith(pinned_name) for image in images] == [True, True]
    call_operator("random_shot")
    assert not shot.pinned
    assert shot.yaw_deg != yaw_deg


def test_pinned_accessory_is_shown_until_it_is_unpinned():
    def list_visible_names():
        return {item.name for item in bpy.context.scene.objects if not item.hide_viewport}

    shot = load_test_spec().shot
    sampled_accessory, sampled_names = shot.accessory, list_visible_names()
    for accessory, part_name in (("cap", "cap"), ("medical_mask", "medical mask"), ("sunglasses", "sunglasses lenses")):
        shot.accessory = accessory
        assert list_visible_names() & {"cap", "medical mask", "sunglasses lenses"} == {part_name}
    assert bpy.context.scene.objects["sunglasses lenses"].color[1] < 0.3
    call_operator("unpin")
    assert (shot.accessory, list_visible_names()) == (sampled_accessory, sampled_names)


def test_node_edits_are_reported_and_do_not_affect_the_pair():
    state = load_test_spec()
    get_skin_shader().location.x += 50
    state.spectrum, state.shot.index = "nir", 1
    assert "node edits" not in draw_sidebar().text
    get_skin_shader().inputs["Metallic"].default_value = 1
    bpy.context.scene.world.node_tree.nodes.new("ShaderNodeRGB")
    state.spectrum = "vis"
    assert "ignore the node edits in: skin, world." in draw_sidebar().text
    assert compute_mean_error(render_pair(), read_dataset_pair(CLI_DATASET, "000000", 1)) < 0.5
    call_operator("discard_edits")
    assert "node edits" not in draw_sidebar().text
    assert get_skin_shader().inputs["Metallic"].default_value == 0


def test_every_node_has_a_label_and_a_unique_location():
    scene = load_test_spec().id_data
    materials = [scene_object.active_material for scene_object in scene.objects if scene_object.type == "MESH"]
    for tree_owner in (scene.world, *materials):
        nodes = tree_owner.node_tree.nodes
        assert all(node.label for node in nodes)
        assert len({tuple(node.location) for node in nodes}) == len(nodes)


def test_undo_restores_the_previous_head_and_its_textures():
    bpy.ops.ed.undo_push()
    call_operator("generate_person", seed=5)
    bpy.ops.ed.undo_push()
    expected_image = render_viewport_scene()
    call_operator("generate_person", seed=6)
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    scene = bpy.context.scene
    assert get_state().spec.seed == 5
    assert compute_mean_error(render_viewport_scene(), expected_image) < 1e-3
    object_names, material_uid, camera = set(scene.objects.keys()), get_skin_material().session_uid, scene.camera
    get_state().spectrum = "nir"
    get_state().spectrum = "vis"
    assert set(scene.objects.keys()) <= object_names
    assert (get_skin_material().session_uid, scene.camera) == (material_uid, camera)
    assert compute_mean_error(render_viewport_scene(), expected_image) < 1e-3


def test_reopened_file_keeps_textures_node_edits_and_pair(tmp_path):
    load_test_spec().spectrum = "nir"
    get_skin_shader().inputs["Metallic"].default_value = 0.5
    expected_image, expected_pair = render_viewport_scene(), render_pair()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "study.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "study.blend"))
    assert compute_mean_error(render_viewport_scene(), expected_image) < 1e-3
    assert np.array_equal(read_pixels(get_state().pair_image), expected_pair)
    get_state().spectrum = "vis"
    assert "node edits in: skin." in draw_sidebar().text
    assert not get_state().problem


def test_rebuilds_do_not_leak_data_blocks():
    def list_collection_names():
        return sorted(collection_name for collection_name, _ in list_data_blocks().values())

    state = load_test_spec()
    expected_names = list_collection_names()
    state.identity = 1
    call_operator("discard_edits")
    state.identity = 0
    call_operator("discard_edits")
    assert list_collection_names() == expected_names


def test_scene_with_newer_format_is_rejected():
    load_test_spec().format += 1
    with pytest.raises(RuntimeError, match="Upgrade"):
        call_operator("render_pair")


def test_deleted_objects_and_world_nodes_are_rebuilt():
    state = load_test_spec()
    scene, expected_image = state.id_data, render_viewport_scene()
    bpy.data.batch_remove([scene.objects["skin"], scene.camera])
    scene.world.node_tree.nodes.clear()
    state.spectrum = "nir"
    state.spectrum = "vis"
    assert compute_mean_error(render_viewport_scene(), expected_image) < 1e-3


def test_user_scene_view_and_data_are_unchanged():
    user_scene = bpy.context.scene
    view = next(area for area in bpy.context.screen.areas if area.type == "VIEW_3D").spaces.active
    cycles_preferences = bpy.context.preferences.addons["cycles"].preferences

    def get_user_settings():
        render, region = user_scene.render, view.region_3d
        return (
            (render.engine, render.resolution_x, render.filepath, user_scene.world, set(user_scene.objects)),
            (view.shading.type, view.overlay.show_floor, region.view_perspective, round(region.view_distance, 4)),
            cycles_preferences.compute_device_type,
        )

    expected_settings = get_user_settings()
    state = load_test_spec()
    assert bpy.context.scene != user_scene
    assert view.shading.type == "RENDERED"
    view.region_3d.view_perspective = "ORTHO"
    assert "Look Through the Camera" in draw_sidebar().text
    state.id_data.collection.objects.link(user_scene.objects["Cube"])
    user_image = get_skin_material().node_tree.nodes["NIR diffuse albedo"].image = bpy.data.images.new("painted", 4, 4)
    state.spec.wavelength, state.identity = 800, 1
    duplicate = bpy.context.scene.objects["skin"].copy()
    state.id_data.collection.objects.link(duplicate)
    call_operator("discard_edits")
    call_operator("render_pair")
    call_operator("leave")
    assert (bpy.context.scene, get_user_settings()) == (user_scene, expected_settings)
    assert (user_image.name, bool(duplicate.data.vertices)) == ("painted", True)
    call_operator("enter")
    assert bpy.context.scene == state.id_data
