"""Eyebrows, painted into the skin texture as one stroke per hair. Lengths are mm in template coordinates.

All values are our own estimates, chosen by comparing enlarged renders with photos.
"""

from dataclasses import dataclass, replace

import numpy as np

from nirvis.heads.head import Array

from .atlas import TextureAtlas
from .traits import Traits

_HAIRS_PER_BROW = 600
_MIN_LOWER_EDGE_Z = 11.5  # keeps a thick brow off the eyelid
_KNOTS = np.linspace(0, 1, 5)  # values of t, which runs from a brow's inner end (0) to its outer end (1)


@dataclass(frozen=True, eq=False)
class _BrowParameters:
    grooming: float  # 0 for untrimmed brows, about 1 for fully groomed ones
    inner_x: float
    outer_x: float
    inner_z: float
    peak_t: float
    rise: float  # from the inner end to the peak
    bulge: float  # above the straight line from the inner end to the peak
    tail_drop: float  # from the peak to the outer end
    peak_roundness: float  # the range of t over which the brow turns
    widths: Array  # at each of _KNOTS
    densities: Array  # relative, at each of _KNOTS
    optical_depth: float
    angle_sigma: float  # radians
    hair_length: float

    def compute_centerline(self, t: Array) -> Array:
        """Return the z of the brow's centerline at each `t`."""
        body = np.clip(t / self.peak_t, 0, 1)
        past_peak = self.peak_roundness * np.logaddexp(0, (t - self.peak_t) / self.peak_roundness)
        z = self.inner_z + self.rise * (t - past_peak) / self.peak_t + 4 * self.bulge * body * (1 - body)
        return z - self.tail_drop * past_peak / (1 - self.peak_t)


def paint_brows(atlas: TextureAtlas, traits: Traits) -> Array:
    """Return the fraction of each texel that eyebrow hairs cover."""
    rng = traits.create_rng("brows")
    brow = _sample_brow_parameters(traits, rng)
    positions, areas = zip(*(_sample_strokes(atlas, brow, side, rng) for side in (-1, 1)), strict=True)
    return 1 - np.exp(-atlas.splat_points(np.array(positions), np.array(areas)))


def _sample_brow_parameters(traits: Traits, rng: np.random.Generator) -> _BrowParameters:
    age = traits.age_fraction
    grooming = 0 if traits.is_male else rng.uniform(0.45, 0.9) + 0.2 * traits.make_up
    log_density = (1 - 0.4 * grooming) * rng.normal(traits.get_prior("brow_density_mean"), 0.5)
    rise = np.clip(rng.normal(3.2 + 2.8 * grooming, 1.7), -0.5, 8)
    middle_z = rng.normal(16.5 + 0.8 * grooming + traits.get_prior("brow_height_offset_mm"), 1.3)
    width = np.clip(rng.normal(6.2 - 2.7 * grooming, 1.1) * np.exp(0.25 * log_density), 3.4, 8.5)
    head_density = rng.uniform(0.1, 0.5 + 0.7 * traits.make_up)
    log_depth = rng.normal(0.2 + 0.4 * grooming + 0.5 * log_density - 0.6 * age + 0.3 * traits.make_up, 0.35)
    log_depth += traits.get_prior("brow_log_opacity")
    angle_sigma = 0.16 + 0.2 * (1 - grooming) * rng.random() + 0.2 * age * traits.is_male
    return _BrowParameters(
        grooming=grooming,
        inner_x=np.clip(rng.normal(13 - 2 * log_density, 2.4), 4.5, 18),
        outer_x=rng.normal(56.5, 3),
        inner_z=max(middle_z, _MIN_LOWER_EDGE_Z + width / 2) - rise / 2,
        peak_t=rng.uniform(0.59, 0.84),
        rise=rise,
        bulge=rng.normal(-0.25 - 0.2 * grooming, 0.7),
        tail_drop=max(1.0, rng.normal(6.2 + 1.2 * grooming + 2 * age, 2.2)),
        peak_roundness=rng.uniform(0.04, 0.12),
        widths=width * np.array([0.85, 1.08, 0.88, 0.8, 0.55]) * np.exp(rng.normal(0, 0.12, 5)),
        densities=np.array([head_density, 1.35, 1.3, 1.3, 1.2] - grooming * np.array([0, 0.6, 0.7, 0.35, 0.1]))
        * np.exp(rng.normal(0, 0.25, 5)),
        optical_depth=np.clip(np.exp(log_depth), 0.22, 2),
        angle_sigma=angle_sigma,
        hair_length=5 + 2 * angle_sigma / 0.4 - grooming,
    )


def _sample_strokes(
    atlas: TextureAtlas, brow: _BrowParameters, side: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the (hairs, steps, 2) texel positions of one brow's hairs, and the area in mm² of each step."""
    brow = replace(brow, inner_z=brow.inner_z + rng.normal(0, 0.4), rise=brow.rise + rng.normal(0, 0.6))  # asymmetry
    count, brow_length = _HAIRS_PER_BROW, brow.outer_x - brow.inner_x
    steps = atlas.get_stroke_steps(brow.hair_length * 1.5) - 0.5
    t = rng.random(count)
    is_outlier = rng.random(count) < 0.28 - 0.18 * brow.grooming
    t = np.where(is_outlier, t - rng.exponential(0.11, count) * (t < 0.3), t)
    lateral = rng.beta(1.4, 1.4, count) - 0.5 + is_outlier * rng.normal(0, 0.28, count)
    width = np.interp(t, _KNOTS, brow.widths)
    x = brow.inner_x + t * brow_length
    z = brow.compute_centerline(t) + lateral * width

    # Hairs point upward at the inner end. Elsewhere they follow the centerline and converge toward it.
    tangent_slope = (brow.compute_centerline(t + 0.05) - brow.compute_centerline(t)) / (0.05 * brow_length)
    angle = np.arctan(tangent_slope) + 1.1 * np.exp(-np.abs(t) * 7)
    angle += 0.12 - 0.7 * lateral + rng.normal(0, brow.angle_sigma, count)
    distance = (brow.hair_length * rng.uniform(0.6, 1.4, count) * np.interp(t, (0, 0.2), (0.55, 1)))[:, None] * steps
    angle = angle[:, None] - 0.3 * steps
    positions = atlas.map_front_points(
        side * (x[:, None] + distance * np.cos(angle)), z[:, None] + distance * np.sin(angle)
    )
    hair_areas = brow.optical_depth * np.interp(t, _KNOTS, brow.densities) * width * brow_length / count
    return positions, hair_areas[:, None] * (1 - steps) / len(steps)
