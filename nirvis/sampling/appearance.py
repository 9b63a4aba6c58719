"""The appearance of a head in one shot: expression, gaze, variants, accessories and tints."""

import bisect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nirvis.config.people import ACCESSORY_NAMES, HEADWEAR_NAMES, AppearanceSettings
from nirvis.config.settings import Range
from nirvis.heads.head import Array, Head, MaterialType, Part

from .tints import sample_tints

MAX_GAZE_DEG = 25.0  # rotation of the eyes at a gaze morph's full weight
_MIN_MORPH_WEIGHT = 0.01
_GLASSES_TYPES = (MaterialType.GLASSES, MaterialType.LENS)

# The uniform range of each morph's weight, tuned by eye. A negative sample disables the morph, and "smile" sets both
# `smile_left` and `smile_right`.
EXPRESSIONS: dict[str, dict[str, Range]] = {
    "neutral": {"smile": (0, 0.14), "lips_press": (0, 0.2), "squint": (0, 0.1), "brows_inner_up": (0, 0.15)},
    "smiling": {"smile": (0.2, 0.55), "cheeks_up": (0.2, 0.7), "squint": (0, 0.2), "brows_outer_up": (0, 0.25)},
    "grinning": {
        "smile": (0.42, 0.72),
        "cheeks_up": (0.5, 0.9),
        "squint": (0, 0.25),
        "upper_lip_up": (0.45, 0.75),
        "lower_lip_down": (0.45, 0.8),
        "jaw_open": (0.04, 0.2),
    },
    "talking": {
        "jaw_open": (0.05, 0.28),
        "lips_funnel": (-0.3, 0.35),
        "lips_pucker": (-0.4, 0.3),
        "lips_stretch": (-0.2, 0.3),
        "upper_lip_up": (0, 0.25),
        "lower_lip_down": (0, 0.3),
        "brows_inner_up": (-0.2, 0.45),
        "brows_outer_up": (-0.2, 0.45),
        "eyes_wide": (-0.3, 0.35),
    },
    "frowning": {"brows_down": (0.3, 0.8), "corners_down": (0, 0.35), "squint": (0.1, 0.4), "sneer": (0, 0.2)},
    "blinking": {"blink": (0.55, 1), "smile": (0, 0.2)},
}


@dataclass(frozen=True)
class Appearance:
    """The `look` of a shot in `shots.json`. The default is the neutral head with the first variant of each set."""

    expression: str = "neutral"
    morphs: Mapping[str, float] = field(default_factory=dict)  # weight by morph name
    outfits: Mapping[str, int] = field(default_factory=dict)  # variant index by the name of its set
    tints: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # R, G, B and NIR albedo gains by part name
    accessories: tuple[str, ...] = ()  # of `ACCESSORY_NAMES`, and "glasses", which only describes the visible parts


def sample_appearance(
    head: Head, settings: AppearanceSettings, yaw_deg: float, pitch_deg: float, rng: np.random.Generator
) -> Appearance:
    """Sample from the variants and morphs that `head` has. Eye contact compensates `yaw_deg` and `pitch_deg`."""
    variant_indices = {}
    for set_name, variants in head.variant_sets.items():
        variant_indices[set_name] = _sample_index([variant.weight for variant in variants], rng)
    available_morphs = {name for part in head.parts for name in part.mesh.morphs}
    expression, morph_weights = _sample_expression(settings, rng)
    if not available_morphs & morph_weights.keys():
        expression = "neutral"
    morph_weights |= _sample_gaze(settings, yaw_deg, pitch_deg, rng)
    morph_weights = {
        name: round(weight, 3)
        for name, weight in morph_weights.items()
        if name in available_morphs and weight > _MIN_MORPH_WEIGHT
    }
    accessories = _sample_accessories(head, settings, rng)
    appearance = Appearance(expression, morph_weights, variant_indices, accessories=accessories)
    parts = get_visible_parts(head, appearance)
    if "sunglasses" not in accessories and any(part.material_type in _GLASSES_TYPES for part in parts):
        accessories = ("glasses", *accessories)
    optional_names = _list_optional_part_names(head)
    tints = sample_tints([part for part in parts if part.name in optional_names], get_accessory_names(head), rng)
    return replace(appearance, tints=tints, accessories=accessories)


