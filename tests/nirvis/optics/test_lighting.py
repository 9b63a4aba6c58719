import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.config.spec import SPECTRA, Spec
from nirvis.optics.environment_map import decompose_environment
from nirvis.optics.lighting import compute_lighting
from nirvis.sampling.shots import KeyLight, LightParameters, Shot
from tests.support.shapes import make_card_head

UNIFORM_ENVIRONMENT = decompose_environment(np.ones((64, 128, 3), np.float32))
FACE_NORMAL = np.array([0, -1, 0])


def compute_card_lighting(shot, spectrum, environment_map=UNIFORM_ENVIRONMENT):
    camera = shot.compute_camera(make_card_head(), Spec())
    return compute_lighting(shot, [spectrum], environment_map, camera, Spec())[spectrum]


@given(st.integers(0, 999), st.sampled_from(SPECTRA))
def test_culling_weak_lights_preserves_the_irradiance_on_the_face(seed, spectrum):
    rng = np.random.default_rng(seed)
    radiance = np.exp(rng.normal(0, 1.5, (8, 16, 1)) + np.zeros(3))
    environment_map = decompose_environment(radiance.astype(np.float32))
    shot = Shot(LightParameters("sky.hdr", rng.uniform(0, 360), flood_ratio=rng.uniform(1, 20)))
    lighting = compute_card_lighting(shot, spectrum, environment_map)
    lights, normal = lighting.directional_lights, lighting.environment_to_head.T @ FACE_NORMAL
    directional = np.maximum(lights.directions @ FACE_NORMAL, 0) @ lights.irradiance
    residual = lighting.residual_gain * lighting.color_matrix @ environment_map.compute_residual_irradiance(normal)
    expected = lighting.color_matrix @ environment_map.compute_irradiance(normal)
    assert directional + residual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "nir_to_red_ratio"), [("park.hdr", 0.67), ("Office_2.exr", 0.02), ("tungsten/a.exr", 1.96)]
)
def test_ambient_nir_depends_on_the_kind_of_light(name, nir_to_red_ratio):
    lighting = compute_card_lighting(Shot(LightParameters(name, flood_ratio=5), distance_m=1), "nir")
    assert lighting.flood_intensity == pytest.approx(np.pi * 5 / (5 + nir_to_red_ratio), rel=0.01)
    ambient_irradiance = lighting.color_matrix[1].sum() * np.pi
    assert ambient_irradiance / lighting.flood_intensity == pytest.approx(nir_to_red_ratio / 5, rel=0.15)


def test_key_light_is_in_the_head_frame_whatever_the_environment_rotation():
    shot = Shot(LightParameters("sky.hdr", rotation_deg=123, key=KeyLight(ratio=1, azimuth_deg=90, angle_deg=18)))
    key_light = compute_card_lighting(shot, "vis").key_light
    np.testing.assert_allclose(key_light.directions, [[1, 0, 0]], atol=1e-9)
    # A key at 90° adds nothing on the face, whose irradiance is normalized to π.
    np.testing.assert_allclose(key_light.irradiance, [[np.pi] * 3], rtol=1e-3)
    np.testing.assert_allclose(key_light.angles, [np.pi / 10])
