"""The expressions, gaze, glasses and clothes of a generated person, observed through part masks."""

import collections
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nirvis.config.people import AppearanceSettings, PopulationSettings
from nirvis.config.spec import Spec
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.traits import sample_traits
from nirvis.sampling.appearance import EXPRESSIONS, Appearance, apply_morphs, sample_appearance
from nirvis.sampling.masks import MaskLabel, render_part_mask
from nirvis.sampling.shots import HeadPose, LightParameters, Shot

WITH_GLASSES, WITHOUT_GLASSES = {"glasses": 0}, {"glasses": 1}  # variant indices


@pytest.fixture(scope="module")
def head():
    traits = sample_traits(0, "sitter", PopulationSettings(female=0, facial_hair=0, glasses=1, age_years=(30, 30)))
    traits = replace(traits, hair_styles=("crop",), balding=0, hairline_mm=65)
    return build_person(traits, sample_shape(traits))


def render_mask(head, morphs=None, variants=WITHOUT_GLASSES, pose=None, **camera_settings):
    shot = Shot(LightParameters(""), pose or HeadPose(), look=Appearance(morphs=morphs or {}, outfits=variants))
    spec = Spec().apply_overrides({"camera": camera_settings})
    return render_part_mask(head, shot.look, shot.compute_camera(head, spec))


def compute_centroid(mask, label, column_range=slice(None)):
    rows, columns = np.nonzero(mask[:, column_range] == label)
    return np.array([columns.mean() + (column_range.start or 0), rows.mean()])


def count_pixels(mask, label):
    return np.count_nonzero(mask == label)


def test_part_positions_match_arcface_template(head):
    mask = render_mask(head)
    assert compute_centroid(mask, MaskLabel.EYES, slice(0, 56)) == pytest.approx((38.3, 51.7), abs=3)
    assert compute_centroid(mask, MaskLabel.EYES, slice(56, 112)) == pytest.approx((73.5, 51.5), abs=3)
    assert compute_centroid(mask, MaskLabel.LIPS) == pytest.approx((56, 92.3), abs=3.5)
    assert 36 < compute_centroid(mask, MaskLabel.BROWS)[1] < 48
    assert mask[70, 56] == MaskLabel.SKIN
    assert (mask[:8, 40:72] == MaskLabel.HAIR).mean() > 0.5
    assert mask[50, 0] == MaskLabel.BACKGROUND


def test_glasses_variant_adds_frame_without_occluding_eyes(head):
    without_glasses, with_glasses = render_mask(head), render_mask(head, variants=WITH_GLASSES)
    assert count_pixels(without_glasses, MaskLabel.GLASSES) == 0
    assert count_pixels(with_glasses, MaskLabel.GLASSES) > 60
    assert count_pixels(with_glasses, MaskLabel.EYES) > 0.9 * count_pixels(without_glasses, MaskLabel.EYES)


def test_blink_morph_closes_eyes(head):
    closed_count = count_pixels(render_mask(head, {"blink": 1}), MaskLabel.EYES)
    assert closed_count < 0.15 * count_pixels(render_mask(head), MaskLabel.EYES)


def test_mouth_interior_is_visible_only_with_open_jaw(head):
    assert count_pixels(render_mask(head), MaskLabel.MOUTH) < 8
    assert count_pixels(render_mask(head, {"jaw_open": 0.3}), MaskLabel.MOUTH) > 50


@pytest.mark.parametrize("pose", [HeadPose(), HeadPose(45, 25), HeadPose(-45, -25)])
def test_clothes_extend_past_bottom_of_widest_framing(head, pose):
    bottom_row = render_mask(head, pose=pose, framing="portrait", portrait_scale=4)[-1]
    assert set(bottom_row) <= {MaskLabel.CLOTHES, MaskLabel.BACKGROUND}
    assert (bottom_row == MaskLabel.CLOTHES).mean() > 0.25


@pytest.mark.parametrize("pose", [HeadPose(20, 0), HeadPose(-15, 10), HeadPose(0, -12)])
def test_eye_contact_aims_pupils_at_camera(head, pose):
    settings, rng = AppearanceSettings(eye_contact=1), np.random.default_rng(0)
    appearance = sample_appearance(head, settings, pose.yaw_deg, pose.pitch_deg, rng)
    eyes = next(part.mesh for part in head.parts if part.material_type == MaterialType.EYE)
    eyeball = apply_morphs(eyes.vertices, eyes.morphs, appearance)[: len(eyes.vertices) // 2]
    gaze = eyeball[0] - eyeball[-16:].mean(axis=0)  # from the center of the last ring to the cornea's apex
    to_camera = Shot(LightParameters(""), pose).compute_camera(head, Spec()).axes[:, 2]
    assert gaze @ to_camera / np.linalg.norm(gaze) > np.cos(np.radians(3))


def test_sampled_expressions_follow_weights_and_clothes_vary(head):
    settings = AppearanceSettings(**dict.fromkeys(EXPRESSIONS, 0) | {"smiling": 1, "talking": 3})
    rng = np.random.default_rng(0)
    appearances = [sample_appearance(head, settings, 0, 0, rng) for _ in range(400)]
    counts = collections.Counter(appearance.expression for appearance in appearances)
    assert counts.keys() == {"smiling", "talking"}
    assert counts["talking"] == pytest.approx(300, abs=30)
    assert len({appearance.outfits["clothes"] for appearance in appearances}) == 3
    assert len({tuple(appearance.tints.values()) for appearance in appearances}) > 390


def test_head_without_morphs_gets_default_appearance(head):
    triangle = Mesh(np.eye(3, dtype=np.float32), np.array([[0, 1, 2]]), np.zeros((1, 3, 2), np.float32))
    skin = Part("skin", MaterialType.SKIN, triangle, MaterialTextures(make_constant_texture(0.5, 0.4, 0.3)))
    rigid_head, rng = Head((skin,), head.landmarks), np.random.default_rng(0)
    assert sample_appearance(rigid_head, AppearanceSettings(neutral=0), 10, 10, rng) == Appearance()


@pytest.mark.parametrize("name", list("abcdefgh"))
def test_teeth_do_not_intersect_skin_at_maximum_grin(name):
    traits = replace(sample_traits(1, name, PopulationSettings(facial_hair=0, glasses=0)), hair_styles=("shaved",))
    head = build_person(traits, sample_shape(traits))
    morphs = {morph: maximum for morph, (_, maximum) in EXPRESSIONS["grinning"].items()}
    morphs |= dict.fromkeys(("smile_left", "smile_right"), morphs.pop("smile"))
    shot = Shot(LightParameters(""), look=Appearance(morphs=morphs))
    is_mouth = render_part_mask(head, shot.look, shot.compute_camera(head, Spec(size=224))) == MaskLabel.MOUTH
    label_count, _ = cv2.connectedComponents(cv2.dilate(is_mouth.astype(np.uint8), np.ones((3, 3))))
    assert label_count == 2  # the background and one mouth region
