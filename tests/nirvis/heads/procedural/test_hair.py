"""The geometry of hair styles, and how hair, fabrics and lenses render in NIR."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from nirvis.config.people import ACCESSORY_NAMES, PopulationSettings
from nirvis.config.spec import Spec
from nirvis.heads.procedural.hair_parts import generate_hair_parts
from nirvis.heads.procedural.hair_styles import HAIR_STYLE_NAMES
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.pigments import HAIR_COLORS
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.skull import SkullSurface
from nirvis.heads.procedural.surface_samples import compute_hull_radii
from nirvis.heads.procedural.traits import sample_traits
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.masks import MaskLabel

FRONTAL_SPEC = Spec(pose={"yaw_deg": 0, "pitch_deg": 0}, flood={"ratio": 100}, masks=True, engine="batch")
CHEEKS = np.s_[68:78, 36:76]


def generate_vertices(style, name="a", **overrides):
    """Return the hair's vertices in mm."""
    traits = replace(sample_traits(0, name, PopulationSettings(female=1)), hair_styles=(style,), **overrides)
    shape = sample_shape(traits)
    (part,), _ = generate_hair_parts(traits, shape, SkullSurface(shape), 112)
    return part.mesh.vertices[part.mesh.triangles].reshape(-1, 3) * 1000


@pytest.mark.parametrize("style", HAIR_STYLE_NAMES[1:])
def test_hair_stays_clear_of_eyes_nose_and_mouth(style):
    x, y, z = generate_vertices(style, name=style).T
    assert not np.any((np.abs(x) < 36) & (y < 25) & (z < 5) & (z > -90))


@pytest.mark.parametrize("style", HAIR_STYLE_NAMES[1:])
def test_hair_is_finite_at_extreme_traits(style):
    assert np.isfinite(generate_vertices(style, balding=1, hairline_mm=100, hair_volume=0, hair_length=0.1)).all()


def test_styles_have_increasing_lengths():
    lowest_z = [generate_vertices(style)[:, 2].min() for style in ("bob", "shoulder", "long")]
    assert -135 < lowest_z[0] < -65  # the chin is at about -110
    assert lowest_z[0] > lowest_z[1] > lowest_z[2]
    assert lowest_z[2] < -220


def test_hull_contains_a_sphere_and_is_tight():
    directions = np.random.default_rng(0).normal(size=(4000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radii = compute_hull_radii(80 * directions, directions)
    assert radii.min() > 80 - 1e-3
    assert radii.max() < 81


@pytest.fixture(scope="module")
def render_pairs():
    renderer = Renderer("auto", thread_count=1)

    def render_person(accessory=None, **overrides):
        traits = sample_traits(0, "a", PopulationSettings(female=1, glasses=0, age_years=(25, 25)))
        traits = replace(traits, hair_styles=("bangs",), **overrides)
        spec = FRONTAL_SPEC.apply_overrides({"looks": {name: float(name == accessory) for name in ACCESSORY_NAMES}})
        return list(renderer.render_pairs(build_person(traits, sample_shape(traits)), spec, "a", range(3)))

    return render_person


def measure_cheek_ratio(pairs, spectrum, label):
    """Return the median over `pairs` of the value inside `label` divided by the cheeks' value."""
    interiors = [cv2.erode(np.uint8(pair.mask == label), np.ones((3, 3))) > 0 for pair in pairs]
    images = [pair.images[spectrum] for pair in pairs]
    return np.median(
        [np.median(image[mask]) / np.median(image[CHEEKS]) for image, mask in zip(images, interiors, strict=True)]
    )


@pytest.mark.parametrize(("color", "minimum", "maximum"), [("black", 0.08, 0.2), ("blond", 0.7, 1.2)])
def test_nir_hair_tone_depends_on_its_color(render_pairs, color, minimum, maximum):
    assert minimum < measure_cheek_ratio(render_pairs(hair_rgb=HAIR_COLORS[color]), "nir", MaskLabel.HAIR) < maximum


def test_sunglasses_are_dark_in_vis_and_clear_in_nir_with_glare_on_both_lenses(render_pairs):
    pairs = render_pairs("sunglasses")
    assert measure_cheek_ratio(pairs, "vis", MaskLabel.SUNGLASSES) < 0.55
    assert measure_cheek_ratio(pairs, "nir", MaskLabel.SUNGLASSES) > 0.7
    for pair in pairs:
        is_glare = (pair.images["nir"] > 220) & (pair.mask == MaskLabel.SUNGLASSES)
        assert min(is_glare[:, :56].sum(), is_glare[:, 56:].sum()) >= 15
