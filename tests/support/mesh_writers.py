"""Writers of mesh and image files, independent of the readers under test.

A mesh writer takes a path and a list of (part, texture paths by kind) pairs.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from blender_addon.startup import start_blender
from nirvis.geometry.uv import sample_texture
from nirvis.heads.head import Array, Part
from nirvis.io.images import encode_srgb, quantize_image

from .exr import write_exr

type TexturedPart = tuple[Part, dict[str, Path]]

_MTL_STATEMENTS = {
    "albedo": "map_Kd",
    "spec": "map_Ks",
    "gloss": "map_Ns",
    "roughness": "map_Pr",
    "normal": "map_Bump -bm 1",
}
# A gloss texture has no input, so the importer must find it by name.
_SHADER_INPUTS = {"albedo": "Base Color", "spec": "Specular IOR Level", "roughness": "Roughness", "normal": "Normal"}


def write_image(path: Path, image: Array, dtype: type = np.uint8) -> None:
    """Write a grey or RGB `image` from 0 to 1. `dtype` applies to the formats other than EXR and TGA."""
    bgr = image[..., ::-1] if image.ndim == 3 else image
    if path.suffix == ".exr":
        write_exr(path, image)
    elif path.suffix == ".tga":
        image_type, bits_per_pixel = (2, 24) if image.ndim == 3 else (3, 8)
        header = np.array([0, image_type, 0, 0, 0, 0, *image.shape[1::-1], bits_per_pixel], "<u2")
        path.write_bytes(header.tobytes() + quantize_image(bgr[::-1]).tobytes())
    else:
        path.write_bytes(cv2.imencode(path.suffix, quantize_image(bgr, dtype))[1].tobytes())


def write_obj(path: Path, parts: list[TexturedPart]) -> None:
    """Write an OBJ file, and an MTL file if any part has textures."""
    blocks, library, first_indices = [f"mtllib {path.stem}.mtl\n"], "", np.ones(2, int)
    for part, texture_paths in parts:
        uvs, uv_indices = np.unique(part.mesh.uvs.reshape(-1, 2) @ (1, 1j), return_inverse=True)
        faces = np.stack([part.mesh.triangles, uv_indices.reshape(-1, 3)], axis=2) + first_indices
        blocks += [
            f"usemtl {part.material_type}\n",
            format_rows("v %.8g %.8g %.8g\n", part.mesh.vertices),
            format_rows("vt %.6f %.6f\n", np.stack([uvs.real, uvs.imag], 1)),
            format_rows("f %d/%d %d/%d %d/%d\n", faces),
        ]
        library += f"newmtl {part.material_type}\n"
        library += "".join(f"{_MTL_STATEMENTS[kind]} {file.name}\n" for kind, file in texture_paths.items())
        first_indices += len(part.mesh.vertices), len(uvs)
    path.write_text("".join(blocks))
    if any(texture_paths for _, texture_paths in parts):
        path.with_suffix(".mtl").write_text(library)


def format_rows(template: str, values: Array) -> str:
    return (template * len(values)) % tuple(values.ravel().tolist())


def sample_vertex_colours(part: Part) -> Array:
    """Return the (N, 3) sRGB values of the diffuse texture at the vertices of `part`."""
    colours = np.zeros(part.mesh.vertices.shape, np.float32)
    colours[part.mesh.triangles.ravel()] = sample_texture(part.textures.diffuse, part.mesh.uvs.reshape(-1, 2))
    return encode_srgb(colours)


def write_ply(path: Path, parts: list[TexturedPart], vertex_colours: bool = False) -> None:
    """Write one part in MeshLab's binary layout, with either UVs or `vertex_colours`."""
    ((part, texture_paths),) = parts
    mesh = part.mesh
    vertex_fields: list[tuple] = [("xyz", "<f4", 3)]
    face_fields: list[tuple] = [("index_count", "u1"), ("indices", "<i4", 3)]
    vertex_properties = [f"property float {axis}" for axis in "xyz"]
    face_properties = ["property list uchar int vertex_indices"]
    if vertex_colours:
        vertex_fields += [("rgb", "u1", 3)]
        vertex_properties += [f"property uchar {name}" for name in ("red", "green", "blue")]
    else:
        face_fields += [("uv_count", "u1"), ("uvs", "<f4", 6)]
        face_properties += ["property list uchar float texcoord"]
    vertices, faces = np.zeros(len(mesh.vertices), vertex_fields), np.zeros(len(mesh.triangles), face_fields)
    vertices["xyz"], faces["index_count"], faces["indices"] = mesh.vertices, 3, mesh.triangles
    if vertex_colours:
        vertices["rgb"] = quantize_image(sample_vertex_colours(part))
    else:
        faces["uv_count"], faces["uvs"] = 6, mesh.uvs.reshape(-1, 6)
    header = ["ply", "format binary_little_endian 1.0"]
    if texture_paths:
        header.append(f"comment TextureFile {texture_paths['albedo'].name}")
    header += [f"element vertex {len(vertices)}", *vertex_properties, f"element face {len(faces)}", *face_properties]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + vertices.tobytes() + faces.tobytes())


