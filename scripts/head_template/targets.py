"""The template's deformation targets, as (N, 3) offsets for MakeHuman's full-body mesh."""

from itertools import product

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.gaussian_blendshapes import GAUSSIAN_BLENDSHAPES, GaussianBlendshape

from .makehuman import BaseMesh, find_data_directory, read_face_unit, read_target

_SEXES, _AGES = ("female", "male"), ("young", "old")
MACRO_TARGET_NAMES = (
    *(f"{group}-{sex}-{age}" for sex, age, group in product(_SEXES, _AGES, ("african", "asian", "caucasian"))),
    *(f"universal-{sex}-{age}-averagemuscle-{end}weight" for sex, age, end in product(_SEXES, _AGES, ("min", "max"))),
)

# The morphs that `nirvis.sampling.appearance` uses, each as a sum of ARKit face units.
MORPH_FACE_UNITS = {
    "smile_left": ("mouthSmileLeft",),
    "smile_right": ("mouthSmileRight",),
    "cheeks_up": ("cheekSquintLeft", "cheekSquintRight"),
    "jaw_open": ("jawOpen",),
    "upper_lip_up": ("mouthUpperUpLeft", "mouthUpperUpRight"),
    "lower_lip_down": ("mouthLowerDownLeft", "mouthLowerDownRight"),
    "lips_stretch": ("mouthStretchLeft", "mouthStretchRight"),
    "lips_funnel": ("mouthFunnel",),
    "lips_pucker": ("mouthPucker",),
    "lips_press": ("mouthPressLeft", "mouthPressRight"),
    "corners_down": ("mouthFrownLeft", "mouthFrownRight"),
    "sneer": ("noseSneerLeft", "noseSneerRight"),
    "brows_down": ("browDownLeft", "browDownRight"),
    "brows_inner_up": ("browInnerUp",),
    "brows_outer_up": ("browOuterUpLeft", "browOuterUpRight"),
    "blink": ("eyeBlinkLeft", "eyeBlinkRight"),
    "squint": ("eyeSquintLeft", "eyeSquintRight"),
    "eyes_wide": ("eyeWideLeft", "eyeWideRight"),
    "gaze_up": ("eyeLookUpLeft", "eyeLookUpRight"),
    "gaze_down": ("eyeLookDownLeft", "eyeLookDownRight"),
    "gaze_left": ("eyeLookOutLeft", "eyeLookInRight"),  # toward the person's left, which is +X
    "gaze_right": ("eyeLookInLeft", "eyeLookOutRight"),
}

# Our own correctives for the smile, whose face unit lacks the raised cheek and the nasolabial fold.
_SMILE_CORRECTIVES = (
    GaussianBlendshape((37, -2, -35), (13, 16, 13), (0.35, -1, 0.5), 2.6),
    GaussianBlendshape((41, 4, -58), (7, 14, 15), (0.6, -1, 0), 1.7),
    GaussianBlendshape((23, -8, -48), (5, 10, 7), (0, 1, 0), 1.2),
    GaussianBlendshape((29, -3, -64), (5, 10, 12), (0.6, 1, 0.2), 1.6),
    GaussianBlendshape((26, -5, -67), (10, 14, 9), (0.5, 0.2, 1), 1.2),
    GaussianBlendshape((33, -3, -8), (13, 10, 5), (0, -0.6, 1), 1.0),
    GaussianBlendshape((9, -19, -63), (15, 10, 5), (0, 0.4, 1), 0.6),
)
# Gains at these distances from the symmetry plane. Without them, a grin opens the mouth in a V and not in an arc.
_LIP_GAIN_KNOTS_MM = (0, 8, 16, 24, 40)
_LIP_GAINS = {"upper_lip_up": (1.35, 1.1, 0.8, 0.75, 1), "lower_lip_down": (0.75, 0.95, 1.5, 1.6, 1)}
_EYE_CORNER_VERTICES = [6805, 6850]  # of one eye, in the base mesh
_UNPAIRED_TARGET_SUFFIXES = ("diamond", "triangular", "oval", "rectangular", "round", "square", "triangle")


