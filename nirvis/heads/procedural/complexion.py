"""The low-frequency variation of the skin's pigments and oiliness. Lengths are mm in template coordinates.

All amounts are our own estimates, chosen by comparing enlarged renders with photos.
"""

import functools
from typing import NamedTuple

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.heads.head import Array

from .atlas import TextureAtlas, get_coarse_coordinates
from .hair_density import compute_beard_fields
from .pigments import estimate_melanin
from .traits import Traits


class Complexion(NamedTuple):
    """Textures of amounts, relative to those of `Traits.skin_rgb`."""

    melanin: Array
    blood: Array
    dermal: Array  # absorbers below the surface, which appear bluish: veins and shaved hair
    oiliness: Array
    shade: Array  # a neutral absorbance


class _Zone(NamedTuple):
    """The (mean, maximum deviation) of each amount in a Gaussian patch."""

    patch: tuple[float, ...]  # the arguments of `TemplateCoordinates.compute_patch`
    melanin: tuple[float, float] = (0, 0)
    blood: tuple[float, float] = (0, 0)
    dermal: tuple[float, float] = (0, 0)
    oiliness: tuple[float, float] = (0, 0)
    dark_skin_melanin: float = 0  # added to the mean on dark skin, whose tone varies more across the face
    aged_dermal: float = 0  # added to the mean at 80 years


