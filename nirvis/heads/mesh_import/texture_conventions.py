"""Detection of the conventions that texture files do not declare, from their values on the face."""

import numpy as np

from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array

from .face_masks import FaceMasks, FaceView

MIN_MATCH_SCORE = 0.25


def compute_match_score(image: Array, view: FaceView, masks: FaceMasks, *, flip_v: bool, is_colour: bool) -> float:
    """Score how well an (H, W, 3) texture matches the face, as a sum of correlations.

    Its detail should coincide with the geometry's. In a colour texture, red lips and dark eyes and brows add to it.
    """
    values = view.sample_texture(image[::-1] if flip_v else image)
    inner_mask = np.hypot(view.points[:, 0] / 0.06, (view.points[:, 2] + 0.03) / 0.075) < 1

    def filter_band(signal: Array) -> Array:
        return (view.blur_values(signal, 2) - view.blur_values(signal, 14))[inner_mask]

    def compute_correlation(actual: Array, expected: Array) -> float:
        actual, expected = filter_band(actual), filter_band(expected)
        correlation = normalize_vectors(actual - actual.mean()) @ normalize_vectors(expected - expected.mean())
        return float(correlation) if actual.std() > 1e-4 else 0.0

    def measure_detail(signal: Array) -> Array:
        return np.sqrt(np.linalg.norm(signal - view.blur_values(signal, 2.5), axis=1))

    score = compute_correlation(measure_detail(values), measure_detail(view.normals))
    if is_colour:
        red, green, _ = np.log(np.maximum(values, 0) + 0.02).T
        dark_weights = masks.select_eyes(view.points) + masks.select_ellipse(view.points, (0, 0.018), (0.024, 0.007))
        # Dark skin can be redder than its lips and darker than its eyes, so their absence is no evidence.
        score += max(compute_correlation(red - green, masks.select_lips(view.points)), 0)
        score += max(compute_correlation(-red, dark_weights), 0)
    return score


def is_v_flipped(unflipped_score: float, flipped_score: float) -> bool:
    return flipped_score > max(unflipped_score + 0.15, MIN_MATCH_SCORE)


def is_gloss_texture(values: Array, view: FaceView, masks: FaceMasks, prior: float) -> bool:
    """Return True if `values` are gloss, not roughness. A positive `prior`, from the file name, favours gloss.

    Skin is rougher on the jaw than on the nose and lips, and its roughness rarely exceeds 0.6.
    """
    smooth_mask = np.linalg.norm(view.points - masks.landmarks[2], axis=1) < 0.012
    smooth_mask |= masks.select_lips(view.points, 6) > 0.5
    rough_mask = (np.abs(view.points[:, 0]) > 0.04) & (view.points[:, 2] < -0.04)
    if not smooth_mask.any() or not rough_mask.any():
        return prior > 0
    contrast, level = values[smooth_mask].mean() - values[rough_mask].mean(), np.median(values) - 0.5
    return bool(np.clip(contrast / 0.03, -2, 2) + np.clip(level / 0.15, -1.2, 1.2) + prior > 0)
