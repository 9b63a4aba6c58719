import cv2
import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, Region, make_constant_texture
from nirvis.optics import spectra
from nirvis.optics.nir import compute_nir_textures, fit_green_to_red_mm
from tests.support.shapes import LANDMARKS, make_square_mesh

PATCH = np.s_[20:40, 20:60]
SKIN_MESH = make_square_mesh(0.064)  # 0.5 mm per texel at 128 texels


def make_skin_part(red, patch_albedo=None, patch_region=None, normal_map=None):
    """Return uniform skin with the red albedo `red`, and a rectangular patch with another albedo and region."""
    diffuse = np.full((128, 128, 3), (red, 0.7 * red, 0.5 * red), np.float32)
    coverage = np.zeros((128, 128), np.float32)
    diffuse[PATCH], coverage[PATCH] = red if patch_albedo is None else patch_albedo, 1
    regions = {Region.BROWS: np.zeros_like(coverage), patch_region: coverage} if patch_region else {}
    return Part("skin", MaterialType.SKIN, SKIN_MESH, MaterialTextures(diffuse, normal=normal_map, regions=regions))


def compute_albedos(part, skin_red, **overrides):
    """Return the NIR albedo of the bare skin and of the patch."""
    diffuse = compute_nir_textures(part, skin_red, Spec(**overrides)).diffuse
    return diffuse[100, 100], diffuse[30, 40]


def make_noisy_normal_map():
    slopes = np.random.default_rng(0).normal(0, 0.2, (128, 128, 3)).astype(np.float32)
    return normalize_vectors(slopes * np.float32((1, 1, 0)) + np.float32((0, 0, 1)))


@pytest.mark.parametrize(
    ("red", "wavelength_nm", "expected"), [(0.26, 850, 0.54), (0.59, 850, 0.65), (0.26, 940, 0.51), (0.59, 940, 0.56)]
)
def test_skin_has_its_measured_albedo(red, wavelength_nm, expected):
    part = make_skin_part(red)
    skin_albedo, _ = compute_albedos(part, compute_skin_tone(Head((part,), LANDMARKS))[0], wavelength=wavelength_nm)
    assert skin_albedo == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("wavelength_nm", [700, 735, 785, 905, 975, 1000])
def test_skin_model_fits_the_spectra_of_100_people(samples, wavelength_nm):
    wavelengths_nm, *reflectances = np.loadtxt(samples / "skin-reflectance.csv", delimiter=",", skiprows=1).T
    red, nir = ([np.interp(nm, wavelengths_nm, person) for person in reflectances] for nm in (610, wavelength_nm))
    errors = [spectra.compute_skin_nir_albedo(albedo, wavelength_nm) for albedo in red] - np.array(nir)
    assert np.sqrt(np.mean(errors**2)) < 0.025


@pytest.mark.parametrize("region", [Region.BROWS, None])
@pytest.mark.parametrize("red", [0.15, 0.59])
def test_dark_brows_stay_dark(red, region):
    skin_albedo, brow_albedo = compute_albedos(make_skin_part(red, 0.03, region), red)
    assert brow_albedo < 0.35 * skin_albedo


def test_freckle_contrast_follows_melanin_absorption():
    skin_albedo, freckle_albedo = compute_albedos(make_skin_part(0.5, 0.35), 0.5, transform={"bilateral_mm": 0})
    assert freckle_albedo / skin_albedo == pytest.approx(0.7**0.331, abs=0.005)


def test_brown_and_blue_irises_have_the_same_albedo():
    _, brown_albedo = compute_albedos(make_skin_part(0.5, (0.05, 0.02, 0.01), Region.IRIS), 0.5)
    _, blue_albedo = compute_albedos(make_skin_part(0.5, (0.2, 0.3, 0.4), Region.IRIS), 0.5)
    assert 0.1 < brown_albedo < 0.4  # several times the red albedo of a brown iris
    assert blue_albedo == pytest.approx(brown_albedo, abs=0.03)


def test_paper_model_uses_the_red_channel():
    assert compute_albedos(make_skin_part(0.26, 0.05), 0.26, nir_model="paper") == pytest.approx((0.26, 0.05), abs=1e-3)


