"""Reconstruction from a real photo, and from renders of generated people whose true shape is known."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from nirvis.engines import create_engine
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.procedural.atlas import get_atlas
from nirvis.heads.procedural.shape_model import load_shape_model
from nirvis.heads.procedural.template import load_template
from nirvis.heads.reconstruction.assembly import reconstruct_head
from nirvis.heads.reconstruction.overrides import NO_OVERRIDES, SKIN_COLORS, PersonOverrides
from nirvis.heads.reconstruction.portrait import crop_portrait
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.io.photo_reader import read_photo
from nirvis.photos.faces import detect_face
from nirvis.sampling.appearance import EXPRESSIONS
from tests.support.synthetic_photos import PORTRAIT_SPEC, compute_shape_errors_mm, render_subjects


def reconstruct_photo(photo, overrides=NO_OVERRIDES):
    pixels, path = np.asarray(photo), Path("photo")
    return reconstruct_head([crop_portrait(pixels, detect_face(pixels, path))], path, overrides=overrides)


def get_face_albedo(reconstruction):
    return select_face_texels(reconstruction.head.parts[0].textures.diffuse)


def select_face_texels(diffuse):
    coords = get_atlas(len(diffuse)).coordinates
    return diffuse[(coords.y < 40) & (coords.z > -110) & (coords.z < 25)]


def measure_lip_gap(vertices):
    template = load_template()
    is_central = np.abs(template.base_vertices[: template.skin_vertex_count, 0]) < 0.008
    return np.ptp(vertices[: template.skin_vertex_count][(template.lip_ring == 2) & is_central, 2])


@pytest.fixture(scope="module")
def engine():
    return create_engine("batch", "cpu", thread_count=1)


@pytest.fixture(scope="module")
def synthetic_results(engine):
    """Sixteen generated people, each with the reconstruction from one render."""
    overrides = {"size": 192, "pose": {"yaw_deg": (-30, 30)}, "camera": {"portrait_scale": 1.5}}
    subjects = render_subjects(engine, PORTRAIT_SPEC.apply_overrides(overrides), "test", 16, 1)
    return [(subject, reconstruct_photo(subject.photos[0].image)) for subject in subjects]


@pytest.fixture(scope="module")
def hopper_reconstruction(hopper):
    return reconstruct_photo(hopper)


def test_fitted_shape_has_lower_error_than_mean_shape(synthetic_results):
    fit_errors, mean_errors = [], []
    for subject, reconstruction in synthetic_results:
        fit_errors.append(compute_shape_errors_mm(reconstruction.shape, subject.shape).to_surface)
        mean_errors.append(compute_shape_errors_mm(load_shape_model().mean, subject.shape).to_surface)
    assert np.mean(fit_errors) < 0.85 * np.mean(mean_errors)


def test_mean_view_direction_error_is_below_6_degrees(synthetic_results):
    cosines = [
        subject.photos[0].camera.axes[:, 2] @ reconstruction.pose.camera.axes[:, 2]
        for subject, reconstruction in synthetic_results
    ]
    assert np.degrees(np.arccos(cosines)).mean() < 6


def test_grin_is_fitted_as_expression_and_not_as_shape(engine):
    weights = dict.fromkeys(EXPRESSIONS, 0) | {"grinning": 1}
    spec = PORTRAIT_SPEC.apply_overrides({"looks": weights, "pose": {"yaw_deg": 0, "pitch_deg": 0}})
    (subject,) = render_subjects(engine, spec, "grin", 1, 1)
    reconstruction = reconstruct_photo(subject.photos[0].image)
    assert measure_lip_gap(reconstruction.shape) < 0.5 * measure_lip_gap(subject.photos[0].skin)
    assert reconstruction.pose.morphs["smile_left"] > 0.25


def test_lighting_gradient_is_removed_from_albedo(hopper, hopper_reconstruction):
    log_gain_range = 1.2  # the gain falls from 1 to 0.3 across the face
    gains = np.exp(np.clip((np.arange(512) - 360) / 180, -1, 0) * log_gain_range)
    side_lit_photo = np.uint8(np.asarray(hopper) * gains[:, None] ** (1 / 2.2))
    expected = get_face_albedo(hopper_reconstruction) @ LUMINANCE_WEIGHTS
    actual = get_face_albedo(reconstruct_photo(side_lit_photo)) @ LUMINANCE_WEIGHTS
    error_without_delighting = log_gain_range / 4  # the mean absolute deviation of a uniform distribution
    error = np.abs(np.log(expected / expected.mean() * actual.mean() / actual)).mean()
    assert error < 0.6 * error_without_delighting


def test_face_texture_contains_no_background_color(hopper):
    # The background beside the face is bright blue, as is the fill color.
    red, _, blue = get_face_albedo(reconstruct_photo(hopper.rotate(8, fillcolor=(0, 0, 255)))).T
    assert np.mean((blue > red) & (blue > 0.2)) < 0.003


def test_skin_tone_does_not_follow_exposure_or_light_color(hopper, hopper_reconstruction):
    gains = np.array([0.22, 0.25, 0.4])  # two stops darker, and blue
    reconstruction = reconstruct_photo(np.uint8(np.asarray(hopper) * gains ** (1 / 2.2)))
    ratios = np.divide(reconstruction.head.attributes["skin_rgb"], hopper_reconstruction.head.attributes["skin_rgb"])
    assert ratios == pytest.approx(1, abs=0.25)


def test_skin_tone_follows_the_true_albedo(synthetic_results):
    estimated = [compute_skin_tone(reconstruction.head)[1] for _, reconstruction in synthetic_results]
    expected = [np.median(select_face_texels(subject.albedo)[:, 1]) for subject, _ in synthetic_results]
    assert np.corrcoef(np.log(estimated), np.log(expected))[0, 1] > 0.7


def test_skin_tone_of_the_texture_is_the_estimated_skin_color(synthetic_results):
    for _, reconstruction in synthetic_results:
        head = reconstruction.head
        assert compute_skin_tone(head)[0] == pytest.approx(head.attributes["skin_rgb"][0], rel=0.15)


def test_glasses_become_geometry_and_leave_the_skin(hopper, hopper_reconstruction):
    painted = reconstruct_photo(hopper, PersonOverrides(glasses=False))
    assert "glasses" in hopper_reconstruction.head.variant_sets
    assert "glasses" not in painted.head.variant_sets
    albedos = [result.head.parts[0].textures.diffuse for result in (hopper_reconstruction, painted)]
    coords = get_atlas(len(albedos[0])).coordinates
    is_upper_rim = (
        (coords.eyelid_distance_mm > 5) & (np.abs(coords.z - 12) < 10) & (coords.abs_x < 50) & (coords.y < 40)
    )
    counts = [np.count_nonzero(albedo[is_upper_rim, 0] < 0.2) for albedo in albedos]
    assert counts[0] < 0.5 * counts[1]


def test_overrides_replace_the_estimates(hopper):
    overrides = PersonOverrides(skin_colour=SKIN_COLORS["dark"], hair_style="bob", facial_hair="goatee")
    head = reconstruct_photo(hopper, overrides).head
    assert (head.attributes["skin_tone"], head.attributes["hair_styles"]) == ("dark", ["bob"])
    assert {"hair bob", "beard"} <= {part.name for part in head.parts}
    assert compute_skin_tone(head) == pytest.approx(SKIN_COLORS["dark"], rel=0.25)


def test_only_a_poor_photo_gives_a_warning(hopper, hopper_reconstruction):
    photo = np.array(hopper)
    photo[228:268, 195:240] = (20, 90, 30)
    (warning,) = reconstruct_photo(Image.fromarray(photo).reduce(4)).head.warnings
    assert re.fullmatch(
        r"The fit to photo is poor: the face spans only \d+ px; part of the face is occluded.*", warning
    )
    assert not hopper_reconstruction.head.warnings


@pytest.mark.parametrize(
    ("photo_path", "expected"),
    [
        ("london/021/neutral_front.jpg", {"hair_styles": ["shaved"], "facial_hair": "none", "glasses": False}),
        ("london/042/neutral_front.jpg", {"hair_styles": ["shaved"], "skin_tone": "dark"}),
        ("london/100/neutral_front.jpg", {"balding": 0}),  # combed blond hair of the skin's color
        ("orl/s27/1.pgm", {"balding": 0}),  # dark hair against a dark background
        ("london/129/neutral_front.jpg", {"hair_styles": ["long"], "hair_colour": "black", "balding": 0}),
        ("orl/s28/1.pgm", {"balding": pytest.approx(1, abs=0.3), "facial_hair": "full beard", "glasses": True}),
    ],
)
def test_attributes_match_model_labels(samples, photo_path, expected):
    attributes = reconstruct_photo(read_photo(samples / photo_path)).head.attributes
    assert {name: attributes[name] for name in expected} == expected


@pytest.mark.cycles
def test_saved_head_has_no_photo_metadata_and_bad_photo_fails_only_its_identity(tmp_path, hopper, run_nirvis):
    (tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "private artist"
    hopper.rotate(90, expand=True).save(tmp_path / "photos/grace.jpg", exif=exif, comment="private comment")
    Image.new("RGB", (200, 200)).save(tmp_path / "photos/wall.jpg")
    result = run_nirvis("heads", tmp_path / "out", "--photos", tmp_path / "photos", "--processes", 1)
    assert result.returncode == 1
    assert f"No face was detected in {tmp_path / 'photos/wall.jpg'}" in result.stderr
    saved_files = [path for path in (tmp_path / "out/grace").rglob("*") if path.is_file()]
    assert tmp_path / "out/grace/preview.png" in saved_files
    assert not [path for path in saved_files if b"private " in path.read_bytes()]
