import numpy as np

from nirvis.config.people import AncestryWeights, PopulationSettings
from nirvis.heads.procedural import shape_model
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.deformation_fields import sample_deformation
from nirvis.heads.procedural.expression_morphs import build_expression_morphs
from nirvis.heads.procedural.eyes import LOWER_EYELID_CENTER, UPPER_EYELID_CENTER, generate_eye_parts
from nirvis.heads.procedural.proportions import get_main_proportion_mask, get_sigmas_mm, measure_shapes
from nirvis.heads.procedural.scan_prior import load_scan_prior
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.skin_features import compute_nostril_distance
from nirvis.heads.procedural.template import load_template
from nirvis.heads.procedural.trait_shapes import load_trait_model
from nirvis.heads.procedural.traits import sample_traits


def test_model_approximates_unseen_person_within_1_mm():
    model = shape_model.load_shape_model()
    shape = sample_shape(sample_traits(7, "0", PopulationSettings()))
    is_head = model.mean[:, 2] > -0.12
    basis = model.basis[:, is_head].reshape(len(model.basis), -1)
    coefficients = np.linalg.lstsq(basis.T, (shape - model.mean)[is_head].ravel())[0]
    assert np.linalg.norm((model.compute_shape(coefficients) - shape)[is_head], axis=1).mean() < 0.001
    assert 0.5 < coefficients.std() < 1.6


def sample_shapes(count, **overrides):
    population = PopulationSettings().apply_overrides(overrides)
    return np.array([sample_shape(sample_traits(3, str(index), population)) for index in range(count)])


def measure_mean_mm(shapes, start, end, axis):
    """Return the mean distance along `axis` between the vertices nearest to two points in template coordinates."""
    template = load_template()
    skin_mm = 1000 * template.base_vertices[: template.skin_vertex_count]
    first, second = (np.linalg.norm(skin_mm - point, axis=1).argmin() for point in (start, end))
    return 1000 * np.abs(shapes[:, first, axis] - shapes[:, second, axis]).mean()


def test_face_is_wider_in_men_and_nose_is_wider_with_african_ancestry():
    def sample_ancestry(name):
        return sample_shapes(30, ancestry={key: int(key == name) for key in AncestryWeights().to_dict()})

    face, nose = ((67, 50, -15), (-67, 50, -15), 0), ((17, -14, -40), (-17, -14, -40), 0)
    assert (
        4
        < measure_mean_mm(sample_shapes(30, female=0), *face) - measure_mean_mm(sample_shapes(30, female=1), *face)
        < 12
    )
    assert (
        5
        < measure_mean_mm(sample_ancestry("african"), *nose) - measure_mean_mm(sample_ancestry("european"), *nose)
        < 13
    )


def test_limit_leaves_typical_deviation_unchanged_and_reduces_extreme_one():
    model, modes = load_trait_model(), load_scan_prior().basis
    deviation = np.tensordot(np.random.default_rng(0).standard_normal(len(modes), np.float32), modes, 1)
    assert np.array_equal(model.limit_proportions(0.1 * deviation), 0.1 * deviation)
    before, after = (
        np.abs(measure_shapes(item) / get_sigmas_mm()).max()
        for item in (2 * deviation, model.limit_proportions(2 * deviation))
    )
    assert after < 0.6 * before


def test_deformation_has_given_sigmas_is_nearly_symmetric_and_leaves_back_of_head_unchanged():
    rng, points_mm = np.random.default_rng(0), 1000 * load_template().base_vertices
    left, right = (np.linalg.norm(points_mm - (x, 0, -25), axis=1).argmin() for x in (-42, 42))
    fields_mm = 1000 * np.array([sample_deformation(15, (2, 0.5, 1), rng) for _ in range(100)])
    assert fields_mm.dtype == np.float32
    np.testing.assert_allclose(fields_mm[:, left].std(0), (2, 0.5, 1), rtol=0.25)
    correlations = [np.corrcoef(fields_mm[:, left, axis], fields_mm[:, right, axis])[0, 1] for axis in range(3)]
    np.testing.assert_allclose(correlations, (-0.97, 0.97, 0.97), atol=0.029)
    assert not fields_mm[:, points_mm[:, 1] > 100].any()


