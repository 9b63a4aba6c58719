"""The batch engine against Cycles' reference quality, on each material and light.

Each case changes one feature of a gray sphere. The engines must agree on the case, and by a much smaller error than the
feature's own effect, so that an engine without the feature fails.
"""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from nirvis.config.quality import QUALITY_PRESETS
from nirvis.config.spec import Spec
from nirvis.engines import prepare_head, prepare_shot
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from nirvis.heads.procedural import generate_person
from nirvis.sampling.appearance import Appearance
from nirvis.sampling.shots import HeadPose, KeyLight, LightParameters, Shot, sample_shot
from tests.support.shapes import LANDMARKS, make_square_mesh

SIZE = 48
MAX_RELATIVE_ERROR = 0.06
MAX_ERROR_OVER_EFFECT = 0.4
GRAY = MaterialTextures(make_constant_texture(0.5, 0.4, 0.3), specular=make_constant_texture(0))
SHOT = Shot(LightParameters("sky.hdr"))


def make_sphere_mesh(radius_m=0.08, center=(0, 0.06, -0.03)):
    polar, azimuth = np.meshgrid(np.linspace(0.01, np.pi - 0.01, 32), np.arange(64) * np.pi / 32, indexing="ij")
    points = np.dstack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]).reshape(-1, 3)
    indices = np.arange(32 * 64, dtype=np.int32).reshape(32, 64)
    following = np.roll(indices, -1, axis=1)
    quads = np.dstack([indices[:-1], indices[1:], following[1:], following[:-1]]).reshape(-1, 4)
    triangles = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
    return Mesh(np.float32(points * radius_m + center), triangles, np.float32(points[triangles][..., [0, 2]] / 2 + 0.5))


def make_head(material_type=MaterialType.TEETH, extra_parts=(), mesh=None, **textures):
    sphere = Part("sphere", material_type, mesh or make_sphere_mesh(), replace(GRAY, **textures))
    return Head((sphere, *extra_parts), LANDMARKS)


def make_screen(material_type, **textures):
    mesh = make_square_mesh(0.09, center=(0.01, -0.04, -0.02))
    return Part("screen", material_type, mesh, replace(GRAY, **textures))


def make_lit_shot(**lights):
    return replace(SHOT, lights=replace(SHOT.lights, **lights))


U, V = np.meshgrid(np.linspace(0, 1, 64, dtype=np.float32), np.linspace(0, 1, 64, dtype=np.float32))
SLOPES = 0.35 * np.dstack([np.sin(12 * U), np.cos(9 * V)])
NORMALS = np.dstack([SLOPES, np.sqrt(1 - np.square(SLOPES).sum(axis=2))])
SHINY = {"diffuse": make_constant_texture(0.05, 0.05, 0.05), "specular": make_constant_texture(1)}
MORPHED = replace(make_sphere_mesh(), morphs={"shift": make_sphere_mesh().vertices * np.float32([-0.3, 0, 0])})

# For each case: the spectrum, then the head, shot and settings.
CASES = {
    "albedo texture": ("vis", make_head(diffuse=np.dstack([U, V, U * V])), SHOT, {}),
    "normal map": ("vis", make_head(normal=NORMALS), SHOT, {}),
    "specular": ("vis", make_head(**SHINY), SHOT, {}),
    "roughness texture": ("nir", make_head(**SHINY, roughness=0.4 + 0.4 * U), SHOT, {}),
    "opacity": (
        "vis",
        make_head(
            extra_parts=[make_screen(MaterialType.HAIR, opacity=U, diffuse=make_constant_texture(0.02, 0.02, 0.02))]
        ),
        SHOT,
        {},
    ),
    "lens": (
        "nir",
        make_head(extra_parts=[make_screen(MaterialType.LENS, roughness=make_constant_texture(0.3))]),
        SHOT,
        {},
    ),
    "lens tint": (
        "nir",
        make_head(extra_parts=[make_screen(MaterialType.LENS, roughness=make_constant_texture(0.3))]),
        replace(SHOT, look=Appearance(tints={"screen": (1, 1, 1, 0.5)})),
        {},
    ),
    "skin": ("nir", make_head(MaterialType.SKIN), SHOT, {}),
    "eye": ("nir", make_head(MaterialType.EYE, diffuse=make_constant_texture(0.1, 0.05, 0.02)), SHOT, {}),
    "hair": ("nir", make_head(MaterialType.HAIR), SHOT, {}),
    "tint": (
        "vis",
        make_head(MaterialType.CLOTHES),
        replace(SHOT, look=Appearance(tints={"sphere": (0.2, 1, 0.5, 1)})),
        {},
    ),
    "morph": ("vis", make_head(mesh=MORPHED), replace(SHOT, look=Appearance(morphs={"shift": 1.0})), {}),
    "pose": ("vis", make_head(), replace(SHOT, pose=HeadPose(30, 10, 5)), {}),
    "environment rotation": ("vis", make_head(), make_lit_shot(rotation_deg=70), {}),
    "key light": ("vis", make_head(), make_lit_shot(key=KeyLight(3, -60, 20, 45)), {}),
    "flood cone": ("nir", make_head(), SHOT, {"flood": {"cone_deg": 14}}),
    "flood offset and radius": (
        "nir",
        make_head(extra_parts=[make_screen(MaterialType.GLASSES)]),
        SHOT,
        {"flood": {"offset_x_mm": 300, "radius_mm": 100, "cone_deg": 120}},
    ),
    "flood aim": ("nir", make_head(), SHOT, {"flood": {"cone_deg": 30, "aim_x_deg": 10, "aim_y_deg": -6}}),
    "two emitters": (
        "nir",
        make_head(**SHINY),
        SHOT,
        {"flood": {"emitters": 2, "span_mm": 700, "cone_deg": 160}},
    ),
    "background": ("nir", make_head(), make_lit_shot(nir_background_gain=3, nir_background_level=0.5), {}),
    "no flood": ("nir", make_head(), SHOT, {"transform": {"light": False}}),
    "portrait": ("vis", make_head(), SHOT, {"camera": {"framing": "portrait"}}),
}


