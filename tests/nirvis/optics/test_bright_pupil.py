import numpy as np
import pytest

from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, Region, make_constant_texture
from nirvis.optics.bright_pupil import compute_pupil_albedo, estimate_pupil_diameter_mm
from tests.support.shapes import LANDMARKS, make_square_mesh

LENS = np.array([0.0, -1.0, 0.0])


def compute_albedo(*offsets_mm, diameter_mm=3.0, distance_m=1.0):
    emitters = np.array([(offset / 1000, -distance_m, 0) for offset in offsets_mm])
    return compute_pupil_albedo(emitters, LENS * distance_m, diameter_mm)


def test_pupil_darkens_as_the_flood_leaves_the_lens():
    albedos = [compute_albedo(offset_mm) for offset_mm in (0, 10, 20, 40, 80)]
    assert albedos == sorted(albedos, reverse=True)
    assert albedos[0] > 0.5 and albedos[-1] < 1e-3


def test_albedo_depends_on_the_angle_and_is_proportional_to_the_pupil_area():
    for offset_mm, scale in np.random.default_rng(0).uniform((15, 0.3), (40, 1.5), (20, 2)):
        expected = compute_albedo(offset_mm)
        assert compute_albedo(offset_mm * scale, distance_m=scale) == pytest.approx(expected)
        assert compute_albedo(offset_mm, diameter_mm=3 * scale) == pytest.approx(expected * scale**2)


def test_emitters_share_the_power():
    assert compute_albedo(5, 500) == pytest.approx(compute_albedo(5) / 2)


def test_albedo_is_at_most_1():
    assert compute_albedo(0, diameter_mm=8) == 1


@pytest.mark.parametrize(("pupil_radius_mm", "expected_mm"), [(2, 4), (3, 6), (0, 0)])
def test_diameter_is_measured_from_the_regions(pupil_radius_mm, expected_mm):
    radii_mm = np.hypot(*np.mgrid[-8:8:200j, -8:8:200j])
    pupil = np.float32(radii_mm < pupil_radius_mm)
    regions = {Region.PUPIL: pupil, Region.IRIS: np.float32(radii_mm < 5.9) - pupil}
    textures = MaterialTextures(make_constant_texture(0.1, 0.1, 0.1), regions=regions)
    head = Head((Part("eye", MaterialType.EYE, make_square_mesh(0.016), textures),), LANDMARKS)
    assert estimate_pupil_diameter_mm(head) == pytest.approx(expected_mm, abs=0.05)
