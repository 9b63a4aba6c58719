"""Sampling the shape of a person's head, as positions for the template's vertices."""

import functools

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import combine_shapes
from nirvis.heads.head import Array
from nirvis.sampling.seeds import create_rng

from .blendshape_offsets import MEAN_OFFSETS_MM
from .blendshapes import BLENDSHAPE_SIGMAS_MM, get_loading_matrix, to_weight_vector
from .coordinates import get_vertex_coordinates
from .deformation_fields import sample_deformation
from .scan_prior import load_scan_prior
from .template import load_template
from .trait_shapes import load_trait_model
from .traits import Traits

_MAX_Z_SCORE = 2.2
# The scans' modes smooth out eyelids, lips and nostrils, so the blendshapes add this fraction of their own σ.
_DETAIL_SCALE = 0.4
# The same for the face's outline, which varies more in photos than in the scans' modes.
_OUTLINE_SCALE, _OUTLINE_PREFIXES = (
    0.9,
    ("head-", "forehead-", "frontal", "temples", "cheek", "zygomatic", "jaw", "chin"),
)
# The modes come from few scans, which underestimates fine variation. Extremes of the first modes look like caricatures.
_MODE_INDICES, _MODE_GAINS = (5, 20, 50), (0.8, 1.1, 1.7)
_DEFORMATIONS_MM = ((18, (1.6, 1.4, 1.6)), (8, (0.52, 0.38, 0.52)))  # the arguments of `sample_deformation`
_DEFORMATION_FACTOR_COUNT = 80
_ASYMMETRY_SIGMA = 0.08  # of each asymmetry target's weight
# The (mean, σ) of the morph weights in a person's resting expression.
_RESTING_MORPH_WEIGHTS = {
    ("smile_left", "smile_right"): (0.04, 0.07),
    ("cheeks_up",): (0.1, 0.2),
    ("squint",): (0, 0.1),
    ("blink",): (0, 0.07),
    ("brows_inner_up",): (0, 0.1),
    ("brows_outer_up",): (0, 0.1),
    ("sneer",): (0.02, 0.1),
    ("lips_press",): (0.05, 0.15),
}
_BRIDGE_CORRECTION = 0.8  # the fraction by which a bridge that is narrower than the mean is widened toward it
_PARTED_LIPS_PROBABILITY = 0.15
_LIP_GAP_M = -0.0002  # a slight overlap, so that the teeth cannot show between closed lips


def sample_shape(traits: Traits) -> Array:
    """Return this person's (N, 3) vertices in metres, with the origin midway between the eye landmarks."""
    template, trait_model, rng = load_template(), load_trait_model(), traits.create_rng("shape")
    morphs, factors = template.morphs, _build_individual_factors()
    z_scores = rng.standard_normal(len(factors), np.float32).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    deviation = combine_shapes(z_scores, factors) + sum(
        sample_deformation(length_mm, sigmas_mm, rng) for length_mm, sigmas_mm in _DEFORMATIONS_MM
    )
    deviation = trait_model.limit_proportions(deviation)
    shape = compute_mean_shape() + trait_model.compute_offsets(traits) + deviation
    _limit_nasal_bridge(shape)
    close_lips(shape)
    if rng.random() < _PARTED_LIPS_PROBABILITY:
        shape += rng.uniform(0.02, 0.2) * morphs["upper_lip_up"] + rng.uniform(0, 0.2) * morphs["lower_lip_down"]
    return shape - template.compute_landmarks(shape)[:2].mean(0)


def _limit_nasal_bridge(shape: Array) -> None:
    """Move a narrow bridge toward the mean width, in place. A linear model narrows it further than its bones allow."""
    coords = get_vertex_coordinates()
    x, mean_x = shape[: len(coords.x), 0], compute_mean_shape()[: len(coords.x), 0]
    mask = smoothstep(coords.abs_x, 17, 10) * smoothstep(np.abs(coords.z + 10), 26, 16) * coords.front_mask
    center_x = np.average(x - mean_x, weights=mask)
    narrowing = np.maximum((mean_x + center_x - x) * np.sign(coords.x), 0)
    x += _BRIDGE_CORRECTION * mask * narrowing * np.sign(coords.x)


