"""The material of hair meshes: streaks that run from the root, in the first row, to the tip."""

import cv2
import numpy as np

from nirvis.heads.head import Array, MaterialTextures, make_constant_texture

from .pigments import WHITE_HAIR_RGB

TEXTURE_WIDTH_MM = 128  # of hair, across the strands
_WIDTH, _HEIGHT = 64, 8  # at a detail of 1, a streak is about as wide as a pixel, so it does not alias


def generate_hair_textures(
    color: Array, gray_fraction: float, curl: float, detail: float, rng: np.random.Generator
) -> MaterialTextures:
    """Return textures in which the fraction `gray_fraction` of the hair is white, and the rest has the RGB `color`."""
    size, t = (round(_WIDTH * detail), _HEIGHT), np.linspace(0, 1, _HEIGHT)[:, None]
    lightening, gloss, roughness = rng.uniform(0.3, 1.3), rng.uniform(0.14, 0.34), rng.uniform(0.33, 0.44)
    clump_noise = cv2.resize(rng.normal(size=(3, 14)), size, interpolation=cv2.INTER_CUBIC)
    strand_noise = cv2.resize(rng.normal(size=(2, size[0])), size)
    log_brightness = (0.2 * clump_noise + 0.22 * strand_noise + lightening * (t - 0.33))[..., None]
    gray_sigma = np.sqrt(gray_fraction * (1 - gray_fraction))
    white_weight = (
        np.clip(gray_fraction + gray_sigma * (0.3 * strand_noise + 0.2 * clump_noise), 0, 1)[..., None] ** 1.7
    )
    diffuse = color * np.exp(log_brightness * (1, 1.05, 1.1)) * (1 - white_weight)
    diffuse += white_weight * WHITE_HAIR_RGB * np.exp(0.5 * log_brightness)
    specular = gloss * (1 - 0.7 * curl) * np.exp(0.5 * strand_noise + 0.3 * clump_noise)
    return MaterialTextures(
        diffuse=np.clip(diffuse, 0, 0.8).astype(np.float32),
        specular=np.clip(specular, 0, 1).astype(np.float32),
        roughness=make_constant_texture(roughness + 0.15 * curl),
    )
