import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.config.camera import SensorSettings
from nirvis.errors import RenderError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE
from nirvis.optics.sensor import apply_sensor_model, apply_tone_curve, compute_exposure_gain, compute_metering_target
from nirvis.sampling.shots import SensorParameters


def simulate_capture(radiance, parameters, **settings):
    exposed = np.zeros((112, 112), np.float32) + radiance
    return apply_sensor_model(exposed, parameters, SensorSettings(**settings), np.random.default_rng(0))


@given(st.floats(1e-4, 1e4), st.floats(0, 1e5))
def test_metering_ignores_the_background(face_radiance, background_radiance):
    image = np.full((112, 112), background_radiance, np.float32)
    image[20:105, 25:87] = face_radiance
    assert compute_exposure_gain(image, ARCFACE_TEMPLATE, 0.25) * face_radiance == pytest.approx(0.25, rel=1e-3)


def test_nir_metering_ignores_glare_on_glasses():
    image = np.full((112, 112), 0.5, np.float32)
    image[44:60, 30:46] = image[44:60, 66:82] = 20
    assert compute_exposure_gain(image, ARCFACE_TEMPLATE, 0.25) == pytest.approx(0.5)


def test_metering_does_not_clip_a_sunlit_side():
    image = np.full((112, 112), 0.1, np.float32)
    image[:, :46] = 2
    assert 0.6 < compute_exposure_gain(image, ARCFACE_TEMPLATE, 0.35) * 2 < 1


def test_metering_rejects_nan_on_the_face():
    image = np.ones((112, 112), np.float32)
    image[70, 56] = np.nan
    with pytest.raises(RenderError, match="nan"):
        compute_exposure_gain(image, ARCFACE_TEMPLATE, 0.25)


def test_dark_skin_is_metered_darker_but_not_black():
    dark_target, light_target = (compute_metering_target(0.25, albedo, SensorSettings()) for albedo in (0.06, 0.4))
    assert 0.09 < dark_target < 0.6 * light_target
    assert compute_metering_target(0.25, 0.06, SensorSettings(tone_kept=0)) == 0.25


def test_disabled_sensor_encodes_middle_gray_as_srgb():
    assert (simulate_capture(0.18, SensorParameters(noise=0.1, gamma=1, contrast=1), enabled=False) == 118).all()


def test_linear_image_has_the_requested_noise():
    image = simulate_capture(0.18, SensorParameters(noise=0.01, gamma=3), encoding="linear16")
    assert image.dtype == np.uint16
    assert (image.mean() / 65535, image.std() / 65535) == pytest.approx((0.18, 0.01), rel=0.03)
    assert simulate_capture(0.72, SensorParameters(noise=0.01), encoding="linear16").std() > 1.8 * image.std()


@pytest.mark.parametrize("background_radiance", [3, 1000])
def test_outline_against_an_overexposed_background_is_antialiased(background_radiance):
    exposed = np.full((112, 112, 3), 0.05, np.float32)
    exposed[:, 56:], exposed[:, 20] = background_radiance, 0.5
    parameters, rng = SensorParameters(noise=0.002), np.random.default_rng(0)
    row = apply_sensor_model(exposed, parameters, SensorSettings(), rng)[50, :, 1].astype(int)
    assert row[53] + 20 < row[55] < row[56] < 240
    assert (row[58:] == 255).all()
    assert abs(row[21] - row[30]) < 5  # detail away from the background stays sharp


def test_blur_spreads_an_impulse_by_its_sigma():
    image = simulate_capture(np.pad([[1.0]], (56, 55)), SensorParameters(blur_px=2), encoding="linear16")
    assert np.average((np.arange(112) - 56) ** 2, weights=image.sum(axis=0)) == pytest.approx(4, rel=0.03)


@given(st.floats(1, 3), st.floats(0, 1))
def test_stored_levels_follow_the_tone_curve(gamma, contrast):
    radiance = np.geomspace(1e-7, 2, 112 * 112, dtype=np.float32).reshape(112, 112)
    image = simulate_capture(radiance, SensorParameters(gamma=gamma, contrast=contrast))
    assert np.abs(image - 255 * apply_tone_curve(radiance, gamma, contrast)).max() < 0.65


@given(st.floats(1, 3), st.floats(0, 1))
def test_tone_curve_increases_from_0_to_1(gamma, contrast):
    curve = apply_tone_curve(np.linspace(0, 1, 100), gamma, contrast)
    assert (np.diff(curve) > 0).all()
    assert curve[[0, -1]] == pytest.approx((0, 1))


def test_vignette_and_black_level_have_their_stated_values():
    image = simulate_capture(0.5, SensorParameters(vignette=0.4), encoding="linear16") / 65535
    assert (image[56, 56], image[0, 0]) == pytest.approx((0.5, 0.3), abs=0.005)
    assert (simulate_capture(0, SensorParameters(black_level=16 / 255)) == 16).all()


@pytest.mark.parametrize(
    ("parameters", "variance"),
    [(SensorParameters(motion_blur_px=9), 9**2 / 12), (SensorParameters(downscale=4), 2 * 4**2 / 6)],
    ids=["motion blur", "low resolution"],
)
def test_blur_spreads_a_point_without_moving_it(parameters, variance):
    point = np.zeros((112, 112), np.float32)
    point[41:43, 61:63] = 1
    moments = cv2.moments(np.float32(simulate_capture(point, parameters, encoding="linear16") / 65535))
    assert (moments["m00"], moments["m10"] / 4, moments["m01"] / 4) == pytest.approx((4, 61.5, 41.5), abs=0.02)
    assert (moments["mu20"] + moments["mu02"]) / 4 == pytest.approx(variance, abs=1)


@pytest.mark.parametrize("compression", ["jpeg", "video"])
def test_compression_loses_more_at_a_lower_quality(compression):
    texture = cv2.resize(np.random.default_rng(0).random((28, 28), np.float32), (112, 112))
    original = np.float32(simulate_capture(texture, SensorParameters()))
    low, high = (
        np.abs(
            simulate_capture(texture, SensorParameters(compression=compression, compression_quality=quality)) - original
        )
        for quality in (10, 90)
    )
    assert 0.3 < high.mean() < low.mean() / 2 < 6
