"""The identity blendshapes, and the distribution of their weights. All values are our own estimates.

A weight is in mm, measured at the vertex that the blendshape moves furthest. After a change to the names or their
order, compile the template again with `python -m scripts.head_template`.
"""

import functools
from collections.abc import Mapping

import numpy as np

from nirvis.heads.head import Array

from .gaussian_blendshapes import GAUSSIAN_BLENDSHAPES

# The σ of each weight's independent variation. Hyphenated names are MakeHuman's targets. A name that ends in "a/b"
# is a pair of targets, for negative and positive weights.
BLENDSHAPE_SIGMAS_MM = {
    "head-age": 0.9,
    "head-fat": 1.8,
    "head-angle-in/out": 1.8,
    "head-scale-horiz": 1.4,
    "head-scale-vert": 1.8,
    "head-scale-depth": 1.8,
    "head-back-scale-depth": 3.0,
    "head-diamond": 1.3,
    "head-invertedtriangular": 1.3,
    "head-oval": 1.3,
    "head-rectangular": 1.4,
    "head-round": 1.3,
    "head-square": 1.4,
    "head-triangular": 1.3,
    "forehead-nubian": 2.4,
    "forehead-scale-vert": 3.0,
    "forehead-temple": 1.3,
    "forehead-trans-backward/forward": 1.8,
    "eyebrows-angle-down/up": 1.0,
    "eyebrows-trans-backward/forward": 1.6,
    "eyebrows-trans-down/up": 2.0,
    "eye-bag": 1.0,
    "eye-bag-height": 1.0,
    "eye-bag-in/out": 0.7,
    "eye-corner1-down/up": 0.6,
    "eye-corner2-down/up": 0.6,
    "eye-epicanthus-in/out": 1.3,
    "eye-eyefold-angle-down/up": 0.7,
    "eye-eyefold-concave/convex": 0.9,
    "eye-eyefold-down/up": 0.9,
    "eye-height1": 0.6,
    "eye-height2": 0.6,
    "eye-height3": 0.6,
    "eye-push1-in/out": 1.0,
    "eye-push2-in/out": 0.9,
    "eye-scale": 0.7,
    "eye-trans-down/up": 1.4,
    "eye-trans-in/out": 1.4,
    "nose-base-down/up": 1.4,
    "nose-compression-compress/uncompress": 1.3,
    "nose-curve-concave/convex": 2.0,
    "nose-flaring": 1.4,
    "nose-greek": 1.7,
    "nose-hump": 1.4,
    "nose-nostrils-angle-down/up": 1.3,
    "nose-nostrils-width": 1.3,
    "nose-point-down/up": 2.0,
    "nose-point-width": 1.1,
    "nose-scale-depth": 2.2,
    "nose-scale-horiz": 1.3,
    "nose-scale-vert": 2.0,
    "nose-septumangle": 1.3,
    "nose-trans-backward/forward": 1.4,
    "nose-trans-down/up": 1.4,
    "nose-volume": 2.0,
    "nose-width1": 1.1,
    "nose-width2": 1.3,
    "nose-width3": 1.4,
    "mouth-angles-down/up": 1.0,
    "mouth-cupidsbow": 0.7,
    "mouth-cupidsbow-width": 0.7,
    "mouth-dimples-in/out": 0.7,
    "mouth-laugh-lines-in/out": 1.0,
    "mouth-lowerlip-ext-down/up": 0.4,
    "mouth-lowerlip-height": 1.0,
    "mouth-lowerlip-middle-down/up": 0.45,
    "mouth-lowerlip-volume": 0.9,
    "mouth-lowerlip-width": 1.0,
    "mouth-philtrum-volume": 0.7,
    "mouth-scale-depth": 0.8,
    "mouth-scale-horiz": 1.4,
    "mouth-scale-vert": 0.8,
    "mouth-trans-backward/forward": 1.3,
    "mouth-trans-down/up": 1.4,
    "mouth-upperlip-ext-down/up": 0.4,
    "mouth-upperlip-height": 0.7,
    "mouth-upperlip-middle-down/up": 0.45,
    "mouth-upperlip-volume": 0.7,
    "mouth-upperlip-width": 1.0,
    "cheek-bones": 1.8,
    "cheek-inner": 1.6,
    "cheek-trans-down/up": 1.7,
    "cheek-volume": 1.7,
    "chin-bones": 2.7,
    "chin-cleft": 0.7,
    "chin-height": 2.4,
    "chin-jaw-drop": 1.5,
    "chin-prognathism": 1.5,
    "chin-prominent": 2.2,
    "chin-triangle": 1.5,
    "chin-width": 2.5,
    "ear-flap": 2.0,
    "ear-lobe": 1.4,
    "ear-rot-backward/forward": 1.4,
    "ear-scale": 1.4,
    "ear-scale-vert": 1.3,
    "ear-shape-round": 1.2,
    "ear-trans-down/up": 1.8,
    "ear-wing": 1.9,
    "neck-double": 1.3,
    "neck-scale-horiz": 1.7,
} | {name: blendshape.amplitude_mm for name, blendshape in GAUSSIAN_BLENDSHAPES.items()}

# Latent factors that correlate the blendshapes: the weights that each factor adds per σ.
FACTOR_LOADINGS_MM = {
    "long face": {"head-scale-vert": 2.1, "nose-scale-vert": 0.8, "chin-height": 1.4, "head-scale-horiz": -0.8},
    "broad face": {"head-scale-horiz": 1.4, "cheek-bones": 1.0, "chin-bones": 1.4, "nose-scale-horiz": 0.6},
    "large nose": {"nose-scale-depth": 1.3, "nose-scale-vert": 0.8, "nose-hump": 0.6, "nose-point-down/up": -0.8},
    "wide nose": {"nose-scale-horiz": 0.8, "nose-flaring": 0.6, "nose-point-width": 0.5, "mouth-scale-horiz": 0.8},
    "full lips": {
        "mouth-upperlip-height": 0.7,
        "mouth-lowerlip-height": 1.0,
        "mouth-upperlip-volume": 0.6,
        "mouth-lowerlip-volume": 0.7,
        "mouth-scale-vert": 0.5,
    },
    "open eyes": {"eye-height1": 0.4, "eye-height2": 0.6, "eye-height3": 0.4, "eye-eyefold-down/up": 0.5},
    "prominent brow": {
        "eyebrows-trans-backward/forward": 1.3,
        "eyebrows-trans-down/up": -1.0,
        "eye-push1-in/out": -0.5,
    },
    "low facial fat": {"cheek hollows": 0.8, "orbit hollows": 0.7, "tear troughs": 0.5, "cheek pads": -0.7},
    "large jaw": {"chin-prominent": 1.4, "chin-width": 1.4, "chin-bones": 1.4, "chin-prognathism": 0.7},
}


def to_weight_vector(weights_mm: Mapping[str, float]) -> Array:
    """Return `weights_mm` in the order of `BLENDSHAPE_SIGMAS_MM`, with 0 for the blendshapes that it omits."""
    return np.array([weights_mm.get(name, 0) for name in BLENDSHAPE_SIGMAS_MM])


@functools.cache
def get_loading_matrix() -> Array:
    """Return the (blendshapes + factors, blendshapes) matrix that maps N(0, 1) variates to weights in mm."""
    independent = np.diag(list(BLENDSHAPE_SIGMAS_MM.values()))
    return np.vstack([independent, *map(to_weight_vector, FACTOR_LOADINGS_MM.values())])
