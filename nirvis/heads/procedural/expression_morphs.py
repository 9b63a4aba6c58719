"""A person's expression morphs: the template's, fitted to their eyes and with their own smile.

Lengths are mm in template coordinates. All values are our own estimates, chosen by comparing renders with photos.
"""

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.geometry.vectors import combine_shapes
from nirvis.heads.head import Array

from .blendshapes import to_weight_vector
from .coordinates import get_vertex_coordinates
from .deformation_fields import sample_deformation
from .eyes import LOWER_EYELID_CENTER, UPPER_EYELID_CENTER
from .template import load_template
from .traits import Traits

_SMILE_DEFORMATION_MM, _SMILE_DISTANCE_M = (13, (1.2, 0.9, 1.2)), 0.005
# The rest of the face follows a smile by these blendshapes, at the morph's full weight.
_SMILE_BLENDSHAPES_MM = {
    "alae": 2.2,
    "nose-scale-horiz": 1.2,
    "alar bases": 1.5,
    "mid cheeks": 2.0,
    "cheekbones": 1.8,
    "pretarsal rolls": 1.5,
    "mouth-angles-down/up": 1.0,
}
# How far the (upper, lower) eyelid rises at a gaze morph's full weight, which moves the pupil by 5.7 mm. With the
# template's smaller motion, a downward gaze stares.
_GAZE_EYELID_MOTIONS_MM = {"gaze_up": (3.4, 2.2), "gaze_down": (-4.8, -1.8)}
_FOLD_Z, _FOLD_X = (-90, -76, -62, -48, -34), (27, 32, 32, 27, 18)  # the nasolabial fold
_FOLD_DEPTH_MM, _CHEEK_HEIGHT_MM = 3.0, 4.5


def build_expression_morphs(traits: Traits, shape: Array) -> dict[str, Array]:
    """Return the (N, 3) offsets in metres of each morph, for the person with the (N, 3) `shape`."""
    template, rng = load_template(), traits.create_rng("morphs")
    upper, lower = template.eye_margins[:, UPPER_EYELID_CENTER], template.eye_margins[:, LOWER_EYELID_CENTER]
    morphs = template.morphs
    blink_distance = np.mean(morphs["blink"][lower, 2] - morphs["blink"][upper, 2])
    eyelid_scale = np.mean(shape[upper, 2] - shape[lower, 2]) / blink_distance
    for name in ("blink", "squint"):
        morphs[name] = morphs[name] * np.float32(eyelid_scale * 1.03)  # 3% of overlap closes the eyes completely
    for name, motions_mm in _GAZE_EYELID_MOTIONS_MM.items():
        for vertices, morph, motion_mm in zip(
            (upper, lower), (morphs["blink"], morphs["squint"]), motions_mm, strict=True
        ):
            weight = (motion_mm / 1000 - morphs[name][vertices, 2].mean()) / morph[vertices, 2].mean()
            morphs[name] = morphs[name] + weight * morph
    smile_axis_scales = rng.normal(1, 0.14, 3).astype(np.float32)
    for name in ("upper_lip_up", "lower_lip_down"):  # how much of the teeth a person shows
        morphs[name] = morphs[name] * np.float32(rng.uniform(0.6, 1.2))
    # Each person's smile deviates from the template's in proportion to how far it moves a vertex.
    deviation = sample_deformation(*_SMILE_DEFORMATION_MM, rng) / _SMILE_DISTANCE_M
    cheek_offsets = _sample_cheek_offsets(traits, rng)
    for name, side in (("smile_left", 1), ("smile_right", -1)):
        distances = np.minimum(np.linalg.norm(morphs[name], axis=1, keepdims=True), _SMILE_DISTANCE_M)
        morphs[name] = morphs[name] * smile_axis_scales * np.float32(rng.normal(1, 0.06)) + distances * deviation
        morphs[name] += cheek_offsets * smoothstep(side * template.base_vertices[:, :1], -0.01, 0.01)
    return morphs


def _sample_cheek_offsets(traits: Traits, rng: np.random.Generator) -> Array:
    """Return the (N, 3) offsets in metres of the nose, the cheeks and the nasolabial folds in a full smile."""
    template, coords = load_template(), get_vertex_coordinates()
    offsets_mm = combine_shapes(to_weight_vector(_SMILE_BLENDSHAPES_MM).astype(np.float32), template.blendshapes)
    distance = coords.abs_x - np.interp(coords.z, _FOLD_Z, _FOLD_X) - rng.normal(0, 1)  # positive on the cheek
    cheek = smoothstep(distance, 0, 6) * compute_gaussian_falloff(distance, 6, 16)
    height = _CHEEK_HEIGHT_MM * cheek - _FOLD_DEPTH_MM * compute_gaussian_falloff(distance, 0, 3.5)
    height *= smoothstep(coords.z, -92, -66) * smoothstep(coords.z, -24, -40) * coords.front_mask
    height *= smoothstep(coords.lip_ring, 4, 8) * rng.uniform(0.7, 1.2) * (1 + 0.3 * traits.age_fraction)
    offsets_mm[: len(height), 0] += 0.4 * np.sign(coords.x) * height
    offsets_mm[: len(height), 1] -= height
    return offsets_mm / 1000
