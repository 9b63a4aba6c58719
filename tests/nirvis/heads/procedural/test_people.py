import collections
import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirvis.config.people import PopulationSettings
from nirvis.config.settings import SettingError
from nirvis.heads.head import Region
from nirvis.heads.procedural import generate_person
from nirvis.heads.procedural.blendshape_offsets import MEAN_OFFSETS_MM, TRAIT_OFFSETS_MM
from nirvis.heads.procedural.blendshapes import BLENDSHAPE_SIGMAS_MM, FACTOR_LOADINGS_MM
from nirvis.heads.procedural.hair_density import BEARD_LENGTHS_MM
from nirvis.heads.procedural.hair_styles import HAIR_STYLE_NAMES
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.pigments import (
    BASE_SKIN_RGB,
    HEMOGLOBIN_ABSORBANCE,
    MELANIN_ABSORBANCE,
    classify_skin_tone,
    compute_skin_albedo,
)
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.template import load_template
from nirvis.heads.procedural.traits import sample_traits

DEFAULT_POPULATION = PopulationSettings()


def sample_population(count, **overrides):
    population = DEFAULT_POPULATION.apply_overrides(overrides)
    return [sample_traits(7, str(index), population) for index in range(count)]


def assert_valid_head(head):
    assert len({part.name for part in head.parts}) == len(head.parts)
    for part in head.parts:
        mesh, textures = part.mesh, part.textures
        assert all(np.isfinite(array).all() for array in (mesh.vertices, *mesh.morphs.values())), part.name
        assert all(offsets.shape == mesh.vertices.shape for offsets in mesh.morphs.values()), part.name
        assert 0 <= mesh.triangles.min() <= mesh.triangles.max() < len(mesh.vertices), part.name
        for array in (mesh.uvs, textures.diffuse, textures.specular, textures.roughness, *textures.regions.values()):
            assert -1e-5 <= array.min() <= array.max() <= 1 + 1e-5, part.name
            assert array.dtype == np.float32, part.name  # OpenCV's bilateral filter rejects float64
        assert textures.normal is None or textures.normal.dtype == np.float32, part.name
    json.dumps(head.attributes)


@settings(max_examples=12)
@given(st.integers(0, 2**31 - 1), st.sampled_from([0, 1]), st.sampled_from([18, 50, 90]), st.sampled_from([-3, 0, 3]))
def test_extreme_settings_generate_valid_heads(seed, female, age, build):
    population = DEFAULT_POPULATION.apply_overrides({"female": female, "age_years": age, "build": build, "glasses": 1})
    assert_valid_head(generate_person(seed, "someone", population))


def test_every_hair_and_beard_style_generates_valid_head():
    (male_traits,) = sample_population(1, female=0)
    beard_styles = list(BEARD_LENGTHS_MM)
    for index, style in enumerate(HAIR_STYLE_NAMES):
        beard_style = beard_styles[index % len(beard_styles)]
        traits = replace(male_traits, hair_styles=(style,), facial_hair=beard_style, balding=index % 3 / 2)
        head = build_person(traits, sample_shape(traits), image_size=32)
        assert_valid_head(head)
        assert any(part.name.startswith("hair") for part in head.parts) == (style != "shaved")


def test_generation_is_deterministic_and_depends_on_seed():
    first, other_seed, repeated = (generate_person(seed, "a", DEFAULT_POPULATION) for seed in (1, 2, 1))
    for part, repeated_part in zip(first.parts, repeated.parts, strict=True):
        assert np.array_equal(part.mesh.vertices, repeated_part.mesh.vertices)
        assert np.array_equal(part.textures.diffuse, repeated_part.textures.diffuse)
    assert np.abs(first.landmarks - other_seed.landmarks).max() > 5e-4


def test_image_size_changes_texture_resolution_but_not_person():
    small, large = (generate_person(3, "a", PopulationSettings(facial_hair=0), size) for size in (112, 224))
    assert small.attributes == large.attributes
    assert np.array_equal(small.landmarks, large.landmarks)
    coarse, fine = small.parts[0].textures, large.parts[0].textures
    assert len(fine.diffuse) == 2 * len(coarse.diffuse)
    downsampled = fine.diffuse.reshape(512, 2, 512, 2, 3).mean(axis=(1, 3))
    face = np.s_[150:340, 190:320]
    assert np.abs(downsampled[face] / coarse.diffuse[face] - 1).mean() < 0.08
    # Pores and individual hairs differ, but the low frequencies do not.
    blurred_fine, blurred_coarse = (cv2.blur(diffuse, (9, 9))[face] for diffuse in (downsampled, coarse.diffuse))
    assert np.abs(blurred_fine / blurred_coarse - 1).mean() < 0.02
    brows = fine.regions[Region.BROWS][::2, ::2]
    assert np.corrcoef(brows.ravel(), coarse.regions[Region.BROWS].ravel())[0, 1] > 0.85


def test_eye_distance_and_mouth_width_match_adult_measurements():
    # The adult interpupillary distance has a mean of 63 mm and a σ near 3.6 mm (Dodgson, 2004).
    # The mouth is about 50 mm wide.
    people = sample_population(200)
    landmarks_mm = 1000 * load_template().compute_landmarks(np.array([sample_shape(traits) for traits in people]))
    eye_distances = landmarks_mm[:, 1, 0] - landmarks_mm[:, 0, 0]
    mouth_widths = landmarks_mm[:, 4, 0] - landmarks_mm[:, 3, 0]
    assert eye_distances.mean() == pytest.approx(63, abs=2)
    assert 2.5 < eye_distances.std() < 4.6
    assert mouth_widths.mean() == pytest.approx(51, abs=4)
    is_male = np.array([traits.is_male for traits in people])
    assert 1 < eye_distances[is_male].mean() - eye_distances[~is_male].mean() < 5
    assert np.abs(landmarks_mm[:, :2].mean(axis=1)).max() < 1e-3