def compute_shape_distribution() -> tuple[Array, Array]:
    """Return the scans' (N, 3) mean at rest, and the population's (F, N, 3) factors for N(0, 1) coefficients."""
    template, mean = load_template(), compute_mean_shape().copy()
    close_lips(mean)
    # Scaled samples have about the covariance of the process. The finer deformation is below the model's resolution.
    rng, (length_mm, sigmas_mm) = create_rng(0, "shape model"), _DEFORMATIONS_MM[0]
    deformations = np.array([sample_deformation(length_mm, sigmas_mm, rng) for _ in range(_DEFORMATION_FACTOR_COUNT)])
    factors = load_trait_model().compute_population_factors(), _build_individual_factors()
    shapes = np.concatenate([[mean], *factors, deformations / _DEFORMATION_FACTOR_COUNT**0.5])
    shapes -= template.compute_landmarks(shapes)[:, :2].mean(1, keepdims=True)
    return shapes[0], shapes[1:]


@functools.cache
def compute_mean_shape() -> Array:
    """Return the (N, 3) mean of the scans, with its corrections and the mean resting expression."""
    weights = (to_weight_vector(MEAN_OFFSETS_MM) / 1000).astype(np.float32)
    corrections = combine_shapes(weights, load_template().blendshapes)
    return load_scan_prior().mean + corrections + _compute_resting_offsets(0).sum(0)


@functools.cache
def _build_individual_factors() -> Array:
    """Return the (F, N, 3) offsets at one σ of the independent factors in which people with equal traits differ."""
    template = load_template()
    scales = [_OUTLINE_SCALE if name.startswith(_OUTLINE_PREFIXES) else _DETAIL_SCALE for name in BLENDSHAPE_SIGMAS_MM]
    detail_weights = (get_loading_matrix() * scales / 1000).astype(np.float32)
    modes = load_scan_prior().basis
    gains = np.interp(np.arange(len(modes)), _MODE_INDICES, _MODE_GAINS).astype(np.float32)
    return np.concatenate(
        [
            combine_shapes(gains[:, None] * load_trait_model().within_group_transform, modes),
            combine_shapes(detail_weights, template.blendshapes),
            _ASYMMETRY_SIGMA * template.asymmetry_targets,
            _compute_resting_offsets(1),
        ]
    )


def _compute_resting_offsets(column: int) -> Array:
    """Return the offsets of each entry of `_RESTING_MORPH_WEIGHTS`, at its mean (`column` 0) or its σ (1)."""
    morphs = load_template().morphs
    entries = _RESTING_MORPH_WEIGHTS.items()
    return np.array([weights[column] * sum(morphs[name] for name in names) for names, weights in entries])


def close_lips(shape: Array) -> None:
    """Move the lips vertically, in place, so that they meet along their full width."""
    template = load_template()
    skin, x = shape[: template.skin_vertex_count], template.base_vertices[: template.skin_vertex_count, 0]
    # A vertex belongs to the lower lip if opening the jaw moves it further than it moves the mouth corners.
    jaw_motion = -template.morphs["jaw_open"][: template.skin_vertex_count, 2]
    is_lower = jaw_motion > jaw_motion[template.landmark_vertices[3:]].mean()
    edge_heights = []
    for lip_mask in (~is_lower, is_lower):
        edge = np.flatnonzero((template.lip_ring == 2) & lip_mask & (np.abs(x) < 0.0235))
        edge = edge[np.argsort(x[edge])]
        edge_heights.append(np.interp(x, x[edge], skin[edge, 2]))
    gap = (edge_heights[0] - edge_heights[1] - _LIP_GAP_M) * smoothstep(np.abs(x), 0.027, 0.022)
    skin[:, 2] += np.where(is_lower, 0.5, -0.5) * gap * smoothstep(template.lip_ring, 9, 2)
