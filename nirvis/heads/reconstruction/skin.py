"""The skin's textures: the photo where it is visible, otherwise its mirror image, otherwise generated skin."""

import cv2
import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, MaterialTextures, Region, make_constant_texture
from nirvis.heads.procedural.atlas import TextureAtlas
from nirvis.heads.procedural.displacement import compute_normal_map
from nirvis.heads.procedural.pigments import MELANIN_ABSORBANCE
from nirvis.heads.procedural.skin import MAX_SKIN_ALBEDO, MIN_SKIN_ALBEDO
from nirvis.heads.procedural.traits import Traits
from nirvis.io.images import LUMINANCE_WEIGHTS, resize_image

from .delighting import DelitTexture
from .filters import blend_textures, blur_weighted, clip_softly, fill_holes, get_coarse_atlas

_HEIGHT_PER_LOG_ALBEDO_MM = 0.6
_LIP_LOG_CHROMA = np.array([0.13, -0.04, -0.01], np.float32)  # added to the lips of a grayscale photo
# The fitted shape is only approximate, so dividing by its shading also removes real features. These fractions of its
# shading under a frontal light are put back, below and above the σ. They do not depend on the photo's light.
_RETAINED_RELIEF, _RETAINED_FALLOFF, _RELIEF_SIGMA_MM = 0.7, 0.6, 10
# The relief that the shape lacks casts no shadows in a render, so its shading in the photo is amplified.
_CONTRAST_GAIN, _CONTRAST_SIGMAS_MM, _MAX_CONTRAST = 0.6, (1.5, 12), 0.25
# The photo already has the blur of a lens, which a render adds again. An unsharp mask compensates for it. Its σ is in
# texels, since the atlas's resolution follows the render's.
_LENS_SIGMA_TEXELS, _LENS_GAIN = 1.6, 1.1
_NOISE_AMPLITUDE, _MAX_SHARPENING = 0.04, 0.6
_CONTRAST_KNOTS = (0.06, 0.13)  # of the cheeks: between them, the mask fades out
_SPECULAR = 0.06  # below the real value, since the photo's texture retains some of the sheen
_CREASE_SIGMA_MM = 8
_SHADOW_REMOVAL = 0.7  # of a wide dark area on the skin, which in harsh light is more likely a shadow than pigment
_MAX_HAIR_GAIN, _MIN_HAIR_ALBEDO = 2, 0.008