def test_deformation_leaves_main_proportions_nearly_unchanged():
    rng = np.random.default_rng(0)
    sigmas_mm = measure_shapes(np.array([sample_deformation(18, (2, 2, 2), rng) for _ in range(100)])).std(0)
    assert sigmas_mm[get_main_proportion_mask()].max() < 0.4
    assert np.median(sigmas_mm[~get_main_proportion_mask()]) > 1


def test_mouth_width_relative_to_eye_distance_varies_as_much_as_in_scans():
    def compute_log_ratio_sigma(shapes):
        x = load_template().compute_landmarks(shapes)[..., 0]
        return np.log((x[:, 4] - x[:, 3]) / (x[:, 1] - x[:, 0])).std()

    prior, rng = load_scan_prior(), np.random.default_rng(0)
    scans = np.array([prior.compute_shape(rng.standard_normal(100, np.float32)) for _ in range(300)])
    ancestry = {key: int(key == "european") for key in AncestryWeights().to_dict()}
    sigma = compute_log_ratio_sigma(sample_shapes(300, ancestry=ancestry, female=1))
    np.testing.assert_allclose(sigma, compute_log_ratio_sigma(scans), rtol=0.1)


def test_eyes_are_open_and_lips_are_closed_or_slightly_parted_in_every_shape():
    template, shapes = load_template(), sample_shapes(100)
    openings_mm = 1000 * (shapes[:, template.eye_margins[:, 6], 2] - shapes[:, template.eye_margins[:, 21], 2])
    assert 3.5 < openings_mm.min() <= openings_mm.max() < 15
    lip_line = np.flatnonzero(
        (template.lip_ring == 2) & (np.abs(template.base_vertices[: template.skin_vertex_count, 0]) < 1e-4)
    )
    assert np.ptp(shapes[:, lip_line, 2], axis=1).max() < 0.003


def test_no_nasal_bridge_is_pinched():
    shapes = sample_shapes(150)
    widths_mm = [measure_mean_mm(shape[None], (6, -13, -6), (-6, -13, -6), 0) for shape in shapes]
    assert min(widths_mm) > 0.8 * np.median(widths_mm)


def test_smile_widens_the_nose_and_raises_the_cheek_above_its_fold():
    traits = sample_traits(3, "0", PopulationSettings())
    morphs = build_expression_morphs(traits, sample_shape(traits))
    smile = (morphs["smile_left"] + morphs["smile_right"])[None]
    assert measure_mean_mm(smile, (17.2, -14, -40), (-17.2, -14, -40), 0) > 3
    assert measure_mean_mm(smile, (28, -6, -50), (38, -1, -48), 1) > 5


def test_pupil_moves_as_far_as_a_real_one_and_eyelids_follow_vertical_gaze():
    template = load_template()
    upper, lower = template.eye_margins[:, UPPER_EYELID_CENTER], template.eye_margins[:, LOWER_EYELID_CENTER]
    for name in "abcd":
        traits = sample_traits(3, name, PopulationSettings())
        shape = sample_shape(traits)
        morphs = build_expression_morphs(traits, shape)
        eyeballs = generate_eye_parts(traits, shape, morphs, 112)[0].mesh
        for morph, min_fraction in (("gaze_down", 0.75), ("gaze_up", 0.5)):
            pupil_motion = eyeballs.morphs[morph][eyeballs.vertices[:, 1].argmin(), 2]
            assert 0.005 < abs(pupil_motion) < 0.006
            upper_fraction, lower_fraction = (morphs[morph][lid, 2].mean() / pupil_motion for lid in (upper, lower))
            assert 0.2 < lower_fraction < min_fraction < upper_fraction < 1.1


def test_nostrils_are_cavities_inside_the_nose():
    template, coords = load_template(), get_vertex_coordinates()
    distances = np.where(coords.x > 0, compute_nostril_distance(coords), np.inf)
    is_rim, is_outside = (distances > 1.1) & (distances < 1.8), distances[template.triangles].min(1) > 1
    for shape in 1000 * sample_shapes(40)[:, : template.skin_vertex_count]:
        floor = shape[distances.argmin()]
        assert np.linalg.norm(floor - shape[is_rim].mean(0)) > 5
        # A floor that pierced the ala would be the first surface that a ray from the side hits.
        corners = shape[template.triangles[is_outside]]
        is_near = np.linalg.norm(corners.mean(1)[:, 1:] - floor[1:], axis=1) < 3
        assert corners[is_near, :, 0].mean(1).max() > floor[0] + 2