@pytest.mark.parametrize("step", ["normals", "diffuse", "roughness"])
def test_disabling_a_step_leaves_the_others_enabled(step):
    part = make_skin_part(0.5, normal_map=make_noisy_normal_map())
    textures = compute_nir_textures(part, 0.5, Spec(nir_model="paper", transform={step: False}))
    is_unchanged = {
        "normals": np.array_equal(textures.normal, part.textures.normal),
        "diffuse": abs(textures.diffuse[100, 100] - (0.2126 * 0.5 + 0.7152 * 0.35 + 0.0722 * 0.25)) < 1e-4,
        "roughness": textures.roughness_gain == 1,
    }
    assert [name for name in is_unchanged if is_unchanged[name]] == [step]


def test_nir_normals_have_unit_length_and_are_smoother_at_longer_wavelengths():
    part = make_skin_part(0.5, normal_map=make_noisy_normal_map())
    normals_700, normals_1000 = (compute_nir_textures(part, 0.5, Spec(wavelength=nm)).normal for nm in (700, 1000))
    np.testing.assert_allclose(np.linalg.norm(normals_1000, axis=2), 1, atol=1e-5, rtol=0)
    assert normals_1000[..., 0].std() < normals_700[..., 0].std() < 0.2 * part.textures.normal[..., 0].std()


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (4, 1), (2, 2), (3, 3)])
def test_tiny_normal_map_keeps_its_shape_and_direction(shape):
    normal_map = np.full((*shape, 3), (0.6, 0, 0.8), np.float32)
    textures = compute_nir_textures(make_skin_part(0.5, normal_map=normal_map), 0.5, Spec())
    np.testing.assert_allclose(textures.normal, normal_map, atol=1e-6, strict=True)


def test_blur_at_610_nm_equals_the_green_to_red_sigma():
    assert spectra.compute_nir_blur_mm(610, 1.15) == pytest.approx(1.15)


def test_fit_recovers_a_known_sigma():
    green_normals = make_noisy_normal_map()
    red_normals = normalize_vectors(cv2.GaussianBlur(green_normals, (0, 0), 2.4))
    assert fit_green_to_red_mm(green_normals, red_normals, SKIN_MESH) == pytest.approx(1.2, abs=0.05)


def test_constant_texture_is_converted_without_filtering():
    part = Part("skin", MaterialType.SKIN, SKIN_MESH, MaterialTextures(make_constant_texture(0.59, 0.4, 0.3)))
    assert compute_nir_textures(part, 0.59, Spec()).diffuse == pytest.approx(0.65, abs=0.03)


def test_tungsten_is_twice_as_bright_at_850_nm_as_at_610_nm():
    assert spectra.compute_nir_to_red_ratio("tungsten", 850) == pytest.approx(1.96, abs=0.01)


@pytest.mark.parametrize("red", [0.12, 0.59])
def test_dense_painted_hair_is_as_dark_as_a_hair_mesh_on_every_skin_tone(red):
    _, painted_albedo = compute_albedos(make_skin_part(red, 0.012, Region.HAIR), red)
    hair = Part("hair", MaterialType.HAIR, SKIN_MESH, MaterialTextures(make_constant_texture(0.012, 0.012, 0.012)))
    assert painted_albedo == pytest.approx(compute_nir_textures(hair, red, Spec()).diffuse.item(), rel=0.05)


@pytest.mark.parametrize("lip_red", [0.2, 0.45])
def test_lips_are_pale_with_and_without_lipstick(lip_red):
    skin_albedo, lip_albedo = compute_albedos(make_skin_part(0.5, lip_red, Region.LIPS), 0.5)
    assert 0.79 < (lip_albedo / skin_albedo) ** (1 / 2.2) < 0.99  # the range of real 8-bit photos


def test_sclera_is_darker_than_skin():
    skin_albedo, sclera_albedo = compute_albedos(make_skin_part(0.15, 0.6, Region.SCLERA), 0.15)
    assert 0.6 < sclera_albedo / skin_albedo < 0.9
