"""Facial contours that are finer than the mesh, as grooves. They account for much of the variation in identity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .displacement import Groove, GrooveWidth
from .traits import Traits


class _Contour(NamedTuple):
    width: GrooveWidth
    mean_depth_mm: float
    depth_sigma_mm: float
    position_sigma_mm: tuple[float, float]  # in x and z
    points: list[tuple[float, float]]  # (x, z) template coordinates


# All values are our own estimates. Those on the nose vary little, since grooves there look like facets.
_CONTOURS = {
    "upper orbit": _Contour(GrooveWidth.MEDIUM, 0, 0.5, (1, 1.2), [(14, 2), (22, 9.5), (34, 11), (48, 4)]),
    "inner orbit": _Contour(GrooveWidth.MEDIUM, 0.25, 0.55, (1.2, 1.5), [(19, 13), (13.5, 3), (18, -9)]),
    "outer orbit": _Contour(GrooveWidth.MEDIUM, 0.24, 0.55, (1.5, 1.5), [(40, 10), (49, 1), (43, -9)]),
    "brow ridge": _Contour(GrooveWidth.MEDIUM, -0.18, 0.5, (2, 1), [(28, 13), (43, 11), (55, 3)]),
    "outer canthus": _Contour(GrooveWidth.NARROW, 0.6, 0.45, (0.5, 0.8), [(40, 3), (46, 0), (53, -4)]),
    "eyelid hood": _Contour(GrooveWidth.NARROW, 0.2, 0.39, (1, 0.8), [(28, 9.5), (42, 6.5), (53, -1)]),
    "inner canthus": _Contour(GrooveWidth.NARROW, 0.3, 0.39, (0.6, 0.6), [(21, 5), (15.5, -0.5), (17, -6)]),
    "lower eyelid": _Contour(GrooveWidth.NARROW, 0.05, 0.39, (1, 0.4), [(20, -4), (32, -6.5), (45, -3)]),
    "tear trough": _Contour(GrooveWidth.MEDIUM, 0.1, 0.6, (1, 2), [(15, -3), (24, -12), (42, -16)]),
    "eyelid-cheek junction": _Contour(GrooveWidth.MEDIUM, 0.12, 0.55, (1, 1.8), [(22, -10), (37, -12), (52, -5)]),
    "glabella": _Contour(GrooveWidth.WIDE, -0.18, 0.9, (1, 3), [(2, 4), (4, 16), (6, 30)]),
    "supraorbital groove": _Contour(GrooveWidth.WIDE, 0.06, 0.6, (3, 3), [(6, 28), (30, 32), (54, 26)]),
    "temple": _Contour(GrooveWidth.WIDE, 0.24, 0.8, (2, 3), [(54, 45), (59, 20), (58, -5)]),
    "nasion": _Contour(GrooveWidth.MEDIUM, 0.18, 0.14, (0, 2.5), [(-8, 5), (0, 4), (8, 5)]),
    "nasal dorsum": _Contour(GrooveWidth.MEDIUM, -0.03, 0.06, (1.3, 3), [(1.5, 5), (1.5, -15), (2, -38)]),
    "nasal sidewall": _Contour(GrooveWidth.MEDIUM, 0, 0.07, (1.6, 3), [(10, 8), (8.5, -10), (12, -32)]),
    "nasofacial groove": _Contour(GrooveWidth.MEDIUM, 0, 0.12, (1.5, 2), [(13, -8), (17, -22), (21, -36)]),
    "supratip": _Contour(GrooveWidth.MEDIUM, 0, 0.06, (0, 2.5), [(-10, -27), (0, -26), (10, -27)]),
    "lateral tip": _Contour(GrooveWidth.MEDIUM, 0.12, 0.16, (1.3, 1.5), [(6, -24), (8.5, -33), (7, -43)]),
    "infratip": _Contour(GrooveWidth.MEDIUM, 0, 0.1, (0, 1.5), [(-14, -39), (0, -43), (14, -39)]),
    "supra-alar crease": _Contour(GrooveWidth.NARROW, 0.2, 0.1, (0.8, 1.6), [(7, -33), (13, -29.5), (19, -34)]),
    "alar crease": _Contour(GrooveWidth.NARROW, 0.25, 0.39, (0.6, 1), [(15, -30), (19, -37), (17.5, -43.5), (10, -46)]),
    "ala": _Contour(GrooveWidth.MEDIUM, -0.12, 0.2, (0.8, 1.2), [(12, -31), (14.5, -36), (14, -42)]),
    "alar base": _Contour(GrooveWidth.MEDIUM, 0, 0.45, (1.2, 2), [(18, -29), (22, -40), (27, -51)]),
    "cheekbone": _Contour(GrooveWidth.WIDE, -0.15, 0.8, (2, 4), [(20, -20), (40, -22), (60, -12)]),
    "mid cheek": _Contour(GrooveWidth.WIDE, 0.12, 0.8, (3, 3), [(18, -12), (33, -26), (48, -42)]),
    "malar pad": _Contour(GrooveWidth.WIDE, -0.18, 0.8, (3, 3), [(26, -26), (35, -42), (42, -60)]),
    "submalar hollow": _Contour(GrooveWidth.WIDE, 0, 0.7, (3, 4), [(66, -18), (54, -42), (42, -66)]),
    "philtrum": _Contour(GrooveWidth.NARROW, 0.1, 0.2, (0.5, 0), [(0.5, -46), (1, -53), (1.5, -60)]),
    "philtral ridge": _Contour(GrooveWidth.NARROW, -0.15, 0.2, (0.8, 0), [(3.5, -46), (4.8, -53), (6, -60)]),
    "cutaneous upper lip": _Contour(GrooveWidth.MEDIUM, 0.09, 0.4, (1, 1.3), [(3, -51), (16, -52), (29, -62)]),
    "vermilion border": _Contour(GrooveWidth.NARROW, -0.15, 0.26, (0, 0.8), [(1, -57), (11, -56), (24, -63)]),
    "mouth corner": _Contour(GrooveWidth.MEDIUM, 0.1, 0.55, (1.3, 1.8), [(25, -59), (27, -66), (25.5, -75)]),
    "modiolus": _Contour(GrooveWidth.MEDIUM, 0, 0.5, (1.5, 2), [(29, -56), (33, -67), (30, -79)]),
    "labiomental groove": _Contour(GrooveWidth.MEDIUM, 0.05, 0.35, (0, 1.5), [(-20, -80), (0, -82.5), (20, -80)]),
    "labiomandibular groove": _Contour(GrooveWidth.MEDIUM, 0.06, 0.6, (1.5, 1.5), [(27, -70), (19, -79), (9, -85)]),
    "prejowl groove": _Contour(GrooveWidth.WIDE, 0.24, 0.9, (2.5, 2), [(14, -82), (24, -93), (24, -108)]),
    "chin": _Contour(GrooveWidth.WIDE, -0.18, 0.45, (0, 2.5), [(-20, -97), (0, -96), (20, -97)]),
}
_ORBIT_CONTOURS = ("upper orbit", "inner orbit", "outer orbit", "nasal sidewall")  # their depth depends on ancestry


def sample_contours(traits: Traits) -> Iterator[Groove]:
    """Yield one groove for each contour, with this person's depth and position."""
    rng = traits.create_rng("contours")
    depth_scale = (0.78 + 0.15 * traits.is_male + 0.2 * traits.age_fraction) * (1 - 0.1 * traits.build)
    for name, contour in _CONTOURS.items():
        ancestry_scale = traits.get_prior("orbit_depth_scale") if name in _ORBIT_CONTOURS else 1
        mean_depth_mm = 0.9 * depth_scale * contour.mean_depth_mm * ancestry_scale
        # A linear term rotates and stretches the curve, and a constant term translates it.
        jitter = np.outer(np.linspace(-1, 1, len(contour.points)), rng.normal(0, 0.6, 2)) + rng.normal(0, 1, 2)
        jitter += rng.normal(0, 0.4, jitter.shape)
        points = contour.points + jitter * contour.position_sigma_mm
        depth_mm = mean_depth_mm + depth_scale * contour.depth_sigma_mm * rng.uniform(-1.7, 1.7)  # unit variance
        yield Groove(contour.width, depth_mm, points.tolist())
