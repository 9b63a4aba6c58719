"""Lash lines, creases and make-up, painted on the eyelids. Lengths are mm in template coordinates.

All amounts are our own estimates, chosen by comparing enlarged renders with photos.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.heads.head import Array

from .atlas import TextureAtlas
from .traits import Traits

_EYE_CENTER_X, _EYE_HALF_WIDTH = 31, 13
# Positions along an eyelid, in half widths from its center: the inner corner is at -1 and the outer corner at 1.
_KNOTS = (-1.25, -0.9, -0.4, 0.2, 0.8, 1.2, 1.6)


class EyelidTextures(NamedTuple):
    lash_line: Array  # the coverage of eyelash roots and eyeliner
    crease: Array  # the absorbance of the creases, which is also their depth in mm
    shade: Array  # the absorbance of make-up and of the lashes' shadow; negative on the wet margin of the lower eyelid
    blood: Array
    conjunctiva: Array  # the coverage of the unpigmented membrane inside the inner corner


def generate_eyelid_textures(atlas: TextureAtlas, traits: Traits) -> EyelidTextures:
    painter = _EyelidPainter(atlas, traits)
    values = painter.paint_lash_lines(), painter.paint_creases(), painter.paint_shade(), painter.paint_blood()
    return EyelidTextures(*map(atlas.eye_texels.scatter_values, (*values, painter.paint_conjunctiva())))


class _EyelidPainter:
    """Each method returns one value for each of `atlas.eye_texels`."""

    def __init__(self, atlas: TextureAtlas, traits: Traits) -> None:
        self._traits, self._rng, self._coords = traits, traits.create_rng("lids"), atlas.eye_texels.coordinates
        self._distance = self._coords.eyelid_distance_mm
        self._position = (self._coords.abs_x - _EYE_CENTER_X) / _EYE_HALF_WIDTH
        self._upper = smoothstep(self._coords.z - 0.6 * self._position, -1.3, 0.5)
        self._lash_density = self._rng.uniform(0.65, 1.1) * (1 - 0.3 * traits.age_fraction)
        self._lash_density += -0.16 if traits.is_male else 0.25

    def paint_lash_lines(self) -> Array:
        rng, make_up, distance = self._rng, self._traits.make_up, self._distance
        width = self._sample_profile((0.8, 0.9, 1.3, 1.6, 2.0, 2.1, 1.5), 0.2) * (self._lash_density + 0.4 * make_up)
        upper_line = self._sample_profile((0, 0.1, 0.7, 0.92, 0.92, 0.7, 0), 0.12)
        upper_line *= smoothstep(distance / width, 1.3, 0.3)
        lower_opacity = self._lash_density**2 * rng.uniform(0.2, 0.55) + make_up * rng.uniform(0, 0.8)
        lower_line = self._sample_profile((0, 0.05, 0.55, 1, 0.9, 0.7, 0), 0.25) * lower_opacity
        lower_line *= compute_gaussian_falloff(distance, 1.8, rng.uniform(1.2, 2.2) + make_up)
        # The upper eyelid overlaps the lower one beyond the outer corner. Eyeliner turns that line upward.
        overhang_mm, slope = self._coords.abs_x - 43, rng.normal(-0.3 + 0.6 * make_up, 0.22)
        tail = compute_gaussian_falloff(self._coords.z, 0.5 + slope * overhang_mm, 1.8) * smoothstep(overhang_mm, -1, 1)
        tail *= smoothstep(overhang_mm, rng.uniform(6, 11), 0) * rng.uniform(0.4, 0.8)
        return np.maximum(lower_line + self._upper * (upper_line - lower_line), tail).clip(0, 0.97)

    def paint_creases(self) -> Array:
        rng, age, distance = self._rng, self._traits.age_fraction, self._distance
        probability = self._traits.get_prior("eyelid_crease_probability")
        height = self._sample_curve(
            rng.uniform(2.2, 5.4) * (0.92 if self._traits.is_male else 1.15) * probability**0.5, rng.normal(0.08, 0.2)
        )
        strength = self._sample_profile((0.4, 0.9, 1, 1, 1, 0.7, 0), 0.2) * rng.uniform(0.6, 1.5)
        upper = compute_gaussian_falloff(distance, height, rng.uniform(0.8, 1.2)) * (rng.random() < probability)
        second_crease = compute_gaussian_falloff(distance, height + rng.uniform(2, 3.5), 0.8)
        upper += max(0, rng.normal(0.4 * age - 0.1, 0.25)) * second_crease
        depth = self._sample_curve(rng.uniform(4, 7), rng.normal(0.3, 0.12))
        lower = self._sample_profile((0, 0.7, 1, 0.8, 0.4, 0.1, 0), 0.4) * rng.uniform(0, 0.4 + 0.2 * age)
        lower *= compute_gaussian_falloff(distance, depth, 1)
        return (lower + self._upper * (upper * strength - lower)) * smoothstep(distance, 11, 9)

    def paint_shade(self) -> Array:
        rng, make_up, distance, upper = self._rng, self._traits.make_up, self._distance, self._upper
        lash_shadow = self._sample_profile((0, 0.05, 0.15, 0.3, 0.45, 0.6, 0.4), 0.3) * smoothstep(distance, 7, 0)
        lash_shadow *= self._lash_density * rng.uniform(0.3, 0.8)
        eye_shadow = self._sample_profile((0, 0.3, 0.6, 0.8, 1, 0.9, 0.3), 0.3) * smoothstep(distance, 9, 2) * upper
        margin = self._sample_profile((0.6, 1, 1, 0.9, 0.3, 0, 0), 0.2) * smoothstep(distance, 1.2, 0) * (1 - upper)
        margin -= 2.5 * compute_gaussian_falloff(self._position, -1, 0.16) * smoothstep(distance, 2, 0)  # the caruncle
        return lash_shadow + eye_shadow * make_up * rng.uniform(-0.2, 0.6) - margin * rng.uniform(0.1, 0.35)

    def paint_blood(self) -> Array:
        return smoothstep(self._distance, 4, 0) * self._rng.uniform(0, 0.16)

    def paint_conjunctiva(self) -> Array:
        return smoothstep(self._distance, 0, -1.2) * smoothstep(self._position, -0.3, -0.6)

    def _sample_curve(self, center_mm: float, log_slope: float) -> Array:
        """Return a crease's smooth distance from the margin, which differs slightly between the two eyes."""
        bend, asymmetry = self._rng.normal(0, 0.15), self._rng.normal(0, 0.05)
        log_gain = (log_slope + bend * self._position) * self._position + asymmetry * np.sign(self._coords.x)
        return center_mm * np.exp(log_gain)

    def _sample_profile(self, means: Sequence[float], log_sigma: float) -> Array:
        """Interpolate along the eyelid between values at `_KNOTS`, each multiplied by log-normal noise."""
        values = means * np.exp(self._rng.normal(0, log_sigma, len(_KNOTS)))
        return np.interp(self._position, _KNOTS, values).astype(np.float32)
