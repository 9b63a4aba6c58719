"""Quality presets, and downsampling of textures to the detail that an image resolves."""

from dataclasses import dataclass, replace

import numpy as np

from nirvis.geometry.uv import compute_texel_size_mm
from nirvis.geometry.vectors import normalize_normal_map
from nirvis.heads.face import select_face_triangles
from nirvis.heads.head import Array, Head, MaterialTextures, MaterialType, Part
from nirvis.io.images import resize_image
from nirvis.optics.camera import CROP_WIDTH_MM, get_crop_scale
from nirvis.optics.frame_camera import compute_focal_px
from nirvis.optics.spectra import RED_NM, get_scatter_distance_mm

from .spec import Quality, Spec, Spectrum

_TEXELS_PER_PIXEL = 1.5  # our own choice
_TEXTURE_SIZE_MULTIPLE = 32
_MIN_TEXTURE_SIZE = 64  # a small part's texture may be a palette, whose entries must not be averaged together
_MAX_TEXTURE_SIZE = 1e6  # bounds the size for degenerate UVs
_MIN_FRAME_PIXEL_MM = CROP_WIDTH_MM / 2048  # that of the largest aligned crop


@dataclass(frozen=True)
class QualityPreset:
    """Cycles' settings for one value of `Spec.quality`."""

    spp: dict[Spectrum, int]  # samples per pixel
    spp_with_hair: dict[Spectrum, int]  # for a head with hair geometry, which is thinner than a pixel
    is_reference: bool = False  # full-resolution textures and environment, eight bounces and no denoiser

    def get_sample_count(self, head: Head, spectrum: Spectrum) -> int:
        """Return the samples per pixel for `head` in `spectrum`."""
        has_hair = any(part.material_type == MaterialType.HAIR for part in head.parts)
        return (self.spp_with_hair if has_hair else self.spp)[spectrum]


QUALITY_PRESETS: dict[Quality, QualityPreset] = {
    "draft": QualityPreset({"vis": 2, "nir": 1}, {"vis": 2, "nir": 1}),
    "standard": QualityPreset({"vis": 3, "nir": 3}, {"vis": 6, "nir": 3}),
    "reference": QualityPreset({"vis": 1024, "nir": 1024}, {"vis": 1024, "nir": 1024}, is_reference=True),
}


def get_min_texel_mm(spec: Spec) -> float | None:
    """Return the smallest texel size that the spec's images resolve, or None to keep the full resolution."""
    if QUALITY_PRESETS[spec.quality].is_reference:
        return None
    return get_pixel_size_mm(spec) / _TEXELS_PER_PIXEL


def get_pixel_size_mm(spec: Spec) -> float:
    """Return the width of one pixel on a typical face. In a frame, that is the nearest face."""
    if spec.camera.framing == "frame":
        focal_px = compute_focal_px(spec.frame.width, spec.frame.fov_deg[0])
        return max(1000 * spec.camera.distance_m[0] / focal_px, _MIN_FRAME_PIXEL_MM)
    return CROP_WIDTH_MM * get_crop_scale(spec.camera) / spec.size


def resolves_vis_scatter(spec: Spec) -> bool:
    """Return True if red light scatters farther than one pixel in skin. Below that, scattering only adds noise."""
    return get_scatter_distance_mm(RED_NM) > get_pixel_size_mm(spec)


def downsample_textures(head: Head, min_texel_mm: float | None) -> Head:
    """Return `head` with its textures averaged down to texels of about `min_texel_mm`, or unchanged if that is None.

    At a few samples per pixel, finer detail would alias into noise.
    """
    if min_texel_mm is None:
        return head
    downsampled: dict[MaterialTextures, MaterialTextures] = {}
    for part in head.parts:
        if part.textures not in downsampled:
            downsampled[part.textures] = _downsample_material(part, head.landmarks, min_texel_mm)
    return replace(head, parts=tuple(replace(part, textures=downsampled[part.textures]) for part in head.parts))


def _downsample_material(part: Part, landmarks: Array, min_texel_mm: float) -> MaterialTextures:
    textures = part.textures
    arrays = (textures.diffuse, textures.specular, textures.roughness, textures.normal, textures.opacity)
    if all(array is None or max(array.shape) <= _MIN_TEXTURE_SIZE for array in (*arrays, *textures.regions.values())):
        return textures
    face_mask = select_face_triangles(part.mesh, landmarks)
    texture_extent_mm = compute_texel_size_mm(part.mesh, (1, 1), face_mask if face_mask.any() else slice(None))
    texel_counts = np.minimum(texture_extent_mm / min_texel_mm, _MAX_TEXTURE_SIZE)
    rounded_counts = np.ceil(texel_counts / _TEXTURE_SIZE_MULTIPLE).astype(int) * _TEXTURE_SIZE_MULTIPLE
    max_width, max_height = np.maximum(rounded_counts, _MIN_TEXTURE_SIZE)

    def limit_size(texture: Array) -> Array:
        return resize_image(texture, (min(texture.shape[0], max_height), min(texture.shape[1], max_width)))

    return replace(
        textures,
        diffuse=limit_size(textures.diffuse),
        specular=limit_size(textures.specular),
        roughness=limit_size(textures.roughness),
        normal=None if textures.normal is None else normalize_normal_map(limit_size(textures.normal)),
        opacity=None if textures.opacity is None else limit_size(textures.opacity),
        regions={region: limit_size(coverage) for region, coverage in textures.regions.items()},
    )