@pytest.fixture
def render(batch_engine, cycles_engine, environments, monkeypatch):
    """Return a function that renders an image with both engines, averaged over 2x2 pixels to reduce noise."""
    sample_counts = {"vis": 64, "nir": 64}
    preset = replace(QUALITY_PRESETS["reference"], spp=sample_counts, spp_with_hair=sample_counts)
    monkeypatch.setitem(QUALITY_PRESETS, "reference", preset)

    def render_image(engine_name, spectrum, head, shot, settings):
        engine, quality = (batch_engine, "standard") if engine_name == "batch" else (cycles_engine, "reference")
        prepared_head = prepare_head(head, Spec(size=SIZE, quality=quality).apply_overrides(settings))
        prepared_shot = prepare_shot(prepared_head, shot, environments, [spectrum])
        (pair,) = engine.render_shots(prepared_head, [prepared_shot], environments)
        return cv2.resize(pair[spectrum], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    return render_image


def compute_relative_error(actual, expected):
    return np.abs(actual - expected).mean() / expected.mean()


@pytest.mark.cycles
@pytest.mark.parametrize("case", CASES)
def test_engines_agree_on_each_material_and_light(render, case):
    expected = render("cycles", *CASES[case])
    error = compute_relative_error(render("batch", *CASES[case]), expected)
    effect = compute_relative_error(render("batch", CASES[case][0], make_head(), SHOT, {}), expected)
    assert error < MAX_RELATIVE_ERROR and error < MAX_ERROR_OVER_EFFECT * effect


@pytest.mark.cycles
def test_engines_agree_on_subsurface_scattering(render):
    # At this scale a pixel is 0.4 mm, and scattering fills the shadow of a 4 mm wide screen.
    screen = Part("screen", MaterialType.TEETH, make_square_mesh(0.004, center=(0.005, -0.012, -0.003)), GRAY)
    settings = {"nir_model": "paper", "flood": {"offset_x_mm": 400, "cone_deg": 180}}
    skin, opaque = (
        replace(make_head(material_type, [screen], make_square_mesh(0.1)), landmarks=LANDMARKS / 10)
        for material_type in (MaterialType.SKIN, MaterialType.TEETH)
    )
    images = [
        render(name, "nir", head, make_lit_shot(flood_ratio=1e4), settings)
        for name, head in (("cycles", skin), ("batch", skin), ("batch", opaque))
    ]
    shadow = np.unravel_index(images[2].argmin(), images[2].shape)
    expected, actual, unscattered = (image[shadow] for image in images)
    assert actual == pytest.approx(expected, rel=0.2) and unscattered < 0.5 * expected


@pytest.mark.cycles
@pytest.mark.parametrize(
    ("spectrum", "settings"),
    [
        ("vis", {}),
        ("nir", {}),
        ("nir", {"nir_model": "paper"}),
        *(("nir", {"transform": {step: False}}) for step in ("normals", "diffuse", "roughness", "light")),
    ],
)
def test_engines_agree_on_a_person_under_each_nir_model_and_ablation(render, spectrum, settings):
    spec = Spec(people={"glasses": 1})
    person = generate_person(0, "parity", spec.people, SIZE)
    shot = sample_shot(spec, "parity", 0, person, ["sky.hdr"])
    actual, expected = (render(name, spectrum, person, shot, settings) for name in ("batch", "cycles"))
    assert compute_relative_error(actual, expected) < 0.08
