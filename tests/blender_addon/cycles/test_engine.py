"""The Cycles engine, through the `RenderEngine` protocol."""

import cv2
import numpy as np
import pytest

from nirvis.config.spec import SPECTRA, Spec
from nirvis.engines import create_engine, prepare_head, prepare_shot
from nirvis.errors import InputError
from nirvis.heads.procedural import generate_person
from nirvis.optics.environments import INDOOR_ENVIRONMENT, EnvironmentLibrary
from nirvis.pipeline.renderer import capture_image
from nirvis.sampling.shots import LightParameters, Shot, sample_shot
from tests.support.shapes import make_card_head

pytestmark = pytest.mark.cycles

SPEC = Spec(size=32)
FLOOD_ONLY = LightParameters(INDOOR_ENVIRONMENT, flood_ratio=1e4)


@pytest.fixture(scope="module")
def environments():
    return EnvironmentLibrary(None)


@pytest.fixture(scope="module")
def people():
    return {name: prepare_head(generate_person(0, name, SPEC.people, SPEC.size), SPEC) for name in "ab"}


def render_shots(engine, prepared_head, shots, environments, spectra=SPECTRA):
    prepared_shots = [prepare_shot(prepared_head, shot, environments, spectra) for shot in shots]
    return list(engine.render_shots(prepared_head, prepared_shots, environments))


def render_last_pair(engine, prepared_head, indices, environments):
    shots = [sample_shot(prepared_head.spec, "id", index, prepared_head.head, environments.names) for index in indices]
    return render_shots(engine, prepared_head, shots, environments)[-1]


def count_data_blocks():
    import bpy

    names = ("objects", "meshes", "materials", "lights", "worlds", "scenes", "cameras")
    return {name: len(getattr(bpy.data, name)) for name in names}


def test_engine_returns_only_the_prepared_spectra(cycles_engine, environments):
    card, shots = prepare_head(make_card_head(), SPEC), [Shot(FLOOD_ONLY)]
    (pair,) = render_shots(cycles_engine, card, shots, environments)
    assert (pair["vis"].shape, pair["nir"].shape, pair["nir"].dtype) == ((32, 32, 3), (32, 32), np.float32)
    (nir_only,) = render_shots(cycles_engine, card, shots, environments, ["nir"])
    np.testing.assert_equal(nir_only, {"nir": pair["nir"]})


@pytest.mark.parametrize("distance_m", [0.4, 2])
def test_radiance_under_the_flood_equals_the_albedo(cycles_engine, environments, distance_m):
    card = prepare_head(make_card_head(), SPEC)
    (pair,) = render_shots(cycles_engine, card, [Shot(FLOOD_ONLY, distance_m=distance_m)], environments)
    assert pair["nir"][18:22, 14:18].mean() == pytest.approx(0.5, rel=0.07)


def test_narrow_flood_cone_leaves_the_corners_dark(cycles_engine, environments):
    card = prepare_head(make_card_head(), Spec(size=32, flood={"cone_deg": 12}))
    (pair,) = render_shots(cycles_engine, card, [Shot(FLOOD_ONLY)], environments)
    assert pair["nir"][0, 0] < 0.02 * pair["nir"][20, 16]


def test_environment_rotates_about_the_vertical_axis(cycles_engine, tmp_path):
    bgr_sky = np.full((32, 64, 3), 1e-3, np.float32)
    bgr_sky[:16, :, 0] = 1  # blue above the horizon
    bgr_sky[:, 12:20, 2] = 1  # red along +Y, where the camera looks
    cv2.imwrite(str(tmp_path / "sky.hdr"), bgr_sky)
    card = prepare_head(make_card_head(side_m=1e-4), SPEC)
    shots = [Shot(LightParameters("sky.hdr", rotation_deg), distance_m=0.4) for rotation_deg in (0, 22.5)]
    pairs = render_shots(cycles_engine, card, shots, EnvironmentLibrary(str(tmp_path)))
    unrotated, rotated = (pair["vis"] for pair in pairs)
    assert unrotated[2, 16, 2] > 100 * unrotated[30, 16, 2]
    assert unrotated[30, 28, 0] > 100 * rotated[30, 28, 0] < rotated[30, 3, 0]


def test_pixels_do_not_depend_on_earlier_renders(cycles_engine, people, environments):
    expected = render_last_pair(cycles_engine, people["b"], [7], environments)
    expected_counts = count_data_blocks()
    render_last_pair(cycles_engine, people["a"], range(3), environments)
    np.testing.assert_equal(render_last_pair(cycles_engine, people["b"], range(8), environments), expected)
    render_last_pair(cycles_engine, people["a"], [0], environments)
    np.testing.assert_equal(render_last_pair(cycles_engine, people["b"], [7], environments), expected)
    assert count_data_blocks() == expected_counts


def test_changed_spec_renders_as_in_a_new_engine(cycles_engine, people, environments):
    changed_head = people["a"].replace_spec(SPEC.apply_overrides({"nir_model": "paper", "wavelength": 940}))
    original = render_last_pair(cycles_engine, people["a"], [0], environments)
    actual = render_last_pair(cycles_engine, changed_head, [0], environments)
    expected_counts = count_data_blocks()
    new_engine = create_engine("cycles", "cpu", thread_count=3)
    np.testing.assert_equal(actual, render_last_pair(new_engine, changed_head, [0], environments))
    new_engine.close()
    assert count_data_blocks() == expected_counts
    assert not np.array_equal(actual["nir"], original["nir"])


def test_interleaved_batches_render_their_own_heads(cycles_engine, people, environments):
    prepared_shot = prepare_shot(people["a"], Shot(FLOOD_ONLY), environments)
    batch = cycles_engine.render_shots(people["a"], [prepared_shot] * 2, environments)
    expected = next(batch)
    render_last_pair(cycles_engine, people["b"], [0], environments)
    np.testing.assert_equal(next(batch), expected)


@pytest.mark.parametrize("person_index", range(4))
def test_face_is_neither_black_nor_clipped_in_any_default_environment(cycles_engine, environments, person_index):
    spec = Spec(size=32, ambient={"key_ratio": 0})
    person = prepare_head(generate_person(0, str(person_index), spec.people, spec.size), spec)
    for name in environments.names[person_index::4]:
        shot = prepare_shot(person, sample_shot(spec, name, 0, person.head, [name]), environments)
        (linear_pair,) = cycles_engine.render_shots(person, [shot], environments)
        for spectrum, linear_image in linear_pair.items():
            assert 30 < capture_image(linear_image, person, shot, spectrum)[13:27, 11:21].mean() < 220, name


def test_requesting_a_missing_gpu_is_an_error():
    engine = create_engine("cycles", "auto")
    engine.close()
    if engine.device != "CPU":
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="no GPU"):
        create_engine("cycles", "gpu")
