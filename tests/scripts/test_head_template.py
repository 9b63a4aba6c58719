from importlib.util import find_spec

import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.geometry.vectors import compute_vertex_normals
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from nirvis.heads.procedural.atlas import get_atlas
from nirvis.heads.procedural.blendshapes import BLENDSHAPE_SIGMAS_MM
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.displacement import compute_normal_map
from nirvis.heads.procedural.scan_prior import load_scan_prior
from nirvis.heads.procedural.template import TEMPLATE_PATH, load_template
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.shots import KeyLight, LightParameters, Shot
from scripts.head_template.compiler import compile_template
from scripts.head_template.ict import EYE_LANDMARKS, read_scan_model
from scripts.head_template.initial_shape import INITIAL_WEIGHTS_MM


@pytest.mark.skipif(find_spec("anny") is None, reason="anny is not installed")
def test_packaged_template_equals_compiler_output():
    """If this fails after an intended change, run `python -m scripts.head_template`."""
    expected_arrays = compile_template()
    with np.load(TEMPLATE_PATH) as packaged_arrays:
        assert list(packaged_arrays) == list(expected_arrays)
        for name, expected in expected_arrays.items():
            actual = packaged_arrays[name]
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
            if expected.dtype.kind == "f":  # the last bit may depend on the CPU's vector instructions
                np.testing.assert_allclose(actual, expected, rtol=np.finfo(expected.dtype).eps, atol=2e-7, err_msg=name)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=name)


def test_packaged_prior_follows_the_scans_surface_for_the_mean_and_for_random_coefficients(samples):
    spatial = pytest.importorskip("scipy.spatial")
    scan, prior, template = read_scan_model(samples), load_scan_prior(), load_template()
    coords = get_vertex_coordinates()
    is_exterior = (template.eye_ring >= 0) & (template.lip_ring > 2) & (coords.z > -120)
    for coefficients in (np.zeros(100), *np.random.default_rng(0).normal(size=(2, 100))):
        expected = scan.mean_mm + np.tensordot(coefficients, scan.modes_mm, 1)
        expected -= expected[np.array(EYE_LANDMARKS)[:, [0, 3]].ravel()].mean(0)
        actual = 1000 * prior.compute_shape(coefficients)[: template.skin_vertex_count][is_exterior]
        nearest = spatial.KDTree(expected).query(actual)[1]
        normals = compute_vertex_normals(expected, scan.triangles)[nearest]
        distances_mm = np.abs(np.sum((actual - expected[nearest]) * normals, axis=1))
        assert distances_mm.mean() < 0.2
        assert np.percentile(distances_mm, 99) < 1.5


def test_packaged_slopes_bring_the_render_of_the_mean_closer_to_that_of_the_scan(samples):
    scan, mean, template = read_scan_model(samples), load_scan_prior().mean, load_template()
    uvs = np.zeros((*scan.triangles.shape, 2), np.float32)
    scan_mesh = Mesh((scan.mean_mm / 1000).astype(np.float32), scan.triangles.astype(np.int32), uvs)
    normal_map = compute_normal_map(get_atlas(512), np.zeros((512, 512)))
    spec = Spec(engine="batch", sensor={"enabled": False})
    shot, renderer = Shot(LightParameters(DAYLIGHT_ENVIRONMENT, key=KeyLight(3, -40, 40))), Renderer("cpu", 1)

    def render_face(mesh, normal=None):
        textures = MaterialTextures(
            make_constant_texture(0.5, 0.3, 0.2), *map(make_constant_texture, (0.5, 0.4)), normal
        )
        head = Head((Part("skin", MaterialType.SKIN, mesh, textures),), template.compute_landmarks(mean))
        (pair,) = renderer.render_shots(head, spec, [shot])
        return pair.images["vis"][58:88, 34:78].astype(float)  # between the open eye sockets and the mouth

    expected, mesh = render_face(scan_mesh), template.build_skin_mesh(mean)
    errors = [np.abs(render_face(mesh, normal) - expected).mean() for normal in (None, normal_map)]
    assert errors[1] < 0.85 * errors[0], errors


def test_initial_weights_name_only_existing_blendshapes():
    assert INITIAL_WEIGHTS_MM.keys() <= BLENDSHAPE_SIGMAS_MM.keys()
