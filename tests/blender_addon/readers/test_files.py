import numpy as np
import pytest

from blender_addon.readers import read_mesh
from nirvis.heads.mesh_import.transforms import transform_points
from nirvis.io.paths import PathSandbox
from tests.support.head_exports import ExportStyle, export_head
from tests.support.mesh_writers import write_image

pytestmark = pytest.mark.cycles


@pytest.mark.parametrize("suffix", [".gltf", ".fbx", ".usdz", ".blend"])
def test_reading_does_not_change_blender_data(bpy, anna, tmp_path, suffix):
    def capture_state():
        blocks = {
            (type(block), block.name, block.users) for block in bpy.data.user_map() if block.name != "Render Result"
        }
        context = bpy.context
        return blocks, context.scene.name, context.view_layer.objects.active, list(context.selected_objects)

    export_head(anna, tmp_path, ExportStyle(suffix=suffix))
    user_object = bpy.data.objects.new("skin", bpy.data.meshes.new("skin"))
    user_object.data.materials.append(bpy.data.materials.new("skin"))
    user_image = bpy.data.images.load(str(tmp_path / "skin normal.png"))
    bpy.context.scene.collection.objects.link(user_object)
    user_object.select_set(True)
    bpy.context.view_layer.objects.active = user_object
    before = capture_state()
    submeshes = read_mesh(tmp_path / f"scan{suffix}", PathSandbox())
    after, colour_space = capture_state(), user_image.colorspace_settings.name
    bpy.data.batch_remove([user_object, user_object.data, user_object.data.materials[0], user_image])
    assert after == before
    assert colour_space == "sRGB"
    assert len(submeshes) == 2
    for material in (submesh.material for submesh in submeshes):
        assert not material.textures["diffuse"].sampling.changes_values
        assert not material.unsupported_features


def test_blend_scripts_do_not_run_even_if_preferences_allow_them(bpy, tmp_path):
    statement = f"open({str(tmp_path / 'executed')!r}, 'w').close()"
    script = bpy.data.texts.new("start.py")
    script.write(statement)
    script.use_module = True
    driven_object = bpy.data.objects.new("driven", bpy.data.meshes.new("driven"))
    driven_object["script"] = script
    driven_object.driver_add("location", 0).driver.expression = f"{statement} or 1"
    bpy.data.libraries.write(str(tmp_path / "a.blend"), {driven_object, script})
    bpy.data.batch_remove([driven_object, driven_object.data, script])
    preferences = bpy.context.preferences.filepaths
    previous_value, preferences.use_scripts_auto_execute = preferences.use_scripts_auto_execute, True
    try:
        read_mesh(tmp_path / "a.blend", PathSandbox())
    finally:
        preferences.use_scripts_auto_execute = previous_value
    assert not (tmp_path / "executed").exists()


def test_blend_material_is_evaluated_and_unsupported_nodes_are_listed(bpy, tmp_path):
    write_image(tmp_path / "a.png", np.full((4, 4, 3), 0.5))
    material = bpy.data.materials.new("skin")
    nodes, links = material.node_tree.nodes, material.node_tree.links
    image_node, hue_node, invert_node = map(
        nodes.new, ("ShaderNodeTexImage", "ShaderNodeHueSaturation", "ShaderNodeInvert")
    )
    image = image_node.image = bpy.data.images.load(str(tmp_path / "a.png"))
    image.colorspace_settings.name = "Non-Color"
    hue_node.label = "Tan"
    for node, input_name in ((hue_node, "Base Color"), (invert_node, "Roughness")):
        links.new(image_node.outputs["Color"], node.inputs["Color"])
        links.new(node.outputs[0], nodes["Principled BSDF"].inputs[input_name])
    nodes["Principled BSDF"].inputs["Coat Weight"].default_value = 0.5
    mesh = bpy.data.meshes.new("a")
    mesh.from_pydata(np.eye(3).tolist(), [], [(0, 1, 2)])
    mesh.materials.append(material)
    mesh_object = bpy.data.objects.new("a", mesh)
    bpy.data.libraries.write(str(tmp_path / "a.blend"), {mesh_object})
    bpy.data.batch_remove([mesh_object, mesh, material, image])

    (submesh,) = read_mesh(tmp_path / "a.blend", PathSandbox())
    textures = submesh.material.textures
    assert textures["diffuse"].sampling.colour_space == "linear"
    assert (textures["roughness"].sampling.gain[0], textures["roughness"].sampling.bias[0]) == (-1, 1)
    assert submesh.material.unsupported_features == ('the node "Tan"',)
    assert submesh.material.ignored_properties == ("coat",)


def test_objects_of_the_open_file_become_a_head(bpy, anna, tmp_path):
    from blender_addon.readers.selection import create_head_from_objects

    style = ExportStyle(rotation_vector=(0.0, 1.0, 2.0), unit_m=0.1)
    export_head(anna, tmp_path, style)
    existing_blocks = set(bpy.data.user_map())
    bpy.ops.wm.obj_import(filepath=str(tmp_path / "scan.obj"), up_axis="Z", forward_axis="Y")
    new_blocks = set(bpy.data.user_map()) - existing_blocks
    head = create_head_from_objects([block for block in new_blocks if isinstance(block, bpy.types.Object)])
    bpy.data.batch_remove(new_blocks)
    errors = transform_points(np.array(head.attributes["to_file"]), head.landmarks) - style.transform_to_file(
        anna.landmarks
    )
    assert style.unit_m * np.linalg.norm(errors, axis=1).max() < 0.003
    assert not head.warnings


def test_omitted_modifiers_and_curves_are_reported(bpy, tmp_path):
    mesh, curve = bpy.data.meshes.new("a"), bpy.data.curves.new("a", "CURVE")
    mesh.from_pydata(np.eye(3).tolist(), [], [(0, 1, 2)])
    mesh_object, curve_object = bpy.data.objects.new("Head", mesh), bpy.data.objects.new("Strand", curve)
    mesh_object.modifiers.new("Pores", "DISPLACE")
    bpy.data.libraries.write(str(tmp_path / "a.blend"), {mesh_object, curve_object})
    bpy.data.batch_remove([mesh_object, curve_object, mesh, curve])
    (submesh,) = read_mesh(tmp_path / "a.blend", PathSandbox())
    (warning,) = submesh.warnings
    assert 'the modifier "Pores" of "Head"' in warning
    assert 'the curve object "Strand"' in warning
