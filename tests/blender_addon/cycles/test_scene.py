"""The camera, lights and materials of a `CyclesScene`, rendered with enough samples to converge."""

import cv2
import numpy as np
import pytest

from blender_addon.startup import start_blender
from nirvis.config.spec import SPECTRA, Spec
from nirvis.heads.head import MaterialTextures, MaterialType, make_constant_texture
from nirvis.heads.procedural import generate_person
from nirvis.io.images import encode_srgb
from nirvis.optics.environments import INDOOR_ENVIRONMENT, EnvironmentLibrary
from nirvis.sampling.shots import HeadPose, KeyLight, LightParameters, Shot
from tests.support.shapes import make_card_head

pytestmark = pytest.mark.cycles

FLOOD_ONLY = LightParameters(INDOOR_ENVIRONMENT, flood_ratio=1e4)


@pytest.fixture
def create_scene():
    """A function that returns a `CyclesScene` with a head, for a 32 px spec with overrides."""
    start_blender()
    import bpy

    from blender_addon.cycles.scene import CyclesScene

    cycles_scenes = []

    def create_cycles_scene(head, **overrides):
        spec = Spec(size=32).apply_overrides(overrides)
        cycles_scenes.append(CyclesScene(bpy.data.scenes.new("test"), spec, EnvironmentLibrary(None)))
        cycles_scenes[-1].load_head(head)
        return cycles_scenes[-1]

    yield create_cycles_scene
    for cycles_scene in cycles_scenes:
        cycles_scene.close()
        bpy.data.scenes.remove(cycles_scene.scene)


def render_converged(cycles_scene, shot, spectrum, sample_count=32):
    from blender_addon.cycles.session import render_scene

    cycles_scene.show_shot(shot, spectrum)
    return render_scene(cycles_scene.scene, sample_count, seed=0)


def test_point_appears_where_the_camera_projects_it(create_scene):
    diffuse = np.zeros((64, 64, 3), np.float32)
    diffuse[34:38, 36:40] = 1  # 37.5 mm to the right of the card's center, and 25 mm below it
    card = make_card_head(MaterialTextures(diffuse, specular=make_constant_texture(0)))
    cycles_scene, shot = create_scene(card, size=64), Shot(FLOOD_ONLY, HeadPose(25, -15, 20), distance_m=0.4)
    moments = cv2.moments(render_converged(cycles_scene, shot, "nir")[..., 0].copy())
    centroid_px = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    expected_px = shot.compute_camera(card, cycles_scene.spec).project_points(np.array([0.0375, 0, -0.025]))
    assert centroid_px == pytest.approx(expected_px, abs=0.25)


def test_flood_irradiance_follows_inverse_square_law(create_scene):
    radiances = []
    for offset_mm in (0, 400):
        cycles_scene = create_scene(make_card_head(), flood={"offset_x_mm": offset_mm, "cone_deg": 180})
        radiances.append(render_converged(cycles_scene, Shot(FLOOD_ONLY, distance_m=0.4), "nir")[18:22, 14:18].mean())
    # At 45° the distance gives a factor of 1/2, and the angle of incidence a factor of cos 45°.
    assert radiances[1] / radiances[0] == pytest.approx(0.5**1.5, rel=0.06)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_decomposed_environment_matches_the_complete_map(create_scene, spectrum):
    person = generate_person(0, "a", Spec().people, 32)
    shot = Shot(
        LightParameters("daylight/hilly_terrain_01.exr", 100, key=KeyLight(0.5, 60, 20), flood_ratio=0.5),
        HeadPose(20, 10, 5),
    )
    standard, reference = (
        encode_srgb(np.minimum(render_converged(create_scene(person, quality=quality), shot, spectrum, 256), 1))
        for quality in ("standard", "reference")
    )
    assert np.abs(standard - reference).mean() < 0.02


def test_skin_scatters_farther_in_nir(create_scene):
    cycles_scene = create_scene(make_card_head(material_type=MaterialType.SKIN), size=512)
    cycles_scene.show_shot(Shot(FLOOD_ONLY), "nir")
    (material,) = cycles_scene.blender_head.materials.values()
    vis, nir = (material.node_tree.nodes[f"{label} skin"].inputs for label in ("VIS", "NIR"))
    assert vis["Subsurface Weight"].default_value == nir["Subsurface Weight"].default_value > 0
    assert min(nir["Subsurface Radius"].default_value) > 1.5 * max(vis["Subsurface Radius"].default_value)
