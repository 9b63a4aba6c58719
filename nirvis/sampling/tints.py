"""The colors of fabrics and tinted lenses in one shot, as R, G, B and NIR gains. They are our own estimates."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np

from nirvis.heads.head import MaterialType, Part

_CARBON_BLACK_PROBABILITY = 0.12  # the one common pigment of fabrics that is also dark in NIR
_NIR_BLOCKING_LENS_PROBABILITY = 0.15  # glass and mirrored lenses; dyed plastic is clear in NIR
_MASK_COLORS = ((0.42, 0.72, 0.95), (0.42, 0.72, 0.95), (1, 1, 1), (0.4, 0.8, 0.7), (0.025, 0.025, 0.03))
_LENS_HUES = ((1, 1, 1), (1, 1, 1), (1.4, 0.9, 0.5), (0.8, 1.1, 0.8))  # gray, brown and green
_LENS_TRANSMITTANCE = (0.08, 0.25)


def sample_tints(
    parts: Sequence[Part], accessory_names: Mapping[str, str], rng: np.random.Generator
) -> dict[str, tuple[float, ...]]:
    """Return the tint of each fabric and sunglass lens in `parts`. `accessory_names` is keyed by part name."""
    tints = {}
    for part in parts:
        accessory_name = accessory_names.get(part.name)
        if accessory_name == "medical_mask":
            tints[part.name] = _add_fabric_nir_gain(_MASK_COLORS[rng.integers(len(_MASK_COLORS))], rng)
        elif part.material_type == MaterialType.CLOTHES:
            rgb = colorsys.hsv_to_rgb(rng.random(), rng.random() ** 1.5 * 0.95, np.exp(rng.uniform(-3.8, 0)))
            tints[part.name] = _add_fabric_nir_gain(rgb, rng)
        elif part.material_type == MaterialType.LENS and accessory_name == "sunglasses":
            tints[part.name] = _sample_lens_tint(rng)
    return {name: tuple(round(float(gain), 3) for gain in tint) for name, tint in tints.items()}


def _add_fabric_nir_gain(rgb: Sequence[float], rng: np.random.Generator) -> tuple[float, ...]:
    is_carbon_black = rng.random() < _CARBON_BLACK_PROBABILITY
    return *rgb, max(rgb) if is_carbon_black else rng.uniform(max(0.7, *rgb), 1)


def _sample_lens_tint(rng: np.random.Generator) -> tuple[float, ...]:
    transmittance = rng.uniform(*_LENS_TRANSMITTANCE)
    rgb = transmittance * np.array(_LENS_HUES[rng.integers(len(_LENS_HUES))])
    return *rgb, transmittance if rng.random() < _NIR_BLOCKING_LENS_PROBABILITY else rng.uniform(0.85, 1)