_ZONES = {
    "forehead": _Zone((0, 48, 46, 24), (0, 0.06), (0.02, 0.04), oiliness=(0.5, 0.3), dark_skin_melanin=0.1),
    "lateral forehead": _Zone((44, 42, 17, 24), (0.02, 0.05), dark_skin_melanin=0.16),
    "lower cheek": _Zone((40, -66, 15, 17), (0.02, 0.04), dark_skin_melanin=0.12),
    "glabella": _Zone((0, 12, 13, 6), (0.05, 0.06), (0.02, 0.05), (0.02, 0.04), (0.2, 0.2)),
    "temple": _Zone((58, 28, 9, 22), (0.11, 0.08), dermal=(0.03, 0.05), dark_skin_melanin=0.2),
    "below the brow": _Zone((40, 12.5, 15, 4.5, -0.05), (-0.1, 0.1), (0, 0.05), (-0.05, 0.06)),
    "upper eyelid": _Zone((30, 7.5, 13, 3.5), (0, 0.13), (0, 0.06), (0.06, 0.09), (0.3, 0.2), 0.08, 0.05),
    "inner orbit": _Zone((17, 9, 6, 6), (-0.02, 0.11), (-0.02, 0.03), (0.04, 0.08), dark_skin_melanin=0.08),
    "inner canthus": _Zone((14, -2, 4.5, 5), (-0.1, 0.11), (-0.03, 0.03), (0, 0.06), (0.4, 0.3)),
    "outer canthus": _Zone((48, -2, 7, 7, -0.2), (0.08, 0.1), (0.02, 0.05), (0.08, 0.08), dark_skin_melanin=0.2),
    "tear trough": _Zone((22, -10, 8, 4, -0.6), (-0.15, 0.11), (0.06, 0.05), (0.12, 0.09), (0.2, 0.2), 0.2, 0.08),
    "lower eyelid": _Zone((35, -8, 12, 4), (-0.05, 0.1), (0.06, 0.06), (0.12, 0.08), (0.2, 0.2), 0.12, 0.05),
    "cheekbone": _Zone((37, -22, 17, 9), (-0.02, 0.06), (0.02, 0.06), (0, 0), (0.3, 0.25), -0.12),
    "inner cheek": _Zone((29, -33, 11, 12), (-0.04, 0.05), (0.07, 0.07), dark_skin_melanin=-0.06),
    "outer cheek": _Zone((48, -36, 17, 20, 0.3), (0.04, 0.06), (0.05, 0.07), dark_skin_melanin=0.1),
    "nose bridge": _Zone((0, -17, 10, 14), (0.06, 0.08), (0.13, 0.07), oiliness=(0.3, 0.3)),
    "nose side": _Zone((11, -18, 5, 14), (0.05, 0.07), (0.02, 0.05), (0.02, 0.05), dark_skin_melanin=0.04),
    "nose tip": _Zone((0, -35, 10, 8), (-0.05, 0.07), (0.15, 0.08), oiliness=(0.9, 0.3)),
    "ala": _Zone((17, -40, 5, 6), (-0.03, 0.07), (0.08, 0.08), oiliness=(0.3, 0.2)),
    "upper lip": _Zone((14, -52, 14, 6, -0.25), (0.06, 0.06), (-0.01, 0.04), (0.03, 0.04), dark_skin_melanin=0.12),
    "mouth corner": _Zone((29, -73, 9, 11), (0.08, 0.07), (-0.04, 0.03), (0.03, 0.04), dark_skin_melanin=0.16),
    "below the lip": _Zone((0, -85, 18, 5), (0.01, 0.06), (-0.01, 0.03), (0.02, 0.04), dark_skin_melanin=0.1),
    "chin": _Zone((0, -98, 17, 11), (0.02, 0.06), (0.05, 0.06), oiliness=(0.3, 0.2), dark_skin_melanin=0.05),
    "jaw": _Zone((54, -72, 16, 24), (0.05, 0.06), (-0.03, 0.03), (0.03, 0.03), dark_skin_melanin=0.12),
}
# Occlusion by relief that the mesh lacks, as (patch, mean absorbance, maximum deviation). It is negative on a bulge.
_RELIEF = {
    "eyelid fold": ((32, 11.5, 11, 2.6, 0.1), -0.3, 0.1),
    "inner crease": ((20.5, 6, 4.5, 2.2, 0.8), 0.14, 0.15),
    "nose root": ((11, 5, 3.5, 8), 0.17, 0.08),
    "brow ridge": ((16, 22, 22, 3.5), -0.07, 0.05),
    "frontal slope": ((40, 38, 20, 14), 0.09, 0.05),
    "brow head": ((13, 10, 6, 3.5, 0.3), 0.06, 0.08),
    "outer fold": ((48, 11, 8, 3, -0.3), 0.08, 0.1),
    "inner canthus": ((14.5, -2, 3, 5), -0.13, 0.08),
    "tarsal plate": ((30, 7, 13, 2, -0.05), -0.2, 0.1),
    # The dorsum is fusiform: narrow at the radix, wide at the keystone, and narrow again above the tip.
    "radix": ((4.5, 3, 2.5, 6), 0.15, 0.06),
    "keystone": ((5, -11, 3, 4.5), -0.11, 0.06),
    "lower dorsum": ((5, -24, 3, 3.5), 0.12, 0.06),
    "nose flank": ((6, -17, 2.5, 9), 0.08, 0.06),
    "nasal sidewall": ((11, -20, 3, 16), -0.04, 0.05),
    "nasofacial groove": ((18, -25, 3.5, 7), 0.02, 0.06),
    "nose tip": ((0, -33, 6, 4), -0.2, 0.08),
    "buccal fold": ((35, -56, 6, 10), 0.1, 0.06),
    "jaw angle": ((58, -52, 9, 34, 0.8), 0.2, 0.08),
    "chin fold": ((0, -81, 10, 2.2), 0.33, 0.1),
    "outer canthus": ((50, 2, 4.5, 4), 0.18, 0.12),
    "lower eyelid": ((28, -8, 9, 4, -0.15), 0.08, 0.08),
    "eyelid-cheek junction": ((42, -11, 7, 7), 0.13, 0.06),
    "malar pad": ((25, -15, 9, 3.5, -0.4), -0.02, 0.07),
    "supratip": ((0, -26, 9, 4), 0.08, 0.06),
    "supra-alar crease": ((11, -30, 4.5, 5), 0.12, 0.08),
    "columella": ((0, -40, 5, 3), -0.08, 0.1),
    "alar base": ((19, -38, 4, 6), -0.1, 0.07),
    "alar rim": ((16, -44, 4.5, 1.6, 0.45), 0.33, 0.15),
    "alar crease": ((18.5, -36, 1.8, 5), 0.07, 0.08),
    "columellar base": ((0, -46, 6, 2), 0.15, 0.08),
    "philtrum": ((0, -51, 7, 3), -0.06, 0.05),
    "white roll": ((3, -57.5, 6, 1.6), -0.16, 0.08),
    "upper vermilion": ((2, -62, 10, 2.6), 0.26, 0.08),
    "lower vermilion": ((0, -71, 16, 3.5), -0.2, 0.08),
    "nostril sill": ((12, -47.5, 6, 2.2, 0.1), 0.2, 0.08),
    "nasolabial fold": ((27, -55, 8, 5, -0.9), 0.05, 0.08),
    "upper lip corner": ((25, -63, 4, 3), -0.04, 0.08),
    "lower lip corner": ((21, -73, 5, 3, 0.6), 0.33, 0.12),
    "lower lip border": ((12, -77, 10, 2.5, 0.2), -0.1, 0.08),
    "preauricular groove": ((69, -18, 7, 24), 0.12, 0.1),
    "prejowl": ((30, -88, 10, 7), 0.06, 0.05),
}
# Added to those means for men, and subtracted for women.
_MALE_RELIEF_OFFSETS = {
    "eyelid fold": -0.07,
    "tarsal plate": -0.11,
    "outer canthus": -0.07,
    "nose flank": 0.05,
    "nasal sidewall": 0.05,
    "supra-alar crease": 0.05,
    "philtrum": -0.04,
    "alar rim": 0.06,
    "columella": -0.07,
    "lower eyelid": -0.04,
    "jaw angle": -0.07,
    "chin fold": 0.1,
    "upper lip corner": -0.1,
    "upper vermilion": 0.08,
}
_PERIORBITAL_ZONES = ("upper eyelid", "inner orbit", "outer canthus", "tear trough", "lower eyelid")
_NOSE_RELIEF = ("nose root", "nose flank", "nasofacial groove")  # it is shallower beside a low nasal bridge
_BLUSH_ZONES = ("inner cheek", "outer cheek")


