"""Compare reconstructed shapes and albedos with the ground truth of rendered people: python -m benchmarks.photos"""

import argparse
import os
from pathlib import Path

import numpy as np

from nirvis.engines import create_engine
from nirvis.engines.process import silence_output
from nirvis.errors import InputError
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.shape_model import load_shape_model
from nirvis.heads.procedural.template import load_template
from nirvis.heads.reconstruction.assembly import reconstruct_head
from nirvis.heads.reconstruction.filters import get_coarse_atlas
from nirvis.heads.reconstruction.portrait import detect_portrait
from nirvis.io.images import decode_srgb, resize_image
from nirvis.photos.networks import load_face_models
from nirvis.photos.warping import sample_image
from tests.support.synthetic_photos import (
    PORTRAIT_SPEC,
    SyntheticPhoto,
    SyntheticSubject,
    compute_face_mask,
    compute_shape_errors_mm,
    render_subjects,
)

SUBJECT_COUNT = 20


def compute_relative_difference(first: Array, second: Array) -> float:
    """Return the mean absolute difference of two arrays of linear colors, divided by their mean."""
    return float(np.abs(first - second).mean() / (first + second).mean() * 2)


def compute_normalized_difference(first: Array, second: Array) -> float:
    """Return the relative difference of (N, 3) colors after each array is divided by its mean color."""
    return compute_relative_difference(first / first.mean(axis=0), second / second.mean(axis=0))


def unwrap_with_true_shape(photo: SyntheticPhoto) -> tuple[Array, Array]:
    """Return the linear photo in UV space, and a mask of the face's texels that are oriented toward the camera."""
    atlas, normals = get_coarse_atlas(), compute_vertex_normals(photo.skin, load_template().triangles)
    view_cosines = np.sum(normals * normalize_vectors(photo.camera.position - photo.skin), axis=1)
    texel_pixels = atlas.interpolate_vertex_values(photo.camera.project_points(photo.skin))
    colors = sample_image(decode_srgb(photo.image / np.float32(255)), texel_pixels)
    return colors, compute_face_mask(atlas.coordinates) & (atlas.interpolate_vertex_values(view_cosines) > 0.3)


def measure_subject(subject: SyntheticSubject) -> dict[str, float]:
    """Return the errors of separate reconstructions from the subject's two photos, which differ only in lighting."""
    path = Path("photo")
    results = [reconstruct_head([detect_portrait(photo.image, path)[0]], path) for photo in subject.photos]
    (first_photo, mask), (second_photo, _) = map(unwrap_with_true_shape, subject.photos)
    photo_colors = first_photo[mask], second_photo[mask]
    albedos = [resize_image(result.head.parts[0].textures.diffuse, mask.shape)[mask] for result in results]
    true_albedo = resize_image(subject.albedo, mask.shape)[mask]
    fit_errors = np.mean([compute_shape_errors_mm(result.shape, subject.shape) for result in results], axis=0)
    mean_shape_errors = compute_shape_errors_mm(load_shape_model().mean, subject.shape)
    return {
        "fit_surface_error_mm": fit_errors[0],
        "mean_shape_surface_error_mm": mean_shape_errors.to_surface,
        "fit_vertex_error_mm": fit_errors[1],
        "mean_shape_vertex_error_mm": mean_shape_errors.to_vertex,
        "albedo_difference": compute_relative_difference(*albedos),
        "photo_difference": compute_relative_difference(*photo_colors),
        "normalized_albedo_difference": compute_normalized_difference(*albedos),
        "normalized_photo_difference": compute_normalized_difference(*photo_colors),
        "albedo_error": compute_relative_difference(albedos[0], true_albedo),
    }


def measure_ground_truth_errors(subject_count: int) -> dict[str, float]:
    """Return the means of `measure_subject`, and their ratios to the baselines."""
    engine, rows = create_engine("batch", "cpu"), []
    for subject in render_subjects(engine, PORTRAIT_SPEC, "benchmark", subject_count, 2, vary_only_lights=True):
        try:
            rows.append(measure_subject(subject))
        except InputError:  # counted as rejected
            continue
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    return {
        "measured_subjects": len(rows),
        "rejected_subjects": subject_count - len(rows),
        **means,
        "surface_error_reduction": 1 - means["fit_surface_error_mm"] / means["mean_shape_surface_error_mm"],
        "vertex_error_reduction": 1 - means["fit_vertex_error_mm"] / means["mean_shape_vertex_error_mm"],
        "albedo_to_photo_ratio": means["albedo_difference"] / means["photo_difference"],
        "normalized_ratio": means["normalized_albedo_difference"] / means["normalized_photo_difference"],
    }


def run_truth_benchmark() -> None:
    load_face_models()  # so that missing models are an error, and not a rejected subject
    with os.fdopen(os.dup(1), "w") as stdout:
        silence_output()
        for name, value in measure_ground_truth_errors(SUBJECT_COUNT).items():
            print(f"{name}: {value:.3g}", file=stdout)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    run_truth_benchmark()
