"""Learn the landmark model and the albedo model of reconstruction from rendered photos, and overwrite the package's.

Half of the subjects are generated people, and half have shapes from the model of real scans alone.
Run it after a change to the generated people or to the face models: python -m benchmarks.photo_calibration
"""

import argparse
import contextlib
import dataclasses
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nirvis.engines import create_engine
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.scan_prior import load_scan_prior
from nirvis.heads.procedural.shape import close_lips
from nirvis.heads.procedural.template import load_template
from nirvis.heads.procedural.traits import Traits
from nirvis.heads.reconstruction.image_sampler import ImageSampler
from nirvis.heads.reconstruction.landmark_term import (
    FACE_LANDMARK_COUNT,
    LANDMARK_MODEL_PATH,
    LandmarkModel,
    compute_measurements,
    compute_pose_features,
    get_hull_vertices,
)
from nirvis.heads.reconstruction.photometric_term import ALBEDO_MODEL_PATH, AlbedoModel
from nirvis.heads.reconstruction.portrait import JITTER_COUNT, align_landmarks, crop_portrait, fit_crop_transform
from nirvis.heads.reconstruction.pose import PIVOT, CameraParameters, PosedSkin, find_nearest_vertices
from nirvis.photos.faces import DetectedFace, detect_face
from nirvis.photos.networks import load_face_models
from nirvis.photos.warping import apply_similarity, get_similarity_scale
from tests.support.synthetic_photos import PORTRAIT_SPEC, SyntheticPhoto, compute_vertex_areas_mm2, render_subjects

SUBJECT_COUNT, PHOTOS_PER_SUBJECT = 200, 2
LANDMARK_MODE_COUNT, ALBEDO_MODE_COUNT = 120, 50
# The remaining constants are our own estimates.
MIN_LANDMARK_SIGMA_PX = 0.45  # the modes overfit the calibration photos, so the residual underestimates the error
MAX_RELATIVE_ERROR = 2.2  # relative to the median; a larger error is a failure of Face Mesh
INITIAL_SAMPLE_COUNT = 60  # for the first estimate of the mean albedo


class Sample(NamedTuple):
    photo: SyntheticPhoto
    face: DetectedFace


def fit_landmark_model(samples: list[Sample]) -> LandmarkModel:
    """Locate each landmark on the template, then model the detection error as a bias plus principal components."""
    detected = np.array([align_landmarks(face.points)[:FACE_LANDMARK_COUNT] for _, face in samples])
    projected = np.array([_get_true_pose(sample).camera.project_with_depth(sample.photo.skin) for sample in samples])
    vertex_indices, weights = _fit_landmark_vertices(_to_tracks(detected), _to_tracks(projected))
    expected = np.einsum("pc,npcd->npd", weights, projected[:, vertex_indices])
    errors = np.array(
        [
            compute_measurements(observed, observed) - compute_measurements(predicted, skin[get_hull_vertices()])
            for observed, predicted, skin in zip(detected, expected, projected, strict=True)
        ]
    )
    features = np.array([compute_pose_features(photo.camera.axes[:, 2]) for photo, _ in samples])
    error_norms = np.linalg.norm(errors - features @ np.linalg.lstsq(features, errors)[0], axis=1)
    is_inlier = error_norms < MAX_RELATIVE_ERROR * np.median(error_norms)
    bias = np.linalg.lstsq(features[is_inlier], errors[is_inlier])[0]
    residuals = (errors - features @ bias)[is_inlier]
    _, singular_values, directions = np.linalg.svd(residuals / np.sqrt(len(residuals)), full_matrices=False)
    modes = singular_values[:, None] * directions
    sigmas = np.sqrt(np.sum(modes[LANDMARK_MODE_COUNT:] ** 2, axis=0) + MIN_LANDMARK_SIGMA_PX**2)
    positions = load_template().base_vertices[vertex_indices]
    return LandmarkModel(positions, weights, bias, sigmas, modes[:LANDMARK_MODE_COUNT])


def fit_albedo_model(samples: list[Sample]) -> AlbedoModel:
    """Estimate the log albedo of each sample and its mirror image, and return their mean and principal components."""
    coords = get_vertex_coordinates()
    is_exterior = (coords.eyelid_distance_mm >= 0) & (coords.lip_ring >= 2) & (coords.ear_mask == 0)
    vertices = np.flatnonzero((coords.y < 58) & (coords.z > -128) & (coords.z < 52) & is_exterior)
    weights = np.clip(compute_vertex_areas_mm2()[vertices] / 12, 0.05, 1.5)
    zeros = np.zeros(len(vertices))
    model = AlbedoModel(load_template().base_vertices[vertices], weights, zeros, zeros, zeros)
    mirror_vertices = find_nearest_vertices(model.positions * (-1, 1, 1))
    mirror_indices = np.searchsorted(vertices, mirror_vertices).clip(max=len(vertices) - 1)

    # The lighting fit needs an approximate mean albedo, so a first pass over a subset provides one.
    for subset in (samples[:INITIAL_SAMPLE_COUNT], samples):
        observations = []
        for sample in subset:
            posed, sampler = _get_true_pose(sample), ImageSampler(crop_portrait(sample.photo.image, sample.face))
            sample_visibility = sampler.compute_visibility(posed)[vertices]
            _, log_residuals, _ = model.fit_lighting(posed, sampler, sample_visibility)
            observation = np.array([log_residuals + model.mean, sample_visibility])
            observations += [observation, observation[:, mirror_indices]]
        log_albedos, visibility = np.moveaxis(np.array(observations), 1, 0)
        model = dataclasses.replace(model, mean=(log_albedos * visibility).sum(axis=0) / (visibility.sum(axis=0) + 0.5))

    deviations = np.clip(log_albedos - model.mean, -1, 1) * visibility
    counts = (visibility**2).sum(axis=0) + 0.5
    standardized = deviations * np.sqrt(weights / ((deviations**2).sum(axis=0) / counts + 0.002))
    eigenvectors = np.linalg.eigh(standardized @ standardized.T)[1][:, -ALBEDO_MODE_COUNT:]
    residuals = np.abs(deviations - eigenvectors @ (eigenvectors.T @ deviations))
    sigmas = 1.25 * (residuals * visibility).sum(axis=0) / counts + 0.015  # σ = √(π/2) × the mean absolute deviation
    return dataclasses.replace(model, sigmas=sigmas, modes=eigenvectors.T @ deviations / np.sqrt(counts))