def test_weight_tables_name_only_existing_blendshapes():
    for table in (MEAN_OFFSETS_MM, *TRAIT_OFFSETS_MM.values(), *FACTOR_LOADINGS_MM.values()):
        assert table.keys() <= BLENDSHAPE_SIGMAS_MM.keys()


def test_traits_follow_population_settings():
    people = sample_population(
        600, female=0.25, age_years=[30, 40], glasses=0.6, ancestry={"european": 0, "african": 4}
    )
    assert np.mean([not traits.is_male for traits in people]) == pytest.approx(0.25, abs=0.06)
    assert np.mean([traits.has_glasses for traits in people]) == pytest.approx(0.6, abs=0.06)
    assert all(30 <= traits.age_years <= 40 and not traits.ancestry["european"] for traits in people)
    assert np.mean([traits.ancestry["african"] for traits in people]) == pytest.approx(0.5, abs=0.07)
    assert all(traits.is_male or traits.facial_hair == "none" for traits in people)


def test_all_zero_ancestry_weights_are_rejected():
    with pytest.raises(SettingError, match="ancestry needs a weight above 0"):
        DEFAULT_POPULATION.apply_overrides({"ancestry": dict.fromkeys(DEFAULT_POPULATION.ancestry.to_dict(), 0)})


def test_default_population_contains_every_skin_tone():
    counts = collections.Counter(classify_skin_tone(traits.skin_rgb) for traits in sample_population(600))
    assert len(counts) == 6
    assert min(counts.values()) > 0.04 * 600


def test_two_pigment_model_reproduces_measured_skin_colors(samples):
    table = np.loadtxt(samples / "skin-reflectance.csv", delimiter=",", skiprows=1)
    wavelengths, reflectances = table[:, 0], table[:, 1:]

    def compute_lobe(peak, left_sigma, right_sigma):
        return np.exp(-0.5 * ((wavelengths - peak) / np.where(wavelengths < peak, left_sigma, right_sigma)) ** 2)

    # The CIE 1931 observer as fitted by Wyman et al. (2013), converted to sRGB and normalized to a white surface.
    x = 1.056 * compute_lobe(599.8, 37.9, 31) + 0.362 * compute_lobe(442, 16, 26.7)
    x -= 0.065 * compute_lobe(501.1, 20.4, 26.2)
    y = 0.821 * compute_lobe(568.8, 46.9, 40.5) + 0.286 * compute_lobe(530.9, 16.3, 31.1)
    z = 1.217 * compute_lobe(437, 11.8, 36) + 0.681 * compute_lobe(459, 26, 13.8)
    xyz_to_rgb = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])
    sensitivities = xyz_to_rgb @ [x, y, z]
    measured = (sensitivities @ reflectances).T / sensitivities.sum(axis=1)

    absorbances = np.array([MELANIN_ABSORBANCE, HEMOGLOBIN_ABSORBANCE]).T
    amounts = np.linalg.lstsq(absorbances, np.log(BASE_SKIN_RGB / measured).T)[0].T
    fitted = np.array([compute_skin_albedo(melanin, hemoglobin) for melanin, hemoglobin in amounts])
    assert np.sqrt(np.mean((fitted - measured) ** 2)) < 0.02
    generated_red = [traits.skin_rgb[0] for traits in sample_population(400)]
    assert min(generated_red) < measured[:, 0].min()
    assert max(generated_red) > measured[:, 0].max()


def test_eyeballs_do_not_intersect_eyelids():
    for index in range(8):
        head = generate_person(5, f"{index:06d}", DEFAULT_POPULATION, image_size=32)
        skin, eyes = (part.mesh.vertices for part in head.parts[:2])
        points = eyes[: len(eyes) // 2][-48:]  # the rings behind the cornea, which are on a sphere
        squared_norms = np.sum(points.astype(float) ** 2, axis=1)
        solution = np.linalg.lstsq(np.c_[2 * points, np.ones(48)], squared_norms)[0]
        center = solution[:3]
        radius = np.sqrt(solution[3] + center @ center)
        assert 0.011 < radius < 0.02
        assert np.linalg.norm(skin[load_template().eye_ring >= 1] - center, axis=1).min() > radius


def test_fewer_than_13000_triangles_have_morphs():
    for index in range(6):
        head = generate_person(5, str(index), DEFAULT_POPULATION)
        morphed_parts = [part for part in head.parts if part.mesh.morphs]
        assert sum(len(part.mesh.triangles) for part in morphed_parts) < 13_000
        assert not any(part.name.startswith(("clothes", "hair")) for part in morphed_parts)


def test_generation_needs_no_optional_package_and_writes_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = """
import sys
sys.modules.update(dict.fromkeys(["anny", "bpy", "torch", "warp"]))  # importing them now raises ImportError
from nirvis.config.people import PopulationSettings
from nirvis.heads.procedural import generate_person
print(generate_person(0, "a", PopulationSettings(), 32).parts[0].name)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "skin\n"
    assert not list(tmp_path.iterdir())
