"""Segmentation masks, rasterized from the same meshes, textures and camera as the images."""

from enum import IntEnum

import cv2
import numpy as np

from nirvis.geometry.uv import sample_texture
from nirvis.heads.head import Array, Head, MaterialType, Part, Region
from nirvis.optics.camera import PinholeCamera

from .appearance import Appearance, get_accessory_names, get_visible_parts
from .surface_raster import rasterize_parts

_SUPERSAMPLING = 2  # per axis, so that thin geometry such as hair counts by its area


class MaskLabel(IntEnum):
    """The pixel values of a mask."""

    BACKGROUND = 0
    SKIN = 1
    EYES = 2
    BROWS = 3
    LIPS = 4
    HAIR = 5  # scalp, beard and lashes
    GLASSES = 6  # the frame; a surface behind a lens keeps its own label
    MOUTH = 7
    CLOTHES = 8
    CAP = 9
    HAT = 10
    HEAD_SCARF = 11
    MEDICAL_MASK = 12
    SUNGLASSES = 13  # the frame and the lenses


_MATERIAL_LABELS = {
    MaterialType.SKIN: MaskLabel.SKIN,
    MaterialType.EYE: MaskLabel.EYES,
    MaterialType.HAIR: MaskLabel.HAIR,
    MaterialType.TEETH: MaskLabel.MOUTH,
    MaterialType.GLASSES: MaskLabel.GLASSES,
    MaterialType.CLOTHES: MaskLabel.CLOTHES,
}
# The region, its minimum coverage and its label. The threshold for brows is low because they can be sparse.
_REGION_LABELS = (
    (Region.LIPS, 0.5, MaskLabel.LIPS),
    (Region.BROWS, 0.2, MaskLabel.BROWS),
    (Region.HAIR, 0.5, MaskLabel.HAIR),
)


def get_part_label(head: Head, part: Part) -> MaskLabel | None:
    """Return the label of `part` outside its regions, or None for a clear lens."""
    accessory_name = get_accessory_names(head).get(part.name)
    return MaskLabel[accessory_name.upper()] if accessory_name else _MATERIAL_LABELS.get(part.material_type)


def render_part_mask(head: Head, appearance: Appearance, camera: PinholeCamera) -> Array:
    """Return the (H, W) uint8 `MaskLabel` that covers the largest area of each pixel of the stored image."""
    labels_by_part = {part: get_part_label(head, part) for part in get_visible_parts(head, appearance)}
    parts = [part for part, label in labels_by_part.items() if label]
    surface = rasterize_parts(parts, appearance, _supersample_camera(camera))
    raster = surface.raster
    part_indices = surface.part_indices[raster.triangle_indices]
    uvs = raster.interpolate_attributes(surface.uvs[raster.triangle_indices])
    labels = np.array([labels_by_part[part] for part in parts], np.uint8)[part_indices]
    for index, part in enumerate(parts):
        selected = np.flatnonzero(part_indices == index)
        for region, min_coverage, label in _REGION_LABELS:
            if region in part.textures.regions:
                labels[selected[sample_texture(part.textures.regions[region], uvs[selected]) >= min_coverage]] = label
    image = raster.scatter_to_image(labels)
    samples = [
        image[row::_SUPERSAMPLING, column::_SUPERSAMPLING] for row, column in np.ndindex(_SUPERSAMPLING, _SUPERSAMPLING)
    ]
    # A tie goes to the higher label, so that small features win over the skin and the background.
    scores = [len(MaskLabel) * sum(sample == other for other in samples) + sample for sample in samples]
    mask = (np.max(scores, axis=0) % len(MaskLabel)).astype(np.uint8)
    return camera.distort_image(mask, cv2.INTER_NEAREST)


def _supersample_camera(camera: PinholeCamera) -> PinholeCamera:
    height, width = (length * _SUPERSAMPLING for length in camera.shape)
    principal_px = (camera.principal_px + 0.5) * _SUPERSAMPLING - 0.5
    return PinholeCamera(camera.position, camera.axes, camera.focal_px * _SUPERSAMPLING, principal_px, width, height)
