"""Construction of a `Part` from its texture files, vertex colours, material constants and defaults."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nirvis.geometry.uv import sample_texture
from nirvis.heads.head import Array, MaterialTextures, MaterialType, Part, make_constant_texture

from . import naming
from .classification import are_hair_cards
from .colour_encoding import COLOUR_ENCODINGS
from .default_colours import choose_constant_albedo, paint_default_face
from .face_colours import is_plausible_skin
from .partitioning import UntexturedPart
from .texture_loader import PLAUSIBLE_SKIN_SPECULAR, TextureContext, TextureLoader
from .unwrap import bake_vertex_colours, unwrap_mesh

_DEFAULT_CONSTANTS = {  # chosen by eye; skin has the defaults of `MaterialTextures`
    MaterialType.EYE: {"roughness": 0.12},
    MaterialType.TEETH: {"roughness": 0.3},
    MaterialType.LENS: {"roughness": 0.03, "specular": 0.5},
    MaterialType.HAIR: {"roughness": 0.55, "specular": 0.15},
    MaterialType.CLOTHES: {"roughness": 0.9, "specular": 0.1},
}


def build_part(part: UntexturedPart, context: TextureContext, face_albedo: Array | None, path: Path) -> Part | None:
    """Return the textured part, or None for uncoloured eyeballs and opaque lash cards, which would spoil the face.

    Args:
        part: The geometry and the texture files.
        context: The state that the parts of the head share.
        face_albedo: The albedo for skin that has no colour, or None if `part` is the face.
        path: The mesh file, for messages.
    """
    report, label, material_type = context.report, part.name.capitalize(), part.material_type
    loader = TextureLoader(context, part.mesh, part.texture_files, part.is_face)
    textures = loader.load_textures(label)
    mesh = loader.mesh
    if material_type is MaterialType.EYE and "opacity" in textures:
        opaque_mask = sample_texture(textures.pop("opacity"), mesh.uvs.mean(axis=1)) > 0.5
        if opaque_mask.any():  # removes the cornea
            mesh = replace(mesh, triangles=mesh.triangles[opaque_mask], uvs=mesh.uvs[opaque_mask])

    # Without textures, the UDIM tiles of a face overlap, so lips that are painted in one would appear in all.
    if part.vertex_colours is not None or not part.submesh.has_uvs or (part.is_face and not textures):
        if textures:
            report.warnings.append(
                f"{path}: the {part.name} has vertex colours and no diffuse texture, so it was unwrapped again and "
                f"these textures were not used: {', '.join(textures)}."
            )
        uvs, distances = unwrap_mesh(mesh, material_type is MaterialType.EYE)
        mesh, textures = replace(mesh, uvs=uvs), {}
        if part.vertex_colours is not None:
            colours = _decode_vertex_colours(part, part.vertex_colours, context, path)
            textures["diffuse"] = bake_vertex_colours(mesh, distances, colours)
            report.notes.append(f"{label}, diffuse: vertex colours.")

    source_name = f"{part.submesh.name} {part.submesh.material.name}".strip()
    is_lash_or_brow = not naming.LASH_AND_BROW_TOKENS.isdisjoint(naming.tokenize_name(source_name))
    is_opaque_hair = material_type is MaterialType.HAIR and "opacity" not in textures
    if is_lash_or_brow and is_opaque_hair and are_hair_cards(mesh.vertices, mesh.triangles):
        report.notes.append(f"Excluded as hair cards without an opacity texture: {source_name}.")
        return None

    if "diffuse" not in textures:
        if material_type is MaterialType.EYE:
            return None
        albedo = choose_constant_albedo(material_type, part.submesh.material.colour)
        if part.is_face:
            textures["diffuse"] = paint_default_face(mesh, albedo, context.masks)
            fix = "Set maps.diffuse in head.toml" if part.submesh.has_uvs else "Export it with UVs or vertex colours"
            report.warnings.append(f"{path} has no colour, so it gets a uniform skin tone. {fix}.")
        elif material_type is MaterialType.SKIN and face_albedo is not None:
            textures["diffuse"] = make_constant_texture(*face_albedo)
        else:
            textures["diffuse"] = make_constant_texture(*albedo)

    constants = {field: value for field, value in _get_material_constants(part).items() if field not in textures}
    report.notes.extend(f"{label}, {field}: {value:.2g}, from the material." for field, value in constants.items())
    default_fields = [field for field in ("specular", "roughness", "normal") if field not in textures | constants]
    if part.is_face and default_fields:
        report.notes.append(f"{label}: defaults for {', '.join(default_fields)}.")
    for field, value in (_DEFAULT_CONSTANTS.get(material_type, {}) | constants).items():
        textures.setdefault(field, make_constant_texture(value))
    return Part(part.name, material_type, mesh, MaterialTextures(**textures, regions={}))


def _get_material_constants(part: UntexturedPart) -> dict[str, float]:
    material = part.submesh.material
    constants = {"roughness": material.roughness, "specular": material.specular}
    minimum, maximum = PLAUSIBLE_SKIN_SPECULAR
    if part.material_type is MaterialType.SKIN and not minimum < (material.specular or 0) < maximum:
        del constants["specular"]
    return {field: float(np.clip(value, 0, 1)) for field, value in constants.items() if value is not None}


def _decode_vertex_colours(part: UntexturedPart, colours: Array, context: TextureContext, path: Path) -> Array:
    """Return linear colours. Many tools write sRGB values to glTF's COLOR_0, which is specified to be linear."""
    if context.overrides.colour_space is None and part.is_face and part.submesh.colour_space == "linear":
        skin_mask = context.masks.select_bare_skin(part.mesh.vertices) > 0.5
        skin = np.median(colours[skin_mask] if skin_mask.any() else colours, axis=0, keepdims=True)
        if not is_plausible_skin(skin[0]) and is_plausible_skin(COLOUR_ENCODINGS["srgb"].decode_colours(skin)[0]):
            context.vertex_colour_space = "srgb"
            context.report.warnings.append(
                f"The vertex colours of {path} are declared linear, which gives an implausible skin albedo, so they "
                "were decoded as sRGB. Set colour_space in head.toml to confirm or override this."
            )
    encoding = COLOUR_ENCODINGS[context.vertex_colour_space or part.submesh.colour_space]
    gain = np.array(part.submesh.material.vertex_colour_gain, np.float32)
    return np.clip(encoding.decode_colours(colours) * gain, 0, 1)
