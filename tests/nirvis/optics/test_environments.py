import cv2
import numpy as np
import pytest

from nirvis.errors import InputError
from nirvis.optics.environment_map import compute_texel_directions, decompose_environment
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT, INDOOR_ENVIRONMENT, EnvironmentLibrary, infer_light_kind
from tests.support.exr import write_exr


def test_listing_follows_symlinks_and_skips_hidden_files(tmp_path):
    for name in ("skies [4k]/a.HDR", "skies [4k]/._a.hdr", "skies [4k]/.old/b.hdr", "elsewhere/c.exr"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "skies [4k]/indoor").symlink_to(tmp_path / "elsewhere")
    assert EnvironmentLibrary(str(tmp_path / "skies [4k]")).names == ["a.HDR", "indoor/c.exr"]


def test_symlink_loop_does_not_repeat_maps(tmp_path):
    (tmp_path / "a.hdr").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    assert EnvironmentLibrary(str(tmp_path)).names == ["a.hdr"]


@pytest.mark.parametrize("name", ["a.hdr", "b.exr"])
def test_truncated_map_is_rejected(tmp_path, name):
    radiance = np.random.default_rng(0).random((64, 128, 3), np.float32)
    cv2.imwrite(str(tmp_path / "a.hdr"), radiance)
    write_exr(tmp_path / "b.exr", radiance)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20_000])
    with pytest.raises(InputError, match=f"{name} is empty, corrupt"):
        list(EnvironmentLibrary(str(tmp_path)).validate_files(thread_count=2))


@pytest.mark.parametrize(("radiance", "cause"), [(np.ones((8, 8, 3)), "2:1"), (np.zeros((8, 16, 3)), "black")])
def test_error_names_the_unusable_map(tmp_path, radiance, cause):
    write_exr(tmp_path / "sky.exr", radiance)
    with pytest.raises(InputError, match=rf"sky\.exr.*{cause}"):
        EnvironmentLibrary(str(tmp_path)).load_map("sky.exr")


def test_nan_negative_and_infinite_radiance_is_clamped(tmp_path):
    write_exr(tmp_path / "sky.exr", [[(2, -1, np.nan, 1), (0, 0, np.inf, 1)]])
    assert EnvironmentLibrary(str(tmp_path)).read_radiance("sky.exr").tolist() == [[[2, 0, 0], [0, 0, 1e7]]]


def test_light_kind_keywords_match_whole_words_in_priority_order():
    assert infer_light_kind("sled_hill.exr") == infer_light_kind("daylight/studio.exr") == "daylight"


def test_uniform_environment_gives_an_irradiance_of_pi():
    environment_map = decompose_environment(np.ones((64, 128, 3), np.float32))
    assert environment_map.compute_irradiance(np.array([0, 0.6, 0.8])) == pytest.approx(np.pi, rel=0.01)


def test_default_maps_have_the_light_kind_of_their_directory():
    names = EnvironmentLibrary(None).names
    assert len(names) == 28
    assert {DAYLIGHT_ENVIRONMENT, INDOOR_ENVIRONMENT} <= set(names)
    assert [infer_light_kind(name) for name in names] == [name.partition("/")[0] for name in names]


def test_decomposition_preserves_the_irradiance_of_the_default_maps():
    environments, normals = EnvironmentLibrary(None), np.vstack([np.eye(3), -np.eye(3)])
    for name in environments.names:
        radiance = environments.read_radiance(name)
        directions, solid_angles = compute_texel_directions(*radiance.shape[:2])
        expected = (np.maximum(normals @ directions.T, 0) * solid_angles) @ radiance.reshape(-1, 3)
        actual = [environments.load_map(name).compute_irradiance(normal) for normal in normals]
        assert np.abs(actual - expected).max() < 0.06 * expected.max(), name