def write_with_blender(path: Path, parts: list[TexturedPart]) -> None:
    """Export a scene of `parts`, a camera and a lamp in the format of `path`."""
    start_blender()
    import bpy

    operators: Any = bpy.ops
    window: Any = bpy.context.window
    scene, previous_scene = bpy.data.scenes.new("export"), window.scene
    blocks: list[Any] = [scene]
    object_data: list[Any] = []
    for part, texture_paths in parts:
        mesh: Any = bpy.data.meshes.new(str(part.material_type))
        mesh.from_pydata(part.mesh.vertices.tolist(), [], part.mesh.triangles.tolist())
        mesh.uv_layers.new().uv.foreach_set("vector", part.mesh.uvs.astype(np.float32).ravel())
        material, images = _create_material(str(part.material_type), texture_paths)
        mesh.materials.append(material)
        object_data.append(mesh)
        blocks += [material, *images]
    object_data += [bpy.data.cameras.new("Camera"), bpy.data.lights.new("Lamp", "POINT")]
    objects = [bpy.data.objects.new(data.name, data) for data in object_data]
    for blender_object in objects:
        scene.collection.objects.link(blender_object)
    window.scene = scene
    try:
        if path.suffix == ".blend":
            bpy.data.libraries.write(str(path), set(objects))
        elif path.suffix == ".fbx":
            operators.export_scene.fbx(filepath=str(path), path_mode="ABSOLUTE", bake_anim=False)
        elif path.suffix in (".glb", ".gltf"):
            export_format = "GLB" if path.suffix == ".glb" else "GLTF_SEPARATE"
            operators.export_scene.gltf(
                filepath=str(path), export_format=export_format, use_active_scene=True, export_cameras=True
            )
        else:
            textures_mode = "NEW" if path.suffix == ".usdz" else "KEEP"
            operators.wm.usd_export(filepath=str(path), export_textures_mode=textures_mode)
    finally:
        window.scene = previous_scene
        bpy.data.batch_remove([*blocks, *object_data, *objects])


def _create_material(name: str, texture_paths: dict[str, Path]) -> tuple[Any, list[Any]]:
    """Return a material and its images."""
    import bpy

    material: Any = bpy.data.materials.new(name)
    nodes, links = material.node_tree.nodes, material.node_tree.links
    images = []
    for kind in texture_paths.keys() & _SHADER_INPUTS.keys():
        node = nodes.new("ShaderNodeTexImage")
        node.image = bpy.data.images.load(str(texture_paths[kind]))
        images.append(node.image)
        if kind != "albedo":
            node.image.colorspace_settings.name = "Non-Color"
        if kind == "normal":
            links.new(node.outputs[0], (node := nodes.new("ShaderNodeNormalMap")).inputs["Color"])
        links.new(node.outputs[0], nodes["Principled BSDF"].inputs[_SHADER_INPUTS[kind]])
    return material, images
