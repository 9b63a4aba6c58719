"""The shape from which the registration starts: the template, deformed by its own targets to resemble the scans."""

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.blendshapes import to_weight_vector
from nirvis.heads.procedural.template import Template
from nirvis.heads.procedural.trait_shapes import compute_macro_weights

_HEAD_SCALE = 1.07  # MakeHuman's adults have an interpupillary distance of 58 mm, and real adults about 62 mm
# Most of these blendshape weights were fitted by least squares to ICT-FaceKit's mean. The rest are our own estimates.
INITIAL_WEIGHTS_MM = {
    "head-age": 1.8,
    "head-angle-in/out": 8,
    "head-scale-vert": -1.7,
    "head-scale-depth": -4.3,
    "head-invertedtriangular": 1.1,
    "head-rectangular": -4.2,
    "head-round": 2.4,
    "head-square": 1.9,
    "forehead-scale-vert": -2.3,
    "forehead-temple": 3.5,
    "forehead-trans-backward/forward": 6.4,
    "eyebrows-trans-down/up": 4.5,
    "eye-bag": 1.2,
    "eye-push1-in/out": 0.8,
    "eye-trans-down/up": 2.7,
    "nose-curve-concave/convex": 1.2,
    "nose-flaring": 2.2,
    "nose-hump": -0.7,
    "nose-nostrils-width": -0.5,
    "nose-point-down/up": 0.7,
    "nose-scale-horiz": 1,
    "nose-trans-backward/forward": 0.8,
    "nose-trans-down/up": 2.7,
    "nose-volume": 0.5,
    "nose-width3": -1.8,
    "mouth-angles-down/up": 1.1,
    "mouth-cupidsbow-width": -1,
    "mouth-dimples-in/out": -0.7,
    "mouth-laugh-lines-in/out": -0.9,
    "mouth-lowerlip-middle-down/up": -0.5,
    "mouth-lowerlip-width": -1.4,
    "mouth-philtrum-volume": 0.8,
    "mouth-scale-vert": -0.8,
    "mouth-trans-down/up": 1.3,
    "mouth-upperlip-height": 0.7,
    "mouth-upperlip-width": 0.5,
    "cheek-volume": 0.8,
    "chin-bones": 1.6,
    "chin-height": -4.4,
    "chin-jaw-drop": 0.8,
    "chin-prominent": -2.2,
    "chin-triangle": 2.1,
    "ear-flap": 1,
    "ear-scale": 0.5,
    "ear-trans-down/up": 1.5,
    "neck-double": 1.5,
    "neck-scale-horiz": 2.7,
    "temples": -0.8,
    "glabella": 0.5,
    "inner brow ridge": 1.2,
    "outer brow ridge": 0.9,
    "eye depth": 1.7,
    "orbit hollows": 1.2,
    "pretarsal rolls": 0.5,
    "nasion": 0.8,
    "infratip": 0.3,
    "alae": 1.4,
    "alar height": 1.3,
    "alar creases": 0.5,
    "alar bases": 0.3,
    "perioral projection": -2.6,
    "philtrum": 0.5,
    "cutaneous upper lip": -1,
    "upper vermilion border": -0.7,
    "lower vermilion": 1.2,
    "mouth corners": -1.3,
    "modioli": -0.4,
    "labiomandibular grooves": -0.9,
    "labiomental groove": 0.6,
}


def compute_initial_shape(template: Template) -> Array:
    """Return (N, 3) vertices in metres."""
    weights = compute_macro_weights(0.5, 0.05, np.array([0.15, 0.15, 0.7]), 0)
    offsets = np.tensordot(weights, template.macro_targets, 1)
    offsets += np.tensordot(to_weight_vector(INITIAL_WEIGHTS_MM) / 1000, template.blendshapes, 1)
    return _HEAD_SCALE * (template.base_vertices + offsets)
