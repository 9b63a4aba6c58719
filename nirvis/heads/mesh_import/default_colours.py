"""Colours for parts that have neither a diffuse texture nor vertex colours. All were chosen by eye."""

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.geometry.raster import rasterize_uvs
from nirvis.heads.head import Array, MaterialType, Mesh

from .eye_openings import detect_eye_openings
from .face_masks import FaceMasks
from .fill_meshes import BROWN_IRIS_ALBEDO
from .regions import select_iris_and_pupil

_DEFAULT_ALBEDOS = {
    MaterialType.SKIN: (0.45, 0.28, 0.2),
    MaterialType.HAIR: (0.03, 0.02, 0.015),
    MaterialType.TEETH: (0.6, 0.55, 0.45),
    MaterialType.GLASSES: (0.02, 0.02, 0.02),
    MaterialType.LENS: (1.0, 1.0, 1.0),
    MaterialType.CLOTHES: (0.15, 0.17, 0.22),
}
_BROW_ABSORPTION, _LIP_ABSORPTION = 0.62, (0.12, 0.28, 0.22)
_SCLERA_ALBEDO, _PUPIL_ALBEDO = (0.5, 0.46, 0.44), 0.003
_TEXTURE_SIDE = 512


def choose_constant_albedo(material_type: MaterialType, material_colour: tuple[float, ...] | None) -> tuple[float, ...]:
    """Return `material_colour`, or a default if it is missing or looks like an exporter's placeholder."""
    if material_colour is None or max(material_colour) > 1:
        return _DEFAULT_ALBEDOS[material_type]
    red, green, blue = material_colour
    if material_type is MaterialType.SKIN:
        is_placeholder = not (red > 0.03 and 0.3 < green / red < 0.85 and blue < green)
    else:
        is_placeholder = bool(np.ptp(material_colour) < 0.01 and red > 0.45)
    return _DEFAULT_ALBEDOS[material_type] if is_placeholder else material_colour


def paint_default_face(mesh: Mesh, skin_albedo: tuple[float, ...], masks: FaceMasks) -> Array:
    """Return a diffuse texture with brows, lips and any open eyes. Under a flood, a uniform face has no features."""
    layout = rasterize_uvs(mesh.uvs, (_TEXTURE_SIDE, _TEXTURE_SIDE), -mesh.vertices[mesh.triangles, 1])
    points = layout.interpolate_attributes(mesh.vertices[mesh.triangles[layout.triangle_indices]])
    x_mm, y_mm, z_mm = 1000 * masks.compute_eye_offsets(points).T
    brows = (
        compute_gaussian_falloff(z_mm, 18 - (x_mm - 4) ** 2 / 110, 3.5)
        * smoothstep(np.abs(x_mm - 1), 25, 17)
        * (y_mm < 35)
    )
    absorption = _BROW_ABSORPTION * brows[:, None] + masks.select_lips(points)[:, None] * _LIP_ABSORPTION
    texture = ((1 - layout.scatter_to_image(absorption)) * skin_albedo).astype(np.float32)
    for opening in detect_eye_openings(mesh, masks.landmarks):
        iris_disc, pupil = select_iris_and_pupil(np.linalg.norm(points[:, ::2] - opening.iris_centre_m, axis=1))
        eye_colours = (
            np.outer(1 - iris_disc, _SCLERA_ALBEDO)
            + np.outer(iris_disc - pupil, BROWN_IRIS_ALBEDO)
            + pupil[:, None] * _PUPIL_ALBEDO
        )
        weights = opening.select_points(points)[:, None]
        texture[layout.coverage_mask] += weights * (eye_colours - texture[layout.coverage_mask])
    return texture
