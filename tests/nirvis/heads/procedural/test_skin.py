from dataclasses import replace

import numpy as np
import pytest

from nirvis.config.people import PopulationSettings
from nirvis.heads.head import Region
from nirvis.heads.procedural.atlas import get_atlas, get_coarse_coordinates
from nirvis.heads.procedural.brows import paint_brows
from nirvis.heads.procedural.cavity_map import compute_cavity_absorbance
from nirvis.heads.procedural.eyelids import generate_eyelid_textures
from nirvis.heads.procedural.lips import generate_lip_textures
from nirvis.heads.procedural.pigments import compute_skin_albedo, estimate_melanin
from nirvis.heads.procedural.shape import compute_mean_shape
from nirvis.heads.procedural.skin import generate_skin_textures
from nirvis.heads.procedural.template import load_template
from nirvis.heads.procedural.traits import sample_traits


@pytest.fixture(scope="module")
def people():
    return [sample_traits(3, str(index), PopulationSettings()) for index in range(40)]


@pytest.fixture(scope="module")
def atlas():
    return get_atlas(384)


def test_brows_are_above_the_eyes_and_vary_in_height_and_area(atlas, people):
    brows = np.array([paint_brows(atlas, traits) for traits in people])
    areas = brows.sum(axis=(1, 2))
    heights_mm = (brows * atlas.coordinates.z).sum(axis=(1, 2)) / areas
    assert heights_mm.min() > 10 and heights_mm.max() < 26 and heights_mm.std() > 1
    assert areas.max() > 2.5 * areas.min()


def test_lash_lines_are_denser_on_the_upper_eyelid_and_toward_the_outer_corner(atlas, people):
    lash_line = np.mean([generate_eyelid_textures(atlas, traits).lash_line for traits in people], axis=0)
    coords = atlas.coordinates
    is_margin = (coords.eyelid_distance_mm > 0) & (coords.eyelid_distance_mm < 2.5)
    assert lash_line[is_margin & (coords.z > 2)].mean() > 1.5 * lash_line[is_margin & (coords.z < -2)].mean()
    assert lash_line[is_margin & (coords.abs_x > 38)].mean() > 2 * lash_line[is_margin & (coords.abs_x < 24)].mean()
    assert lash_line[coords.eyelid_distance_mm > 10.5].max() < 0.01


def test_inner_lower_lip_of_dark_skin_has_less_melanin_than_the_upper_lip(atlas, people):
    coords, dark_rgb = atlas.coordinates, tuple(compute_skin_albedo(2.2, 0.1).tolist())
    is_inner = (coords.lip_ring > 3) & (coords.lip_ring < 5) & (coords.abs_x < 10)
    melanin = np.mean([generate_lip_textures(atlas, replace(p, skin_rgb=dark_rgb)).melanin for p in people], axis=0)
    assert melanin[is_inner & (coords.z < -68)].mean() < melanin[is_inner & (coords.z > -66)].mean() - 0.2


def test_lips_differ_less_from_dark_skin_than_from_light_skin(atlas, people):
    def compute_lip_ratios(melanin):
        skin_rgb = tuple(compute_skin_albedo(melanin, 0.1).tolist())
        skins = [generate_skin_textures(replace(p, skin_rgb=skin_rgb, make_up=0)) for p in people[:6]]
        return np.mean([skin.diffuse[skin.regions[Region.LIPS] > 0.9].mean(0) for skin in skins], axis=0) / skin_rgb

    dark, light = compute_lip_ratios(2.2), compute_lip_ratios(0.1)
    assert dark[1] > 1.1 * light[1]
    assert dark[0] / dark[1] < 0.85 * light[0] / light[1]


def test_cavity_map_darkens_hollow_lightens_bulge_and_ignores_translation():
    mean, coords = compute_mean_shape(), get_coarse_coordinates()
    center_mm = np.array([35, -3, -40])
    squared_distances = np.square(1000 * load_template().base_vertices - center_mm).sum(1, keepdims=True)
    hollow = (np.exp(-squared_distances / 100) * (0, 0.002, 0)).astype(np.float32)
    is_center = (np.hypot(coords.x - center_mm[0], coords.z - center_mm[2]) < 3) & (coords.y < 10)
    assert compute_cavity_absorbance(mean + hollow)[is_center].min() > 0.03
    assert compute_cavity_absorbance(mean - hollow)[is_center].max() < -0.03
    assert np.abs(compute_cavity_absorbance(mean + np.float32(0.01))).max() < 1e-3


def test_melanin_darkens_skin_without_oversaturating_it_and_can_be_estimated():
    amounts = np.linspace(0, 2.7, 28)
    albedos = np.array([compute_skin_albedo(amount, 0) for amount in amounts])
    assert (np.diff(albedos, axis=0) < 0).all()
    assert (albedos[:, 0] / albedos[:, 1]).max() < 1.9
    np.testing.assert_allclose([estimate_melanin(tuple(albedo)) for albedo in albedos], amounts, atol=1e-4)
