"""Shader nodes for the directional effects of `NirTextures`: the glint, the bright pupil and edge darkening."""

from typing import Any

from nirvis.engines.constants import MAX_F0
from nirvis.optics.nir import CORNEA_ROUGHNESS, CORNEA_SPECULAR_GAIN, NirTextures

from .nodes import NodeTreeBuilder

_PUPIL_ALBEDO_PROPERTY, _FLOOD_FRACTION_PROPERTY = "nirvis_pupil_albedo", "nirvis_flood_fraction"
_SPECULAR = "Specular IOR Level"
_GLINT_SIGMA_RAD = 0.11  # of the cornea's normal, which is 0.85 mm on its surface; our own choice
_DENOISER_GAIN = 2.0  # the denoiser still spreads the spot; this brings its peak near that of the batch engine
_CORNEA_ROW, _FACING_ROW, _GLINT_ROW, _PUPIL_ROW = range(7, 11)  # of the node editor's grid


def set_shot_properties(mesh_object: Any, pupil_albedo: float, flood_fraction: float) -> None:
    """Store these fields of a `PreparedShot` on the object, where the nodes read them."""
    mesh_object[_PUPIL_ALBEDO_PROPERTY], mesh_object[_FLOOD_FRACTION_PROPERTY] = pupil_albedo, flood_fraction


def add_nir_effects(
    builder: NodeTreeBuilder, nir: NirTextures, inputs: dict[str, Any], resolves_glint: bool
) -> dict[str, Any]:
    """Return the Principled BSDF's `inputs` with the effects of `nir`."""
    color, specular, roughness = inputs["Base Color"], inputs[_SPECULAR], inputs["Roughness"]
    albedo, gain = color[0] if isinstance(color, tuple) else color, nir.specular_gain
    normal = {"Normal": inputs["Normal"]} if "Normal" in inputs else {}
    facing = builder.add_node("LayerWeight", "NIR facing", (0, _FACING_ROW), {"Blend": 0.5, **normal}).outputs["Facing"]
    if nir.pupil is not None:
        pupil = builder.add_texture("Pupil", _PUPIL_ROW, nir.pupil)
        pupil_albedo = _add_property(builder, _PUPIL_ALBEDO_PROPERTY, (1, _PUPIL_ROW))
        albedo = builder.add_math("Bright pupil", (2, _PUPIL_ROW), "MULTIPLY_ADD", pupil, pupil_albedo, albedo)
    if nir.cornea is not None:
        cornea = builder.add_texture("Cornea", _CORNEA_ROW, nir.cornea)
        roughness = builder.add_mix("Cornea roughness", (1, _CORNEA_ROW), cornea, roughness, CORNEA_ROUGHNESS)
        cornea_gain = CORNEA_SPECULAR_GAIN if resolves_glint else 0.0
        gain = builder.add_mix("Cornea specular gain", (2, _CORNEA_ROW), cornea, gain, cornea_gain)
        if not resolves_glint:
            albedo = _add_glint_albedo(builder, albedo, facing, [cornea, specular])
    if nir.edge_darkening:
        edge_gain = builder.add_math("Edge gain", (1, _FACING_ROW), "MULTIPLY_ADD", facing, -nir.edge_darkening, 1.0)
        albedo = builder.add_math("Edge darkening", (2, _FACING_ROW), "MULTIPLY", albedo, edge_gain)
    specular = builder.add_math("NIR specular", (3, _CORNEA_ROW), "MULTIPLY", specular, gain)
    color = color if isinstance(albedo, float) else albedo  # a constant that no node changed remains an RGBA tuple
    return inputs | {"Base Color": color, _SPECULAR: specular, "Roughness": roughness}


def _add_glint_albedo(builder: NodeTreeBuilder, albedo: Any, facing: Any, factors: list[Any]) -> Any:
    """Return `albedo` plus a spot where the cornea faces the camera, in place of the specular glint.

    Few samples hit a specular glint, and the denoiser removes those as fireflies, whereas it preserves the albedo.
    A mirror of reflectance F equals an albedo of πF/4 integrated over its normals, so a Gaussian peaks at F/(8σ²).
    """
    exponent = builder.add_math("Glint exponent", (0, _GLINT_ROW), "MULTIPLY", facing, -(_GLINT_SIGMA_RAD**-2))
    spot = builder.add_math("Glint", (1, _GLINT_ROW), "EXPONENT", exponent)
    flood_fraction = _add_property(builder, _FLOOD_FRACTION_PROPERTY, (3, _PUPIL_ROW))
    for index, factor in enumerate([*factors, flood_fraction]):
        spot = builder.add_math(f"Glint factor {index + 1}", (2 + index, _GLINT_ROW), "MULTIPLY", spot, factor)
    peak = _DENOISER_GAIN * CORNEA_SPECULAR_GAIN * MAX_F0 / (8 * _GLINT_SIGMA_RAD**2)
    return builder.add_math("Glint albedo", (5, _GLINT_ROW), "MULTIPLY_ADD", spot, peak, albedo)


def _add_property(builder: NodeTreeBuilder, name: str, grid_position: tuple[int, int]) -> Any:
    node = builder.add_node("Attribute", name, grid_position, {}, attribute_type="OBJECT", attribute_name=name)
    return node.outputs[2]
