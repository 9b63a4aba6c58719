"""Conversion of Blender materials to `Material`s."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import bpy
import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.mesh_import.submesh import RGB, ColourSpace, Material, Texture, TextureKind, TextureSampling
from nirvis.heads.mesh_import.uv_transforms import select_primary_kind

from .shader_graph import ShaderEvaluator, ShaderValue, trace_uv_input

# Both are in order of preference.
_SHADER_TYPES = ("BSDF_PRINCIPLED", "BSDF_DIFFUSE", "SUBSURFACE_SCATTERING", "EMISSION", "GROUP", "OUTPUT_MATERIAL")
_INPUT_KINDS: dict[str, TextureKind] = {
    "Base Color": "diffuse",
    "Color": "diffuse",
    "Emission Color": "diffuse",
    "Alpha": "opacity",
    "Specular IOR Level": "specular",
    "Roughness": "roughness",
    "Normal": "normal",
}
_IGNORED_INPUTS = {
    "Metallic": "metallic",
    "Coat Weight": "coat",
    "Sheen Weight": "sheen",
    "Anisotropic": "anisotropy",
    "Subsurface Weight": "its own subsurface scattering",
    "Transmission Weight": "transmission",
    "Thin Film Thickness": "thin film",
}
_DEFAULT_ROUGHNESSES = (0.5, 1.0)  # Blender's and USD's, and glTF's
_DEFAULT_SPECULAR = 0.5
_DEFAULT_IORS = (1.45, 1.5)  # before and since Blender 4.0


class ConvertedMaterial(NamedTuple):
    material: Material
    uv_name: str  # the UV map that its textures use
    colour_attribute_name: str = ""


def convert_material(blender_material: Any, default_uv_name: str, path: Path) -> ConvertedMaterial:
    """Convert a material from the file `path`, or None, for a mesh whose default UV map is `default_uv_name`."""
    shader = _find_shader(blender_material)
    if shader is None:
        return ConvertedMaterial(Material(blender_material.name if blender_material else ""), default_uv_name)
    evaluator = ShaderEvaluator()
    inputs = {socket.name: evaluator.evaluate_input(socket) for socket in shader.inputs}
    is_principled = shader.type == "BSDF_PRINCIPLED"
    if is_principled:
        inputs["Specular IOR Level"] = _compute_specular(inputs)
    images = _select_images(inputs)

    unsupported = [f'the node "{shader.name}"'] if shader.type == "GROUP" else []
    for name, kind in _INPUT_KINDS.items():
        is_used = name in inputs and inputs[name] is images.get(kind, inputs[name])
        if is_used and kind != "opacity":  # glTF's alpha cutoff is approximated by blending
            unsupported += inputs[name].unsupported
    textures, uv_name, unsupported_mappings = _convert_textures(images, default_uv_name, path)
    material = Material(
        blender_material.name,
        textures,
        unsupported_features=tuple(dict.fromkeys(unsupported + unsupported_mappings)),
    )
    if is_principled:
        material = _add_constants(material, inputs, images, path)
    colour = inputs.get("Base Color") or inputs.get("Color")
    if colour is None or colour.source is None or colour.is_image:
        return ConvertedMaterial(material, uv_name)
    attribute_name = colour.source.attribute_name if colour.source.type == "ATTRIBUTE" else colour.source.layer_name
    return ConvertedMaterial(replace(material, vertex_colour_gain=_to_rgb(colour.gain)), uv_name, attribute_name)


def _find_shader(material: Any) -> Any:
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    linked_nodes = [node for node in nodes if any(socket.is_linked for socket in (*node.outputs, *node.inputs))]
    return next((node for shader_type in _SHADER_TYPES for node in linked_nodes if node.type == shader_type), None)


def _compute_specular(inputs: dict[str, ShaderValue]) -> ShaderValue:
    """Fold the IOR and the specular tint into the specular level, for which 1 reflects 8% at normal incidence."""
    level, tint, ior = inputs["Specular IOR Level"], inputs["Specular Tint"], float(inputs["IOR"].bias[0])
    scale = float(tint.bias.mean()) if tint.is_constant else 1.0
    if inputs["IOR"].is_constant and not np.isclose(ior, _DEFAULT_IORS).any():
        scale *= ((ior - 1) / (ior + 1)) ** 2 / 0.04  # Fresnel reflectance, relative to that of an IOR of 1.5
    unsupported = level.unsupported if tint.is_constant else (*level.unsupported, "its specular colour texture")
    return replace(level, gain=level.gain * scale, bias=level.bias * scale, unsupported=unsupported)


def _select_images(inputs: dict[str, ShaderValue]) -> dict[TextureKind, ShaderValue]:
    images: dict[TextureKind, ShaderValue] = {}
    for name, kind in _INPUT_KINDS.items():
        if name in inputs and inputs[name].is_image:
            images.setdefault(kind, inputs[name])
    # In a node group or an output node, the first image is assumed to be the colour.
    if not images and "Base Color" not in inputs and (values := [value for value in inputs.values() if value.is_image]):
        images["diffuse"] = values[0]
    return images


def _convert_textures(
    images: dict[TextureKind, ShaderValue], default_uv_name: str, path: Path
) -> tuple[dict[TextureKind, Texture], str, list[str]]:
    """Return the textures, the name of their UV map, and descriptions of what was omitted."""
    if not images:
        return {}, default_uv_name, []
    mappings = {kind: trace_uv_input(value.source) for kind, value in images.items()}
    primary_uv_name = mappings[select_primary_kind(images)][0] or default_uv_name
    textures, unsupported = {}, []
    for kind, value in images.items():
        uv_name, matrix, skipped_nodes = mappings[kind]
        unsupported += skipped_nodes
        if (uv_name or default_uv_name) != primary_uv_name:
            unsupported.append(f"its {kind} texture, which uses another UV map")
            textures[kind] = Texture("", path)
            continue
        if kind == "opacity" and value.unsupported:
            value = ShaderValue(value.source, value.channel)
        image = value.source.image
        sampling = TextureSampling(
            channel=None if kind in ("diffuse", "normal") else value.channel,
            gain=_to_rgb(value.gain),
            bias=_to_rgb(value.bias),
            uv_transform=(_to_rgb(matrix[0], 9), _to_rgb(matrix[1], 9)),
            is_clamped=value.source.extension != "REPEAT",
            colour_space=_get_colour_space(image, path) if kind == "diffuse" else None,
        )
        data = bytes(image.packed_file.data) if image.packed_file and image.source != "TILED" else None
        name = bpy.path.abspath(image.filepath, library=image.library) if image.filepath else image.name
        textures[kind] = Texture(name, path, data, sampling)
    return textures, primary_uv_name, unsupported


def _get_colour_space(image: Any, path: Path) -> ColourSpace | None:
    """Blender assigns sRGB to any integer image regardless of its metadata, so that value is not a declaration."""
    if path.suffix.lower() in (".glb", ".gltf"):
        return "srgb"  # glTF 2.0 requires this, and that the image's own metadata be ignored
    settings = image.colorspace_settings
    is_linear = settings.is_data or settings.name == "Linear Rec.709"
    return "linear" if is_linear and path.suffix.lower() != ".fbx" else None  # FBX has no colour spaces


def _add_constants(
    material: Material, inputs: dict[str, ShaderValue], images: dict[TextureKind, ShaderValue], path: Path
) -> Material:
    def get_constant(name: str, *defaults: float) -> float | None:
        value = float(inputs[name].bias.mean())
        return value if inputs[name].is_constant and not np.isclose(value, defaults).any() else None

    ignored = [label for name, label in _IGNORED_INPUTS.items() if inputs[name].source or inputs[name].bias.any()]
    emission = inputs["Emission Color"]
    is_emissive = inputs["Emission Strength"].bias.any() and (emission.source or emission.bias.any())
    if is_emissive and emission is not images.get("diffuse"):
        ignored.append("emission")
    is_phong = path.suffix.lower() == ".fbx"  # Blender derives these constants from arbitrary Phong parameters
    return replace(
        material,
        colour=_to_rgb(inputs["Base Color"].bias) if inputs["Base Color"].is_constant else None,
        is_transparent=0 < (get_constant("Alpha") or 0) < 0.5 or (get_constant("Transmission Weight") or 0) > 0.5,
        roughness=None if is_phong else get_constant("Roughness", *_DEFAULT_ROUGHNESSES),
        specular=None if is_phong else get_constant("Specular IOR Level", _DEFAULT_SPECULAR),
        ignored_properties=tuple(ignored),
    )


def _to_rgb(values: Array, decimals: int = 6) -> RGB:
    first, second, third = values.round(decimals).tolist()
    return first, second, third