def compose_skin_textures(
    delit: DelitTexture,
    relief: Array,
    beard_coverage: Array,
    generated: MaterialTextures,
    traits: Traits,
    is_grayscale: bool,
    atlas: TextureAtlas,
) -> MaterialTextures:
    """Derive all material textures on `atlas` from the photo's albedo, and blend them over the `generated` ones.

    `relief` is a coarse texture of the log shading of the fitted shape under a soft frontal light.
    """
    coords, confidence, skin_rgb = get_coarse_atlas().coordinates, delit.confidence, np.float32(traits.skin_rgb)
    photo_weight = smoothstep(confidence, 0.02, 0.5)
    log_albedo = fill_holes(delit.log_albedo, atlas.resize_texture(photo_weight))
    # The hidden parts of the eyelids and lips continue the photo's colors.
    is_feature = np.maximum(smoothstep(coords.eyelid_distance_mm, 14, 10), smoothstep(coords.lip_ring, 10, 8))
    is_feature *= _compute_exterior_mask()
    nearby_weight = smoothstep(blur_weighted(confidence, np.ones_like(confidence), 6), 0.1, 0.3)
    photo_weight = np.maximum(photo_weight, is_feature * nearby_weight * smoothstep(coords.lip_ring, 0.5, 1.5))

    log_luminance, lips = log_albedo @ LUMINANCE_WEIGHTS, atlas.resize_texture(delit.lip_mask)
    lashes = smoothstep(log_luminance, -0.1, -0.7) * atlas.resize_texture(smoothstep(coords.eyelid_distance_mm, 3.5, 2))
    hair_mask = np.maximum(lashes, atlas.resize_texture(np.maximum(delit.hair_mask, beard_coverage)))
    brow_hair_mask = smoothstep(log_luminance, -0.03, -0.5) * atlas.resize_texture(delit.brow_mask)
    any_hair = np.maximum(hair_mask, brow_hair_mask)
    if is_grayscale:
        log_albedo = _colorize_albedo(log_luminance, any_hair, lips, skin_rgb, np.float32(traits.hair_rgb))
    log_albedo += atlas.resize_texture(_compute_retained_shading(relief, confidence))[..., None]
    shadow_weight = _SHADOW_REMOVAL * atlas.resize_texture(1 - delit.softness) * (1 - any_hair)
    log_albedo -= (shadow_weight * _compute_wide_darkness(log_albedo[..., 0], atlas))[..., None]
    # The sheen of scalp hair, which the lighting model does not explain, would turn black hair gray.
    max_log_hair = np.log((_MAX_HAIR_GAIN * np.float32(traits.hair_rgb) + _MIN_HAIR_ALBEDO) / skin_rgb)
    log_albedo = blend_textures(log_albedo, np.minimum(log_albedo, max_log_hair), delit.hair_mask**2)
    cheeks = confidence * coords.compute_patch(38, -30, 16, 14) * (1 - beard_coverage)
    log_albedo += atlas.resize_texture(_compute_contrast_gain(log_albedo, delit, beard_coverage))[..., None]
    log_albedo += _compute_sharpening(log_albedo @ LUMINANCE_WEIGHTS, cheeks, atlas)[..., None]

    regions = {Region.BROWS: brow_hair_mask, Region.HAIR: hair_mask * (1 - brow_hair_mask), Region.LIPS: lips}
    bare_skin = np.clip(1 - sum(regions.values()), 0, 1)
    lip_line = atlas.resize_texture(delit.lip_mask * smoothstep(coords.lip_ring, 4, 3))
    # Small dark spots are mostly pigment, which fades in NIR. The shading of relief that the shape lacks remains.
    shading = _compute_shading_coverage(log_albedo[..., 0], delit.softness, atlas)
    shading *= (1 - any_hair) * (1 - 0.5 * _detect_spots(log_luminance, atlas))
    regions[Region.SHADOW] = np.maximum(shading, lip_line)

    # The "dark is deep" heuristic: high-frequency albedo approximates the height of pores and wrinkles.
    high_frequency = np.clip(log_luminance - atlas.blur_texture(log_luminance, 2.5), -0.3, 0.3)
    normal = compute_normal_map(atlas, _HEIGHT_PER_LOG_ALBEDO_MM * high_frequency * (0.3 + 0.7 * bare_skin))
    oiliness = atlas.resize_texture(0.5 * coords.compute_patch(0, 45, 48, 26) + coords.compute_patch(0, -30, 15, 16))
    specular = _SPECULAR * (1 + 0.6 * oiliness) * (1 - 0.75 * any_hair) * np.exp(np.minimum(log_luminance, 0))
    roughness = 0.5 - 0.08 * oiliness - 0.08 * lips + 0.1 * hair_mask

    def blend_over(photo_texture: Array, generated_texture: Array) -> Array:
        return blend_textures(resize_image(generated_texture, photo_texture.shape), photo_texture, photo_weight)

    generated_log_albedo = _match_generated_albedo(
        generated, log_albedo, delit.hair_mask, photo_weight, skin_rgb, atlas
    )
    generated_normal = generated.normal if generated.normal is not None else make_constant_texture(0, 0, 1)
    albedo = skin_rgb * np.exp(blend_over(log_albedo, generated_log_albedo))
    return MaterialTextures(
        diffuse=np.clip(albedo, MIN_SKIN_ALBEDO, MAX_SKIN_ALBEDO),
        specular=blend_over(specular, generated.specular * np.float32(_SPECULAR / 0.35)),
        roughness=blend_over(roughness, generated.roughness),
        normal=normalize_vectors(blend_over(normal, generated_normal)),
        regions={region: blend_over(mask, generated.regions[region]) for region, mask in regions.items()},
    )


def _compute_retained_shading(relief: Array, confidence: Array) -> Array:
    """Return the part of the coarse log shading `relief` that stays in the albedo. It is 0 on average on the face."""
    wide = blur_weighted(relief, confidence, _RELIEF_SIGMA_MM)
    face = confidence * get_coarse_atlas().coordinates.compute_patch(0, -10, 45, 60)
    level = np.average(relief, weights=face + 1e-9)
    return _RETAINED_RELIEF * clip_softly(relief - wide, 0.6) + _RETAINED_FALLOFF * (wide - level)


def _compute_contrast_gain(log_albedo: Array, delit: DelitTexture, beard_coverage: Array) -> Array:
    """Return the coarse term that amplifies the band-passed luminance of bare skin, if the photo's light is soft.

    Hair, lips and eyes are excluded, since the halos around them would be the same on every face.
    """
    features = np.max([delit.brow_mask, delit.lip_mask, delit.hair_mask, beard_coverage], axis=0)
    weights = delit.confidence * (1 - features) * smoothstep(get_coarse_atlas().coordinates.eyelid_distance_mm, 2, 5)
    luminance = resize_image(log_albedo @ LUMINANCE_WEIGHTS, weights.shape)
    narrow, wide = (blur_weighted(luminance, weights, sigma_mm) for sigma_mm in _CONTRAST_SIGMAS_MM)
    return _CONTRAST_GAIN * delit.softness * weights * clip_softly(narrow - wide, _MAX_CONTRAST)


