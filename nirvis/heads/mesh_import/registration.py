"""Registration of a mesh to the coordinate frame of a `Head`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, MaterialType

from .classification import classify_by_name
from .face_fit import FaceFit, fit_face
from .face_model import compute_mean_landmarks, load_face_model
from .face_search import QUICK_SEARCH, THOROUGH_SEARCH, find_face_poses
from .overrides import UNIT_LENGTHS_M, Overrides
from .point_sets import compact_triangles
from .report import ImportReport
from .transforms import fit_similarity_3d, get_scale, make_similarity, transform_points
from .welded_mesh import MIN_TRIANGLES, WeldedMesh

# Faces score about 0.9. Ears, backs of heads and other objects score at most 0.4.
_MIN_FIT_SCORE, _CONFIDENT_FIT_SCORE = 0.6, 0.75
_MIN_COVERAGE = 0.8
_MAX_LOG_SIZE_DEVIATION = 0.16  # of an adult's face from the mean


class NoFaceError(InputError):
    """A valid mesh in which no face was found."""


class Registration(NamedTuple):
    """All fields are in the coordinate frame of a `Head`."""

    mesh: WeldedMesh
    fitted_shape: Array  # the template's vertices
    landmarks: Array


def register_mesh(mesh: WeldedMesh, overrides: Overrides, path: Path, report: ImportReport) -> Registration:
    """Find the face in `mesh`, which was read from `path`, and transform the mesh to the frame of a `Head`.

    Raises:
        NoFaceError: No face was found, or the landmarks in `overrides` are not on the mesh.
        InputError: The unit in `overrides` gives an implausible size.
    """
    given_landmarks = None
    if overrides.landmarks is not None:
        given_landmarks = _order_landmarks(transform_points(mesh.file_to_mesh, overrides.landmarks))
    fit = _find_best_fit(mesh, overrides, given_landmarks)
    if fit is None and given_landmarks is not None:
        raise NoFaceError(f"The landmarks given for {path} are not on its surface. Correct them in head.toml.")
    if fit is None or (given_landmarks is None and (fit.fit_score < _MIN_FIT_SCORE or fit.coverage < _MIN_COVERAGE)):
        has_axes = overrides.up is not None or overrides.front is not None
        raise NoFaceError(
            f"No complete face was found in {path}{' with the axes in head.toml' if has_axes else ''}: it is another "
            "object, or is truncated. If it does contain a face, set landmarks in head.toml."
        )
    if given_landmarks is None and fit.fit_score < _CONFIDENT_FIT_SCORE:
        report.warnings.append(
            f"The face in {path} has a low fit score ({fit.fit_score:.2f}). "
            "Check its landmarks in the preview that `nirvis heads` writes."
        )

    rotation = fit.pose[:3, :3] / get_scale(fit.pose)
    if overrides.up is not None and overrides.front is not None:
        rotation = _make_rotation(overrides.up, overrides.front)
    fit_to_mesh = np.linalg.inv(fit.pose)
    landmarks = transform_points(fit_to_mesh, fit.landmarks) if given_landmarks is None else given_landmarks
    unit_m = _choose_unit(get_scale(_fit_pose_to_landmarks(landmarks) @ mesh.file_to_mesh), overrides, report)
    mesh_to_head = make_similarity(rotation * unit_m / get_scale(mesh.file_to_mesh), landmarks[:2].mean(axis=0))
    report.notes.append(f"Up is {_format_axis(rotation[2])}, and the face looks along {_format_axis(-rotation[1])}.")
    method = f"fitted to the shape (score {fit.fit_score:.2f})" if given_landmarks is None else "as given"
    report.notes.append(f"Landmarks: {method}.")
    return Registration(
        mesh.apply_transform(mesh_to_head),
        transform_points(mesh_to_head @ fit_to_mesh, fit.shape),
        transform_points(mesh_to_head, landmarks).astype(np.float32),
    )


def register_by_default_axes(mesh: WeldedMesh, path: Path) -> Registration:
    """Register `mesh` by the conventional axes of its format, so that a user can view it and set its landmarks."""
    _, y, z = np.eye(3)
    rotation = _make_rotation(y, z) if path.suffix.lower() in (".obj", ".ply") else _make_rotation(z, -y)
    front_depth = np.percentile(mesh.vertices @ rotation[1], 0.5)
    mesh_to_head = make_similarity(rotation, rotation[1] * front_depth, -0.03 * y)
    return Registration(mesh.apply_transform(mesh_to_head), load_face_model().mean, compute_mean_landmarks())


def _make_rotation(up: Array, front: Array) -> Array:
    return np.array([np.cross(up, front), -front, up])


def _find_best_fit(mesh: WeldedMesh, overrides: Overrides, landmarks: Array | None) -> FaceFit | None:
    masks = list(_generate_skin_candidates(mesh))
    searches = [(mask, QUICK_SEARCH) for mask in masks]
    if landmarks is None:
        searches += [(mask, THOROUGH_SEARCH) for mask in masks[:2]]
    best_fit = None
    for mask, budget in searches:
        used_mask, triangles = compact_triangles(mesh.triangles[mask], len(mesh.vertices))
        vertices = mesh.vertices[used_mask]
        if landmarks is None:
            poses = [pose for pose in find_face_poses(vertices, triangles, budget) if _matches_axes(pose, overrides)]
        else:
            poses = [_fit_pose_to_landmarks(landmarks)]
        for pose in poses[:2]:
            fit = fit_face(vertices, triangles, pose, landmarks)
            if fit.coverage > 0.1 and (best_fit is None or fit.fit_score > best_fit.fit_score):
                best_fit = fit
            if best_fit and best_fit.fit_score > _CONFIDENT_FIT_SCORE:
                return best_fit
    return best_fit


def _generate_skin_candidates(mesh: WeldedMesh) -> Iterator[Array]:
    """Yield masks of triangles that may be the skin. Hair would occlude it, and a body would dominate the scale."""
    is_skin_submesh = [kind in (MaterialType.SKIN, MaterialType.EYE) for kind in classify_by_name(mesh)]
    skin_mask = np.array(is_skin_submesh)[mesh.submesh_ids]
    if np.count_nonzero(skin_mask) < MIN_TRIANGLES:
        skin_mask[:] = True
    sizes = np.bincount(mesh.component_ids[skin_mask])
    largest_ids = [index for index in np.argsort(-sizes, kind="stable")[:4] if sizes[index] >= MIN_TRIANGLES]
    yield from (mesh.component_ids == component_id for component_id in largest_ids[:1])
    if len(mesh.component_ids) > sizes.max():
        yield skin_mask
    yield from (mesh.component_ids == component_id for component_id in largest_ids[1:])

    # The head of a full body is at one end of its principal axis, or in the middle if the arms are spread.
    points = mesh.vertices[mesh.triangles[:, 0]]
    _, eigenvectors = np.linalg.eigh(np.cov(points[skin_mask].T))
    projections = points @ eigenvectors[:, -1]
    minimum, maximum = np.percentile(projections[skin_mask], (0.1, 99.9))
    fractions = (projections - minimum) / (maximum - minimum + 1e-9)
    for section_mask in (fractions > 0.72, fractions < 0.28, np.abs(fractions - 0.5) < 0.16):
        if np.count_nonzero(section_mask & skin_mask) >= MIN_TRIANGLES:
            yield section_mask & skin_mask


def _fit_pose_to_landmarks(landmarks: Array) -> Array:
    return fit_similarity_3d(landmarks, compute_mean_landmarks())


def _order_landmarks(landmarks: Array) -> Array:
    """Swap left and right where necessary, so that the nose tip is in front of the eyes and the mouth."""
    points = landmarks.copy()
    if (points[1] - points[0]) @ (points[4] - points[3]) < 0:
        points[3:] = points[[4, 3]]
    front = np.cross(points[3:].mean(axis=0) - points[0], points[1] - points[0])
    return points if front @ (points[2] - points[0]) > 0 else points[[1, 0, 2, 4, 3]]


def _matches_axes(pose: Array, overrides: Overrides) -> bool:
    pairs = ((overrides.up, pose[2, :3]), (overrides.front, -pose[1, :3]))
    return all(expected is None or expected @ normalize_vectors(actual) > 0.5 for expected, actual in pairs)


def _choose_unit(fitted_unit_m: float, overrides: Overrides, report: ImportReport) -> float:
    """Return the file's unit in metres. `fitted_unit_m` is the unit that would give the face the mean size."""
    if overrides.unit:
        size_ratio = overrides.unit / fitted_unit_m
        if not 0.5 < size_ratio < 2:
            raise InputError(
                f"{overrides.path}: unit = {overrides.unit:g} m makes the head {size_ratio:.2g} times the average "
                "size. Correct or remove it."
            )
        report.notes.append(f"Unit: {overrides.unit:g} m, as given.")
        return overrides.unit
    for name, length_m in UNIT_LENGTHS_M.items():
        if abs(np.log(fitted_unit_m / length_m)) < _MAX_LOG_SIZE_DEVIATION:
            report.notes.append(f"Unit: {name}.")
            return length_m
    report.notes.append(f"Unit: not a standard one; {fitted_unit_m:.3g} m gives the face the average size.")
    return fitted_unit_m


def _format_axis(direction: Array) -> str:
    index = int(np.abs(direction).argmax())
    deviation_deg = np.degrees(np.arccos(min(abs(direction[index]), 1)))
    name = f"{'+' if direction[index] > 0 else '-'}{'XYZ'[index]}"
    return f"{name} ({deviation_deg:.0f}° off)" if deviation_deg >= 3 else name
