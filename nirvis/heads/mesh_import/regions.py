"""Segmentation of the brows, hair, lips and eyes in diffuse textures, because they differ from skin in NIR."""

from dataclasses import replace

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.raster import rasterize_uvs
from nirvis.heads.head import Array, MaterialType, Part, Region
from nirvis.io.images import resize_image

from .face_colours import FaceColours, compute_redness
from .face_masks import FaceMasks

_IRIS_RADIUS_M, _PUPIL_RADIUS_M = 0.0059, 0.0019
_MAX_SIDE = 768


def add_regions(parts: list[Part], masks: FaceMasks, face_colours: FaceColours) -> list[Part]:
    """Return `parts`, with regions added to each textured skin or eye part that has none."""
    has_eyeballs = any(part.material_type is MaterialType.EYE for part in parts)

    def add_part_regions(part: Part) -> Part:
        is_segmentable = part.material_type in (MaterialType.SKIN, MaterialType.EYE) and len(part.textures.diffuse) > 1
        if not is_segmentable or part.textures.regions:
            return part
        contains_eyes = part.material_type is MaterialType.EYE or not has_eyeballs
        regions = _segment_part(part, masks, face_colours, contains_eyes)
        return replace(part, textures=replace(part.textures, regions=regions))

    return list(map(add_part_regions, parts))


def select_iris_and_pupil(radii: Array) -> tuple[Array, Array]:
    """Return soft masks of the iris, including the pupil, and of the pupil, at `radii` metres from their centre."""
    iris_disc = smoothstep(radii, _IRIS_RADIUS_M + 0.0004, _IRIS_RADIUS_M - 0.0004)
    return iris_disc, smoothstep(radii, _PUPIL_RADIUS_M + 0.0003, _PUPIL_RADIUS_M - 0.0003)


def _segment_part(part: Part, masks: FaceMasks, face_colours: FaceColours, contains_eyes: bool) -> dict[Region, Array]:
    mesh, diffuse, is_eyeball = part.mesh, part.textures.diffuse, part.material_type is MaterialType.EYE
    shape = min(len(diffuse), _MAX_SIDE), min(diffuse.shape[1], _MAX_SIDE)
    # Where the UVs of eyeballs overlap, the frontmost surface determines the region.
    layout = rasterize_uvs(mesh.uvs, shape, -mesh.vertices[mesh.triangles, 1] if is_eyeball else None)
    points = layout.interpolate_attributes(mesh.vertices[mesh.triangles[layout.triangle_indices]])
    colours = resize_image(diffuse, shape)[layout.coverage_mask]
    regions = {}
    if contains_eyes and face_colours.has_open_eyes:
        regions = _segment_eyes(points, colours, is_eyeball, masks, face_colours)
    if not is_eyeball:
        non_eye_weights = 1 - sum(regions.values(), np.zeros(len(points)))
        regions |= _segment_skin(points, colours, non_eye_weights, masks, face_colours)
    return {region: layout.scatter_to_image(weights.astype(np.float32)) for region, weights in regions.items()}


def _segment_eyes(
    points: Array, colours: Array, is_eyeball: bool, masks: FaceMasks, face_colours: FaceColours
) -> dict[Region, Array]:
    radii = np.full(len(points), np.inf)
    for centre in face_colours.iris_centres:
        if centre is not None:
            side_mask = (points[:, 0] * centre[0] > 0) & (points[:, 1] < 0.012)
            radii[side_mask] = np.linalg.norm(points[side_mask, ::2] - centre, axis=1)
    if not np.isfinite(radii).any():
        return {}
    iris_disc, pupil = select_iris_and_pupil(radii)
    if is_eyeball:
        return {Region.PUPIL: pupil, Region.IRIS: iris_disc - pupil, Region.SCLERA: 1 - iris_disc}

    # The lids cover part of each disc, and are recognized by having the skin's colour.
    opening = masks.select_eyes(points) * (radii < 0.02)
    opening_mask, skin = opening > 0, face_colours.skin
    eye_colours, iris, sclera = colours[opening_mask], np.zeros_like(opening), np.zeros_like(opening)
    log_ratios = np.log((eye_colours + 0.01) / (skin + 0.01))
    iris[opening_mask] = smoothstep(np.abs(log_ratios).max(axis=1), 0.15, 0.5)
    neutrality = smoothstep(compute_redness(eye_colours) / max(compute_redness(skin), 0.1), 0.85, 0.5)
    sclera[opening_mask] = neutrality * smoothstep(eye_colours[:, 1] / (skin[1] + 1e-6), 0.3, 0.6)
    iris *= (iris_disc - pupil) * masks.select_ellipse(points, (0, 0.0005), (0.015, 0.005))
    return {Region.PUPIL: pupil, Region.IRIS: iris, Region.SCLERA: (1 - iris_disc) * opening * sclera}


def _segment_skin(
    points: Array, colours: Array, non_eye_weights: Array, masks: FaceMasks, face_colours: FaceColours
) -> dict[Region, Array]:
    if face_colours.lip_redness > 0.15:  # colour then locates the border more accurately than the fitted shape does
        redness = (compute_redness(colours) - compute_redness(face_colours.skin)) / face_colours.lip_redness
        lips = masks.select_lips(points, 11) * smoothstep(redness, 0.25, 0.7)
    else:
        lips = masks.select_lips(points)
    darkness = 1 - colours[:, 0] / max(face_colours.skin[0], 1e-3)
    hair = smoothstep(darkness, 0.15, 0.8) * (1 - lips) * non_eye_weights
    brows = masks.select_brows(points)
    # On the nose, the cheeks and under the eyes, darkness is shadow or pigment, not hair.
    nose = smoothstep(np.linalg.norm(points - masks.landmarks[2] - (0, 0.008, 0), axis=1), 0.02, 0.016)
    hairless = np.maximum(masks.select_ellipse(points, (-0.008, -0.022), (0.03, 0.016)), nose)
    shadow = np.maximum(nose, masks.select_lips(points, 3.5)) * smoothstep(darkness, 0.5, 0.85)
    if not face_colours.has_open_eyes:  # the lashes of closed eyes are too thin to be dark in a texture
        lashes = masks.select_ellipse(points, (0, face_colours.closed_eye_offset - 0.002), (0.017, 0.006))
        shadow = np.maximum(shadow, lashes * smoothstep(darkness, 0.03, 0.2))
    beard = hair * (1 - brows) * (1 - hairless)
    return {Region.BROWS: hair * brows, Region.HAIR: beard, Region.LIPS: lips, Region.SHADOW: shadow}
