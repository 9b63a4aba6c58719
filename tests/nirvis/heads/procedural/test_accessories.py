"""Caps, hats, head scarves, medical masks and sunglasses: how they are sampled, and that they fit."""

import collections
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nirvis.config.people import ACCESSORY_NAMES, HEADWEAR_NAMES, AppearanceSettings, PopulationSettings
from nirvis.config.spec import Spec
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.traits import sample_traits
from nirvis.heads.saved import load_saved_head, save_head
from nirvis.io.paths import PathSandbox
from nirvis.sampling.appearance import Appearance, get_visible_parts, sample_appearance
from nirvis.sampling.masks import MaskLabel, render_part_mask
from nirvis.sampling.shots import HeadPose, LightParameters, Shot

# The styles with the most volume, on lean and heavy heads.
PEOPLE = {"afro": (1, 3), "quiff": (0, -3), "ringlets": (1, -3), "locks": (0, 3)}  # (female, build)
WIDE_GRIN = {"smile_left": 0.9, "smile_right": 0.9, "cheeks_up": 0.8, "jaw_open": 0.28, "lips_pucker": 0.3}


def build_head(style, image_size=112):
    female, build = PEOPLE[style]
    population = PopulationSettings(female=female, build=(build, build), glasses=1, facial_hair=1)
    traits = replace(sample_traits(0, style, population), hair_styles=(style,), balding=0)
    return build_person(traits, sample_shape(traits), image_size)


@pytest.fixture(scope="module")
def heads():
    return {style: build_head(style) for style in PEOPLE}


def render_mask(head, accessory, pose, morphs):
    shot = Shot(LightParameters(""), pose, look=Appearance("", morphs, {"glasses": 1}, accessories=(accessory,)))
    return render_part_mask(head, shot.look, shot.compute_camera(head, Spec(size=128, camera={"framing": "portrait"})))


def count_enclosed_pixels(mask, label):
    """Return the pixels of the head that `label` surrounds, except those connected to the eyes."""
    _, components = cv2.connectedComponents(np.pad(mask != label, 1, constant_values=True).astype(np.uint8))
    outside = [0, components[0, 0], *components[1:-1, 1:-1][mask == MaskLabel.EYES]]
    return np.count_nonzero(~np.isin(components[1:-1, 1:-1], outside) & (mask != MaskLabel.BACKGROUND))


@pytest.mark.parametrize("style", PEOPLE)
@pytest.mark.parametrize("accessory", HEADWEAR_NAMES)
def test_skin_and_hair_do_not_protrude_through_headwear(heads, style, accessory):
    label = MaskLabel[accessory.upper()]
    mask = render_mask(heads[style], accessory, HeadPose(35, 0), WIDE_GRIN)
    assert np.count_nonzero(mask == label) > 700
    assert np.count_nonzero(mask == MaskLabel.EYES) > 0
    assert count_enclosed_pixels(mask, label) == 0
    assert MaskLabel.HAIR not in mask[: np.nonzero(mask == label)[0].min() + 10]


@pytest.mark.parametrize("style", PEOPLE)
@pytest.mark.parametrize("morphs", [{}, WIDE_GRIN])
def test_medical_mask_covers_nose_and_mouth(heads, style, morphs):
    mask = render_mask(heads[style], "medical_mask", HeadPose(), morphs)
    assert (mask[70:92, 54:74] == MaskLabel.MEDICAL_MASK).all()  # the nose tip is at row 73, and the mouth at 85
    assert np.count_nonzero(mask == MaskLabel.EYES) > 0
    assert count_enclosed_pixels(mask, MaskLabel.MEDICAL_MASK) == 0


def test_sunglasses_label_covers_eyes(heads):
    mask = render_mask(heads["quiff"], "sunglasses", HeadPose(), {})
    assert mask[61, 53] == mask[61, 75] == MaskLabel.SUNGLASSES
    assert MaskLabel.EYES not in mask


def test_sampled_accessories_follow_probabilities_and_describe_visible_parts(heads):
    head, rng = heads["afro"], np.random.default_rng(0)
    settings = AppearanceSettings(cap=0.1, hat=0.2, head_scarf=0.3, medical_mask=0.4, sunglasses=0.5)
    appearances = [sample_appearance(head, settings, 0, 0, rng) for _ in range(600)]
    counts = collections.Counter(name for appearance in appearances for name in appearance.accessories)
    assert [counts[name] / 600 for name in ACCESSORY_NAMES] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5], abs=0.06)
    for appearance in appearances:
        part_names = {part.name for part in get_visible_parts(head, appearance)}
        headwear = set(appearance.accessories) & set(HEADWEAR_NAMES)
        assert len(headwear) <= 1
        assert ("hair afro" in part_names) == (not headwear)
        assert ("frame" in part_names) == ("glasses" in appearance.accessories)
        assert not {"frame", "sunglasses frame"} <= part_names


def test_most_sunglasses_and_dark_fabrics_are_bright_in_nir(heads):
    settings, rng = AppearanceSettings(sunglasses=1, cap=1, hat=0, head_scarf=0), np.random.default_rng(0)
    tints = [sample_appearance(heads["afro"], settings, 0, 0, rng).tints for _ in range(300)]
    for part_name in ("sunglasses lenses", "cap"):
        gains = np.array([tint[part_name] for tint in tints])
        dark_gains = gains[gains[:, :3].max(axis=1) < 0.4]
        assert len(dark_gains) > 150
        assert 0.75 < np.mean(dark_gains[:, 3] > 0.6) < 0.95


def test_hair_at_high_detail_is_flattened_under_headwear():
    meshes = {part.name: part.mesh for part in build_head("ringlets", image_size=256).parts}
    assert len(meshes["hair ringlets"].vertices) > 2**15  # more than one row of `cv2.remap`
    assert (
        meshes["hair ringlets under headwear"].vertices[:, 2].max()
        < 0.09
        < meshes["hair ringlets"].vertices[:, 2].max()
    )


def test_saved_head_keeps_its_accessories(heads, tmp_path):
    save_head(heads["quiff"], tmp_path)
    assert load_saved_head(tmp_path, PathSandbox(None)).accessories == heads["quiff"].accessories