def _compute_sharpening(log_luminance: Array, weights: Array, atlas: TextureAtlas) -> Array:
    """Return the term that an unsharp mask adds to `log_luminance`. It is weaker if the photo has a high contrast.

    The contrast is measured with the coarse `weights`.
    """
    detail = log_luminance - atlas.blur_texture(log_luminance, _LENS_SIGMA_TEXELS * atlas.texel_mm)
    deviations = np.abs(log_luminance - atlas.blur_texture(log_luminance, 4))
    contrast = np.average(resize_image(deviations, weights.shape), weights=weights + 1e-9)
    term = _LENS_GAIN * detail * np.interp(contrast, _CONTRAST_KNOTS, (1, 0))
    # The smallest amplitudes are pores and noise.
    return clip_softly(term - clip_softly(term, _NOISE_AMPLITUDE), _MAX_SHARPENING).astype(np.float32)


def _compute_wide_darkness(log_red: Array, atlas: TextureAtlas) -> Array:
    """Return the level of `log_red` in dark areas that are wider than a crease, and 0 elsewhere."""
    return np.minimum(atlas.blur_texture(cv2.dilate(log_red, np.ones((5, 5), np.uint8)), _CREASE_SIGMA_MM), 0)


def _compute_shading_coverage(log_red: Array, softness: Array, atlas: TextureAtlas) -> Array:
    """Return the fraction of each texel's difference from the skin color that is the shading of the face's relief.

    In soft light that is all of it. In harsh light, wide dark areas are excluded, since they can be cast shadows.
    Texels of the skin color stay uncovered, because `compute_skin_tone` measures those.
    """
    surroundings = _compute_wide_darkness(log_red, atlas)
    folds = np.clip((surroundings - log_red + 0.03) / (0.03 - np.minimum(log_red, 0)), 0, 1)
    differs = smoothstep(np.abs(log_red), 0.01, 0.05)
    return blend_textures(np.maximum(folds, 0.5 * differs * (log_red > 0)), differs, softness)


def _colorize_albedo(log_luminance: Array, hair_mask: Array, lips: Array, skin_rgb: Array, hair_rgb: Array) -> Array:
    """Return an RGB log albedo for a grayscale photo, with the chroma of melanin, of the hair and of lips."""
    hair_ratio = hair_rgb / skin_rgb * (skin_rgb @ LUMINANCE_WEIGHTS) / (hair_rgb @ LUMINANCE_WEIGHTS)
    melanin_chroma = MELANIN_ABSORBANCE / (MELANIN_ABSORBANCE @ LUMINANCE_WEIGHTS) - 1
    log_albedo = log_luminance[..., None] * (1 + 0.3 * melanin_chroma * (1 - hair_mask[..., None]))
    log_albedo += hair_mask[..., None] * np.log(hair_ratio).astype(np.float32) + lips[..., None] * _LIP_LOG_CHROMA
    return log_albedo


def _match_generated_albedo(
    generated: MaterialTextures,
    photo_log_albedo: Array,
    hair_mask: Array,
    photo_weight: Array,
    skin_rgb: Array,
    atlas: TextureAtlas,
) -> Array:
    """Return the generated log albedo, shifted toward the photo's at two scales so that their boundary has no seam."""
    log_albedo = np.log(generated.diffuse / skin_rgb)
    difference = resize_image(photo_log_albedo - log_albedo, photo_weight.shape)
    # Compare only skin with skin, and hair with hair.
    generated_hair = resize_image(generated.regions[Region.HAIR], photo_weight.shape)
    weights = photo_weight * (1 - np.abs(hair_mask - generated_hair))
    below_forehead = smoothstep(get_coarse_atlas().coordinates.z, 40, 10)[..., None]
    wide_correction = blur_weighted(difference, weights, 14, 0.1) * below_forehead
    narrow_correction = blur_weighted(difference - wide_correction, weights, 4, 0.1)
    correction = (wide_correction + narrow_correction) * _compute_exterior_mask()[..., None]
    return log_albedo + atlas.resize_texture(correction)


def _compute_exterior_mask() -> Array:
    """Return a coarse texture that is 0 in the eye sockets, whose UV islands are beside the scalp's."""
    return smoothstep(get_coarse_atlas().coordinates.eyelid_distance_mm, -2.5, -1.5)


def _detect_spots(log_luminance: Array, atlas: TextureAtlas) -> Array:
    """Return 1 on moles and freckles: dark features that, unlike creases, are narrow in all four directions."""
    width = 2 * round(2.5 / atlas.texel_mm) + 1
    kernels = (np.ones((1, width)), np.ones((width, 1)), np.eye(width), np.eye(width)[::-1])
    closings = [cv2.morphologyEx(log_luminance, cv2.MORPH_CLOSE, kernel.astype(np.uint8)) for kernel in kernels]
    black_hat = np.min(closings, axis=0) - log_luminance
    return smoothstep(cv2.dilate(black_hat, np.ones((3, 3), np.uint8)), 0.12, 0.3)