def _get_true_pose(sample: Sample) -> PosedSkin:
    """Return the true skin, with the render's camera converted to the crop that the detected landmarks align."""
    camera, similarity = sample.photo.camera, fit_crop_transform(sample.face.points)
    roll, scale = np.eye(3), get_similarity_scale(similarity)
    roll[:2, :2] = similarity[:, :2] / scale
    distance = float(camera.compute_depth(PIVOT))
    # This is approximate: the fit's optical axis passes through PIVOT, a few millimetres from the render's.
    parameters = CameraParameters(
        rotation=roll @ (camera.axes * (1, -1, -1)).T,
        scale=scale * camera.focal_px / distance,
        translation=apply_similarity(similarity, camera.project_points(PIVOT[None]))[0],
        inverse_distance=1 / distance,
    )
    return PosedSkin(sample.photo.skin, parameters)


def _to_tracks(points: Array) -> Array:
    """Convert (samples, N, 3) points to (N, 2 * samples) tracks of their pixel positions."""
    return np.moveaxis(points[..., :2], 1, 0).reshape(points.shape[1], -1)


def _fit_landmark_vertices(landmark_tracks: Array, vertex_tracks: Array) -> tuple[Array, Array]:
    """Return each landmark's three nearest vertices, and the convex weights with which they best match its track."""
    coords = get_vertex_coordinates()
    distances = np.sum(vertex_tracks**2, axis=1) - 2 * landmark_tracks @ vertex_tracks.T  # squared, up to a constant
    distances[:, (coords.eyelid_distance_mm < -0.5) | (coords.lip_ring < 2) | (coords.ear_mask > 0)] = np.inf
    vertex_indices = np.argsort(distances, axis=1)[:, :3]
    offsets = vertex_tracks[vertex_indices] - landmark_tracks[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1) / landmark_tracks.shape[1]
    weights = np.linalg.solve(gram + 0.1 * np.eye(3), np.ones((len(landmark_tracks), 3, 1)))[..., 0].clip(0)
    return vertex_indices, weights / weights.sum(axis=1, keepdims=True)


def write_model(model: LandmarkModel | AlbedoModel, path: Path) -> None:
    arrays = {name: values.astype(np.float32) for name, values in dataclasses.asdict(model).items()}
    np.savez_compressed(path, **arrays | {"modes": arrays["modes"].astype(np.float16)})


def sample_scan_shape(traits: Traits) -> Array:
    """Return a shape from the principal components of the real scans, with nothing added by our generator."""
    prior = load_scan_prior()
    shape = prior.compute_shape(traits.create_rng("scan").standard_normal(len(prior.basis)))
    close_lips(shape)
    return shape - load_template().compute_landmarks(shape)[:2].mean(axis=0)


def collect_samples(subject_count: int) -> list[Sample]:
    """Render the calibration photos, and return those in which a face is detected."""
    load_face_models()  # so that missing models are an error, and not an undetected face
    spec = PORTRAIT_SPEC.apply_overrides({"size": 160, "camera": {"portrait_scale": 1.45}})
    spec = spec.apply_overrides({"people": {"glasses": 0.15}})  # the fit's image terms see photos without them
    samples = []
    engine, count = create_engine("batch", "cpu"), subject_count // 2
    generated = render_subjects(engine, spec, "calibration", count, PHOTOS_PER_SUBJECT)
    scanned = render_subjects(engine, spec, "scan", count, PHOTOS_PER_SUBJECT, create_shape=sample_scan_shape)
    for subject in itertools.chain.from_iterable(zip(generated, scanned, strict=True)):
        for photo in subject.photos:
            with contextlib.suppress(InputError):
                samples.append(Sample(photo, detect_face(photo.image, Path("photo"), JITTER_COUNT)))
    return samples


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    samples = collect_samples(SUBJECT_COUNT)
    write_model(fit_landmark_model(samples), LANDMARK_MODEL_PATH)
    write_model(fit_albedo_model(samples), ALBEDO_MODEL_PATH)
    print(f"Wrote {LANDMARK_MODEL_PATH} and {ALBEDO_MODEL_PATH} from {len(samples)} photos")


if __name__ == "__main__":
    main()