def build_blendshape(mesh: BaseMesh, name: str, skin_vertices: Array) -> Array:
    """Return the blendshape `name` as one linear direction, scaled to a maximum offset of 1 on `skin_vertices`."""
    if name in GAUSSIAN_BLENDSHAPES:
        offsets = _evaluate_gaussian(GAUSSIAN_BLENDSHAPES[name], _to_template_mm(mesh))
    else:
        offsets = np.sum([sign * read_target(mesh, target) for target, sign in _list_signed_targets(name)], axis=0)
    return offsets / np.linalg.norm(offsets[skin_vertices], axis=1).max()


def build_asymmetry_targets(mesh: BaseMesh) -> list[Array]:
    """Return half of the difference between each pair of left and right asymmetry targets."""
    paths = sorted((find_data_directory() / "mpfb2/targets/asym").glob("asym-*-l.target.gz"))
    names = [f"asym/{path.name.removesuffix('-l.target.gz')}" for path in paths]
    return [(read_target(mesh, f"{name}-l") - read_target(mesh, f"{name}-r")) / 2 for name in names]


def build_morph(mesh: BaseMesh, name: str) -> Array:
    """Return the morph `name`, a key of `MORPH_FACE_UNITS`."""
    offsets = np.sum([read_face_unit(mesh, unit) for unit in MORPH_FACE_UNITS[name]], axis=0)
    if name in _LIP_GAINS:
        offsets *= np.interp(np.abs(_to_template_mm(mesh)[:, :1]), _LIP_GAIN_KNOTS_MM, _LIP_GAINS[name])
    if side := {"smile_left": 1, "smile_right": -1}.get(name):
        points_mm, body_vertices = _to_template_mm(mesh), np.unique(mesh.groups["body"][..., 0])
        corrective_mm = sum(item.amplitude_mm * _evaluate_gaussian(item, points_mm) for item in _SMILE_CORRECTIVES)
        side_weight = (1 + np.tanh(side * points_mm[:, :1] / 6)) / 2
        offsets[body_vertices] += (corrective_mm * side_weight / 1000)[body_vertices]
    return offsets


def _list_signed_targets(name: str) -> list[tuple[str, int]]:
    """Return the MakeHuman targets that the blendshape `name` is the sum of, each with its sign."""
    if "/" in name:
        stem, suffixes = name.rsplit("-", 1)
        negative, positive = suffixes.split("/")
        targets = [(f"{stem}-{negative}", -1), (f"{stem}-{positive}", 1)]
    elif name.endswith(_UNPAIRED_TARGET_SUFFIXES):
        targets = [(name, 1)]
    else:
        targets = [(f"{name}-decr", -1), (f"{name}-incr", 1)]
    feature = name.split("-")[0]
    directory = {"eye": "eyes", "ear": "ears"}.get(feature, feature)
    prefixes = ("l-", "r-") if feature in ("eye", "ear", "cheek") else ("",)
    return [(f"{directory}/{prefix}{target}", sign) for target, sign in targets for prefix in prefixes]


def _evaluate_gaussian(blendshape: GaussianBlendshape, points_mm: Array) -> Array:
    """Return the offsets of `blendshape` and its mirror image at (N, 3) `points_mm`, for an amplitude of 1."""
    x, yz = points_mm[:, :1], points_mm[:, 1:]
    weights = np.zeros((len(points_mm), 1))
    for side in (1, -1):
        scaled = (np.hstack([side * x, yz]) - blendshape.center_mm) / blendshape.radii_mm
        weights += np.exp(-np.sum(scaled**2, 1, keepdims=True))
    # The X component changes sign smoothly across the symmetry plane.
    return weights * np.hstack([np.tanh(x / 4), np.ones_like(yz)]) * blendshape.direction


def _to_template_mm(mesh: BaseMesh) -> Array:
    """Return the vertices in template coordinates."""
    return (mesh.vertices - mesh.vertices[_EYE_CORNER_VERTICES].mean(0) * (0, 1, 1)) * 1000