def get_visible_parts(head: Head, appearance: Appearance) -> list[Part]:
    """Return the parts of the selected variants and accessories, and the parts that belong to none."""
    names = {part.name for part in head.parts} - _list_optional_part_names(head)
    for set_name, variants in head.variant_sets.items():
        names.update(variants[appearance.outfits.get(set_name, 0)].parts)
    for accessory_name, accessory in head.accessories.items():
        if accessory_name in appearance.accessories:
            names = {substitute for name in names if (substitute := accessory.substitutes.get(name, name))}
            names.update(accessory.parts)
    return [part for part in head.parts if part.name in names]


def get_accessory_names(head: Head) -> dict[str, str]:
    """Return the name of the accessory for each part that belongs to one."""
    return {part_name: name for name, accessory in head.accessories.items() for part_name in accessory.parts}


def apply_morphs(points: Array, morphs: Mapping[str, Array], appearance: Appearance) -> Array:
    """Return `points` plus the weighted offsets in `morphs`. If no morph applies, return `points` itself."""
    for name, weight in appearance.morphs.items():
        if name in morphs:
            points = points + np.float32(weight) * morphs[name]
    return points


def _list_optional_part_names(head: Head) -> set[str]:
    names = {name for variants in head.variant_sets.values() for variant in variants for name in variant.parts}
    for accessory in head.accessories.values():
        names.update(accessory.parts, filter(None, accessory.substitutes.values()))
    return names


def _sample_accessories(head: Head, settings: AppearanceSettings, rng: np.random.Generator) -> tuple[str, ...]:
    """Headwear is exclusive, so its probabilities are normalized if their sum exceeds 1. The others are independent."""
    weights = [getattr(settings, name) for name in HEADWEAR_NAMES]
    headwear = (*HEADWEAR_NAMES, None)[_sample_index([*weights, max(0, 1 - sum(weights))], rng)]
    others = [name for name in ACCESSORY_NAMES if name not in HEADWEAR_NAMES and rng.random() < getattr(settings, name)]
    return tuple(name for name in head.accessories if name == headwear or name in others)


def _sample_index(weights: list[float], rng: np.random.Generator) -> int:
    """Return the same index as `rng.choice` with probabilities proportional to `weights`, without its overhead."""
    cumulative_weights = list(itertools.accumulate(weights))
    return bisect.bisect(cumulative_weights, rng.random() * cumulative_weights[-1], hi=len(weights) - 1)


def _sample_expression(settings: AppearanceSettings, rng: np.random.Generator) -> tuple[str, dict[str, float]]:
    weights = [getattr(settings, name) for name in EXPRESSIONS]
    expression = list(EXPRESSIONS)[_sample_index(weights, rng)] if any(weights) else "neutral"
    morphs = {name: rng.uniform(*bounds) for name, bounds in EXPRESSIONS[expression].items()}
    smile, asymmetry = morphs.pop("smile", 0.0), rng.normal(0, 0.08)
    return expression, morphs | {"smile_left": smile * (1 + asymmetry), "smile_right": smile * (1 - asymmetry)}


def _sample_gaze(
    settings: AppearanceSettings, yaw_deg: float, pitch_deg: float, rng: np.random.Generator
) -> dict[str, float]:
    """The vertical gaze varies less than the horizontal gaze. Its scale and limits were tuned by eye."""
    if rng.random() < settings.eye_contact:
        left_deg, up_deg = -yaw_deg, -pitch_deg
    else:
        left_deg, up_deg = rng.normal(0, settings.gaze_deg), rng.normal(0, 0.6 * settings.gaze_deg)
    left, up = min(max(left_deg / MAX_GAZE_DEG, -1.0), 1.0), min(max(up_deg / MAX_GAZE_DEG, -0.7), 0.6)
    return {"gaze_left": left, "gaze_right": -left, "gaze_up": up, "gaze_down": -up}
