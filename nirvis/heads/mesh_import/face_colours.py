"""Measurement of the skin colour, the lip colour and the irises in a head's diffuse textures."""

from dataclasses import dataclass

import numpy as np

from nirvis.heads.head import Array, MaterialType, Part
from nirvis.heads.procedural.template import load_template
from nirvis.io.images import LUMINANCE_WEIGHTS

from .face_masks import FaceMasks, FaceView

# The 100 subjects of NIST's Reference Data Set of Human Skin Reflectance (Cooksey, Allen and Tsai, 2017) reflect 0.11
# to 0.42 at 550 nm. The margins are our own, for darker skin and for textures with baked lighting.
_PLAUSIBLE_SKIN_LUMINANCE = (0.02, 0.58)
_CLOSED_LID_SAG_M = 0.004  # of the middle of the lash line, below the eye's corners
_MIN_IRIS_LOG_CONTRAST = 0.35


@dataclass(frozen=True, eq=False)
class FaceColours:
    skin: Array  # (3,) linear RGB
    lip_redness: float  # `compute_redness` of the lips, minus that of the skin
    iris_centres: list[Array | None]  # the (x, z) of each; None for a closed eye
    closed_eye_offset: float  # if the eyes are closed, the Z of their corners relative to the fitted landmarks

    @property
    def has_open_eyes(self) -> bool:
        return any(centre is not None for centre in self.iris_centres)


def compute_redness(colours: Array) -> Array:
    """Return the log ratio of red to green."""
    return np.log((colours[..., 0] + 0.005) / (colours[..., 1] + 0.005))


def is_plausible_skin(albedo: Array) -> bool:
    """Return True if the linear RGB `albedo` has a luminance that skin can have, and is not bluish."""
    minimum, maximum = _PLAUSIBLE_SKIN_LUMINANCE
    return bool(minimum <= albedo @ LUMINANCE_WEIGHTS <= maximum and albedo[2] <= 1.05 * albedo[0])


def measure_face_colours(parts: list[Part], masks: FaceMasks) -> FaceColours:
    parts = [part for part in parts if part.material_type in (MaterialType.SKIN, MaterialType.EYE)]
    views = [FaceView.from_mesh(part.mesh) for part in parts]
    front_part_ids = np.argmax([view.raster.scatter_to_image(1 - view.points[:, 1]) for view in views], axis=0)
    point_arrays, colour_arrays = [], []
    for part_id, (part, view) in enumerate(zip(parts, views, strict=True)):
        visible_mask = (front_part_ids == part_id)[view.raster.coverage_mask]
        point_arrays.append(view.points[visible_mask])
        colour_arrays.append(view.sample_texture(part.textures.diffuse)[visible_mask])
    points, colours = np.concatenate(point_arrays), np.concatenate(colour_arrays)

    skin_mask, lip_mask = masks.select_bare_skin(points) > 0.5, masks.select_lips(points, 6) > 0.5
    skin = np.median(colours[skin_mask], axis=0) if skin_mask.any() else parts[0].textures.diffuse.mean(axis=(0, 1))
    lip_redness = 0.0
    if lip_mask.any():
        lip_redness = float(np.percentile(compute_redness(colours[lip_mask]), 65) - compute_redness(skin))
    log_brightness = np.log(colours[:, :2].mean(axis=1) + 0.01)
    iris_centres = [_detect_iris(points[:, ::2], log_brightness, eye[::2]) for eye in masks.landmarks[:2]]
    closed_eye_offset = _measure_closed_eye_offset(masks.compute_eye_offsets(points), log_brightness, masks)
    return FaceColours(skin, lip_redness, iris_centres, closed_eye_offset)


def _detect_iris(points: Array, log_brightness: Array, eye: Array) -> Array | None:
    """Search near `eye` for a dark disc with brighter sides. The lash line of a closed eye is dark at the sides too."""
    near_mask = np.linalg.norm(points - eye, axis=1) < 0.018
    steps = np.arange(-5, 6) / 1000
    centres = eye + np.stack(np.meshgrid(steps, steps[1:-1]), axis=-1).reshape(-1, 2)
    x, z = (points[near_mask] - centres[:, None]).transpose(2, 0, 1)
    band_mask = np.abs(z) < 0.003
    zone_masks = [band_mask & (np.hypot(x, z) < 0.0042)]
    zone_masks += [band_mask & (np.abs(sign * x - 0.008) < 0.0017) for sign in (-1, 1)]
    disc, left, right = (mask @ log_brightness[near_mask] / np.maximum(mask.sum(axis=1), 1) for mask in zone_masks)
    contrast = (left + right + np.minimum(left, right)) / 3 - disc
    contrast[np.min([mask.sum(axis=1) for mask in zone_masks], axis=0) < 4] = 0
    if contrast.max() < _MIN_IRIS_LOG_CONTRAST:
        return None
    return np.average(centres, axis=0, weights=np.maximum(contrast - 0.8 * contrast.max(), 0))


def _measure_closed_eye_offset(eye_offsets: Array, log_brightness: Array, masks: FaceMasks) -> float:
    """The fit treats a closed lid as the eyeball under it, so the eye's corners are located from the dark lash line."""
    heights = np.arange(-13, 2) / 1000
    row_masks = (np.abs(eye_offsets[:, 0]) < 0.008) & (np.abs(eye_offsets[:, 2] - heights[:, None]) < 0.001)
    profile = row_masks @ log_brightness / np.maximum(row_masks.sum(axis=1), 1)
    darkest_index, median = int(profile.argmin()), np.median(profile)
    if row_masks.any(axis=1).all() and 0 < darkest_index < len(heights) - 1 and median - profile[darkest_index] > 0.05:
        lash_height = np.average(heights, weights=np.maximum((median + profile[darkest_index]) / 2 - profile, 0))
        return min(float(lash_height) + _CLOSED_LID_SAG_M, 0)
    lower_lid_vertices = masks.fitted_shape[load_template().eye_margins[:, 16:-1]]
    return float(lower_lid_vertices[..., 2].mean())