def compute_skin_darkness(traits: Traits) -> float:
    """Return the melanin amount scaled from 0 to 1. It saturates at 1.6, which is typical of dark skin."""
    return min(1.0, estimate_melanin(traits.skin_rgb) / 1.6)


def generate_complexion(atlas: TextureAtlas, traits: Traits) -> Complexion:
    """Return the regional variation of the skin, computed at a low resolution and resized to `atlas`."""
    coords, rng, darkness = get_coarse_coordinates(), traits.create_rng("complexion"), compute_skin_darkness(traits)
    means, spreads = np.array([zone[1:5] for zone in _ZONES.values()]).T  # (amount, zone)
    means[0] += darkness * rng.uniform(0.3, 1.5) * np.array([zone.dark_skin_melanin for zone in _ZONES.values()])
    means[2] += 0.5 * darkness * np.array([zone.dark_skin_melanin for zone in _ZONES.values()])
    means[2] += traits.age_fraction * np.array([zone.aged_dermal for zone in _ZONES.values()])
    # The zones around the eye darken together.
    circles = traits.get_prior("periorbital_melanin") * rng.gamma(1.5, 0.4) + rng.normal(0, 0.04)
    means[[0, 2]] += np.outer((0.7, 0.4), np.isin(list(_ZONES), _PERIORBITAL_ZONES)) * circles
    amounts = (means + spreads * rng.uniform(-1, 1, means.shape)) * (
        1 - 0.3 * traits.make_up
    )  # foundation evens the tone
    amounts[1] += np.isin(list(_ZONES), _BLUSH_ZONES) * traits.make_up * rng.uniform(0, 0.12)
    amounts[1] *= (1 - 0.6 * darkness) * rng.uniform(0.6, 1.3)
    zone_patches = tuple(zone.patch for zone in _ZONES.values())
    melanin, blood, dermal, oiliness = np.tensordot(amounts.astype(np.float32), _compute_patches(zone_patches), 1)
    shade = _sample_relief(traits, rng)

    blood += 0.14 * (1 - 0.6 * darkness) * coords.ear_mask - 0.02
    melanin += 0.12 * darkness * smoothstep(coords.azimuth_deg, 40, 75) - 0.2 * coords.ear_mask
    if traits.is_male:
        hair_darkness = (1 - traits.gray_fraction) * float(np.exp(-5 * traits.hair_rgb[0]))
        beard_shadow = rng.uniform(0.08, 0.4) * hair_darkness * traits.get_prior("beard_scale")
        dermal += compute_beard_fields(coords, traits)[0] * beard_shadow
    oiliness = (oiliness + 0.2).clip(0, 1.2) * rng.uniform(0.3, 1.1)
    return Complexion(*map(atlas.resize_texture, (melanin, blood, dermal, oiliness, shade)))


def _sample_relief(traits: Traits, rng: np.random.Generator) -> Array:
    patches, means, spreads = zip(*_RELIEF.values(), strict=True)
    scales = np.where(np.isin(list(_RELIEF), _NOSE_RELIEF), 0.6 * traits.get_prior("orbit_depth_scale"), 1)
    sex_offsets = (1 if traits.is_male else -1) * np.array([_MALE_RELIEF_OFFSETS.get(name, 0) for name in _RELIEF])
    amounts = means * scales + sex_offsets + spreads * rng.uniform(-1, 1, len(spreads))
    return np.tensordot(amounts.astype(np.float32), _compute_patches(patches), 1)


@functools.cache
def _compute_patches(patches: tuple[tuple[float, ...], ...]) -> Array:
    return np.array([get_coarse_coordinates().compute_patch(*patch) for patch in patches])
