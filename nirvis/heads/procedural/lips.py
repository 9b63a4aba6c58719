"""The outline and the pigments of the lips. Lengths are mm in template coordinates.

All amounts are our own estimates, chosen by comparing enlarged renders with photos.
"""

from typing import NamedTuple

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.heads.head import Array

from .atlas import TextureAtlas
from .complexion import compute_skin_darkness
from .coordinates import MOUTH_Z_MM, TemplateCoordinates
from .traits import Traits

_CORNER_X = 25.5


class LipTextures(NamedTuple):
    coverage: Array  # of the vermilion
    melanin: Array
    blood: Array
    dermal: Array
    occlusion: Array  # the absorbance where the lips meet and in the corners of the mouth


def generate_lip_textures(atlas: TextureAtlas, traits: Traits) -> LipTextures:
    coords, rng = atlas.mouth_texels.coordinates, traits.create_rng("lips")
    coverage, darkness = _sample_coverage(coords, traits, rng), compute_skin_darkness(traits)
    is_upper = coords.z > MOUTH_Z_MM
    # The inner part of the lips has less melanin than their border, most visibly on the lower lip of dark skin.
    inner = smoothstep(coords.lip_ring, 6.8, 3.5) * smoothstep(coords.abs_x, 23, 8) * np.where(is_upper, 0.4, 1)
    melanin = rng.normal(0.24 - 0.5 * darkness, 0.1) + is_upper * rng.normal(0.34 * darkness - 0.22, 0.07)
    melanin -= inner * (0.02 + 0.6 * darkness) * rng.uniform(0.2, 1.2)
    blood = (rng.uniform(0.3, 0.65) + 0.1 * (not traits.is_male)) * (1 - 0.35 * traits.age_fraction)
    blood *= 1 - 0.7 * darkness + inner * rng.uniform(0, 0.4 + 0.4 * darkness)
    dermal = rng.uniform(0, 0.2) + darkness * (0.72 - 0.4 * inner)  # dark lips are bluer than the skin, not redder

    line = (1 - 0.6 * darkness) * rng.uniform(0.15, 0.7) * smoothstep(coords.lip_ring, rng.uniform(2.7, 3.6), 2)
    corner_x = rng.normal(_CORNER_X - 2, 0.8)
    corner_z = MOUTH_Z_MM + rng.normal(-0.15, 0.25) * (coords.abs_x - corner_x)
    corners = compute_gaussian_falloff(coords.abs_x, corner_x, rng.uniform(3, 4.5)) * rng.uniform(0.05, 0.5)
    corners *= compute_gaussian_falloff(coords.z, corner_z, rng.uniform(1.5, 2.4))
    values = coverage, coverage * melanin, coverage * blood, coverage * dermal, line + corners
    return LipTextures(*map(atlas.mouth_texels.scatter_values, values))


def _sample_coverage(coords: TemplateCoordinates, traits: Traits, rng: np.random.Generator) -> Array:
    """The vermilion's border is a `lip_ring` value, which decreases toward the corners."""
    mean_ring = 7.3 - 0.5 * traits.age_fraction + 0.4 * compute_skin_darkness(traits)
    upper_ring, lower_ring = np.minimum(rng.normal(mean_ring, 0.45, 2), 8.2)
    cupids_bow = rng.uniform(-0.3, 0.8) * compute_gaussian_falloff(coords.x, 0, rng.uniform(2.5, 4.5))
    is_upper = coords.z > MOUTH_Z_MM
    border_ring = lower_ring + (upper_ring - lower_ring - cupids_bow) * is_upper
    taper_exponent = np.where(is_upper, *rng.uniform(3, 7, 2))
    border_ring -= (border_ring - 3) * np.minimum(coords.abs_x / _CORNER_X, 1) ** taper_exponent
    softness = rng.uniform(0.6, 1.3) + 0.4 * traits.age_fraction - 0.25 * traits.make_up
    return smoothstep(coords.lip_ring - border_ring, softness, -softness)
