"""The features of real NIR frames, in both engines at the standard quality."""

from dataclasses import replace

import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.engines import prepare_head, prepare_shot
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, make_constant_texture
from nirvis.heads.procedural.eye_textures import generate_eye_textures
from nirvis.heads.procedural.eyes import build_eyeball_mesh
from nirvis.sampling.shots import HeadPose, LightParameters, Shot
from tests.support.shapes import LANDMARKS, make_square_mesh

SHOT = Shot(LightParameters("uniform.hdr", flood_ratio=1e4), distance_m=1.0)
SKIN_TEXTURES = MaterialTextures(make_constant_texture(0.5, 0.35, 0.25), specular=make_constant_texture(0))
SKIN = Part("skin", MaterialType.SKIN, make_square_mesh(0.3, center=(0, 0.012, 0)), SKIN_TEXTURES)
FAR_FLOOD, NEAR_FLOOD = ({"flood": {"offset_x_mm": offset_mm, "offset_y_mm": 0}} for offset_mm in (80, 3))


def make_head(eye_material_type):
    """With the material type SKIN, the eyes are regions of a skin texture, as on a scan."""
    textures = generate_eye_textures((0.03, 0.02, 0.01), np.random.default_rng(0))
    meshes = (build_eyeball_mesh(center + np.array([0, 0.012, 0]), 0.012) for center in LANDMARKS[:2])
    eyes = (Part(f"eye {index}", eye_material_type, mesh, textures) for index, mesh in enumerate(meshes))
    return Head((SKIN, *eyes), LANDMARKS)


@pytest.fixture(params=["batch", pytest.param("cycles", marks=pytest.mark.cycles)])
def render(request, environments):
    """Return a function that returns the linear NIR image and the pixel indices of the landmarks, as (x, y)."""
    engine = request.getfixturevalue(f"{request.param}_engine")

    def render_image(head, settings, shot=SHOT):
        prepared_head = prepare_head(head, Spec().apply_overrides(settings))
        prepared_shot = prepare_shot(prepared_head, shot, environments, ["nir"])
        (pair,) = engine.render_shots(prepared_head, [prepared_shot], environments)
        return pair["nir"], prepared_shot.landmarks_px.round().astype(int)

    return render_image


def crop_eyes(image, landmarks_px):
    """Return the (2, 3, 3) pixels around both pupils, relative to the skin at the nose's landmark."""
    nose_x, nose_y = landmarks_px[2]
    return np.array([image[y - 1 : y + 2, x - 1 : x + 2] for x, y in landmarks_px[:2]]) / image[nose_y, nose_x]


@pytest.mark.parametrize("eye_material_type", [MaterialType.EYE, MaterialType.SKIN])
def test_each_eye_has_a_glint_and_a_flood_near_the_lens_brightens_the_pupils(render, eye_material_type):
    head = make_head(eye_material_type)
    dark, bright = (crop_eyes(*render(head, settings)) for settings in (FAR_FLOOD, NEAR_FLOOD))
    assert (dark.max(axis=(1, 2)) > 1.5 * np.median(dark, axis=(1, 2))).all()
    assert (dark.mean(axis=(1, 2)) < 0.6).all()
    assert (bright.mean(axis=(1, 2)) > 2 * dark.mean(axis=(1, 2))).all()


def test_paper_model_has_no_bright_pupil(render):
    assert crop_eyes(*render(make_head(MaterialType.EYE), {**NEAR_FLOOD, "nir_model": "paper"})).mean() < 0.3


def test_skin_falls_off_faster_than_a_lambertian_surface(render):
    def measure_falloff(nir_model):
        settings = {**NEAR_FLOOD, "nir_model": nir_model}
        shots = (SHOT, replace(SHOT, pose=HeadPose(0, 60)))
        frontal, oblique = (render(Head((SKIN,), LANDMARKS), settings, shot)[0][52:60, 50:62].mean() for shot in shots)
        return oblique / frontal

    # At 60°, the gain is 1 - 0.45 * (1 - cos 60°). The paper's skin is Lambertian.
    assert measure_falloff("measured") / measure_falloff("paper") == pytest.approx(0.775, abs=0.04)
