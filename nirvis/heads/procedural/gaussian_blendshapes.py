"""Analytic blendshapes for the facial features that MakeHuman has no target for. All values are our own estimates.

`scripts/head_template` evaluates them, so the template must be compiled again after a change.
"""

from typing import NamedTuple

type Vector = tuple[float, float, float]


class GaussianBlendshape(NamedTuple):
    """An anisotropic Gaussian displacement on the +X side of the template's face, mirrored to the other side."""

    center_mm: Vector
    radii_mm: Vector  # the distances at which the displacement falls to 1/e
    direction: Vector
    amplitude_mm: float  # the σ of its weight in the population


GAUSSIAN_BLENDSHAPES = {
    "frontal eminences": GaussianBlendshape((26, -8, 56), (24, 30, 22), (0.2, -1, 0.2), 1.2),
    "temples": GaussianBlendshape((64, 30, 22), (16, 24, 20), (1, -0.3, 0), 1.3),
    "glabella": GaussianBlendshape((0, -15, 15), (13, 12, 9), (0, -1, 0), 0.9),
    "inner brow ridge": GaussianBlendshape((20, -13, 19), (13, 12, 8), (0, -1, -0.2), 1.0),
    "outer brow ridge": GaussianBlendshape((46, -2, 16), (12, 16, 8), (0.5, -1, -0.2), 1.0),
    "eye depth": GaussianBlendshape((31, 0, 0), (24, 30, 15), (0, 1, 0), 1.2),
    "orbit hollows": GaussianBlendshape((21, -5, 10), (9, 9, 4.5), (0, 1, 0.3), 0.9),
    "eyelid fullness": GaussianBlendshape((31, -5, 11.5), (13, 9, 4), (0, -1, -0.3), 0.9),
    "eyelid hoods": GaussianBlendshape((39, -3, 11), (10, 9, 4), (0, -0.6, -1), 0.8),
    "inner canthi": GaussianBlendshape((18.5, -1, -0.5), (7.5, 14, 7), (-1, 0, -0.35), 1.6),
    "outer canthi": GaussianBlendshape((44, 2, 0.5), (7, 14, 7), (1, 0.4, 0), 1.6),
    "pretarsal rolls": GaussianBlendshape((31, -3, -8), (11, 8, 2.8), (0, -1, 0), 0.4),
    "tear troughs": GaussianBlendshape((24, -4, -14), (11, 10, 5), (0, 1, 0), 0.9),
    "nasion": GaussianBlendshape((0, -14, -1), (9, 10, 11), (0, -1, 0), 1.6),
    "nasal dorsum": GaussianBlendshape((0, -20, -16), (8, 10, 10), (0, -1, 0.3), 1.1),
    "nasal sidewalls": GaussianBlendshape((9, -12, -17), (6, 9, 13), (1, -0.6, 0), 1.0),
    "supratip": GaussianBlendshape((0, -27, -27), (10, 9, 6.5), (0, -1, 0.6), 0.9),
    "nasal tip": GaussianBlendshape((7, -27, -35), (6, 7, 7), (0.9, -0.6, 0), 1.1),
    "infratip": GaussianBlendshape((0, -28, -41), (9, 6, 5), (0, -0.7, -0.7), 0.8),
    "columella": GaussianBlendshape((0, -21, -47), (5, 8, 4), (0, 0, -1), 0.8),
    "nostril rims": GaussianBlendshape((10, -20, -41), (4.5, 6, 4), (0.2, -0.3, 1), 0.8),
    "alae": GaussianBlendshape((16.5, -14.5, -38), (4.5, 5.5, 5.5), (1, -0.6, 0.3), 1.0),
    "alar height": GaussianBlendshape((15, -13, -43), (5, 7, 4), (0, -0.3, -1), 0.8),
    "nostril sills": GaussianBlendshape((8, -13, -47), (6, 6, 3.5), (0, -1, 0.4), 0.5),
    "alar creases": GaussianBlendshape((12, -17, -29), (5, 7, 3.5), (-0.7, 0.7, -0.4), 0.6),
    "alar bases": GaussianBlendshape((19, -8, -40), (4.5, 4, 8), (-0.3, 1, 0), 0.8),
    "cheekbones": GaussianBlendshape((48, 6, -20), (16, 18, 13), (0.6, -1, 0), 1.4),
    "zygomatic arches": GaussianBlendshape((66, 36, -16), (14, 24, 14), (1, -0.2, 0), 1.3),
    "mid cheeks": GaussianBlendshape((26, -6, -25), (13, 14, 12), (0.1, -1, 0), 1.0),
    "cheek pads": GaussianBlendshape((35, -3, -44), (11, 14, 14), (0.4, -1, -0.2), 1.2),
    "cheek hollows": GaussianBlendshape((53, 18, -54), (16, 22, 17), (-1, 0.6, 0), 1.5),
    "perioral projection": GaussianBlendshape((0, -12, -66), (32, 36, 21), (0, -1, 0), 1.3),
    "philtrum": GaussianBlendshape((0, -21, -53), (3.2, 8, 5), (0, 1, 0), 0.35),
    "cutaneous upper lip": GaussianBlendshape((11, -17, -53), (11, 9, 5), (0.1, -1, 0), 0.6),
    "upper vermilion border": GaussianBlendshape((6, -23, -57.5), (13, 8, 2.8), (0, -1, 0.4), 0.35),
    "upper vermilion": GaussianBlendshape((4, -21, -64), (13, 5, 2.6), (0, -1, -0.2), 0.4),
    "lower vermilion border": GaussianBlendshape((0, -18, -80), (9, 6, 2.8), (0, -0.7, -0.7), 0.4),
    "lower vermilion": GaussianBlendshape((10, -16, -73), (9, 6, 4), (0.2, -1, 0), 0.4),
    "mouth corners": GaussianBlendshape((24, -5, -67), (10, 14, 10), (0, -1, 0), 0.7),
    "modioli": GaussianBlendshape((32, -1, -67), (5.5, 10, 9), (0.6, -1, 0), 0.6),
    "labiomandibular grooves": GaussianBlendshape((16, -10, -81), (9, 9, 5), (-0.2, 1, 0), 0.6),
    "labiomental groove": GaussianBlendshape((0, -13, -85), (15, 8, 4.5), (0, 1, 0), 0.9),
    "chin pad": GaussianBlendshape((0, -11, -98), (19, 14, 10), (0, -1, 0), 1.2),
    "jowls": GaussianBlendshape((44, 14, -86), (13, 20, 14), (0.7, -0.3, -0.7), 1.0),
    "jaw angles": GaussianBlendshape((53, 48, -76), (16, 20, 18), (1, 0.1, -0.6), 1.5),
    "submental fullness": GaussianBlendshape((0, 32, -114), (30, 22, 16), (0, -0.3, -1), 1.5),
}
