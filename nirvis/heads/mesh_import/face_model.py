"""The linear face model that is fitted to meshes: the generated people's shape model, plus expressions and offsets."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.geometry.raster import rasterize_front_view
from nirvis.geometry.vectors import compute_vertex_normals
from nirvis.heads.head import Array
from nirvis.heads.procedural.shape_model import load_shape_model
from nirvis.heads.procedural.template import load_template

FACE_WINDOW = (-0.085, 0.085, -0.125, 0.07)  # left, right, bottom and top, in metres from between the eyes

# Scans are rarely fully neutral. This is the standard deviation of each expression's weight.
_EXPRESSION_SIGMAS = {
    **{"blink": 0.6, "squint": 0.2, "jaw_open": 0.25, "smile_left": 0.3, "smile_right": 0.3, "cheeks_up": 0.2},
    **dict.fromkeys(("upper_lip_up", "lower_lip_down", "lips_stretch", "lips_pucker", "corners_down"), 0.15),
    **dict.fromkeys(("brows_down", "brows_inner_up", "brows_outer_up"), 0.2),
}
# Real features are less correlated with the rest of the face than generated ones, so each may also move independently:
# the index of its landmark, the X and Z radii of the region in mm, and the displacement at one σ in mm.
_FEATURE_OFFSETS = {
    "eyes_up": (1, (26, 14), (0, 0, 3.0)),
    "eyes_back": (1, (24, 14), (0, 2.0, 0)),
    "eyes_apart": (1, (22, 14), (1.5, 0, 0)),
    "mouth_up": (4, (45, 18), (0, 0, 2.5)),
    "corners_up": (4, (12, 12), (0, 0, 1.2)),
    "corners_apart": (4, (14, 14), (1.5, 0, 0)),
}
_VISIBILITY_PIXEL_M = 0.0005


@dataclass(frozen=True, eq=False)
class FaceModel:
    mean: Array  # (N, 3): all vertices of the template
    basis: Array  # (C, N, 3), for coefficients with unit variance
    triangles: Array  # the skin of the face
    visible_indices: Array  # the vertices that are visible from the front and that even a tight face mask contains
    visible_basis: Array
    mouth_initializations: tuple[Array, Array]  # (K, C) coefficients of common mouth shapes, and of rarer ones


@functools.cache
def load_face_model() -> FaceModel:
    template, shape_model = load_template(), load_shape_model()
    mean = shape_model.mean
    _, y, z = mean.T
    is_on_face = (y < 0.07) & (z > -0.135) & (z < 0.07)
    triangles = template.triangles[is_on_face[template.triangles].all(axis=1)]
    visible_indices = _find_visible_vertices(mean, triangles)
    expressions = np.array([sigma * template.morphs[name] for name, sigma in _EXPRESSION_SIGMAS.items()])
    offsets = [_build_feature_offset(mean, *parameters) for parameters in _FEATURE_OFFSETS.values()]
    basis = np.concatenate([shape_model.basis, expressions, offsets], dtype=np.float32)
    initializations = _build_mouth_initializations(len(shape_model.basis))
    return FaceModel(mean, basis, triangles, visible_indices, basis[:, visible_indices], initializations)


def compute_mean_landmarks() -> Array:
    """Return the (5, 3) landmarks of the mean face."""
    return load_template().compute_landmarks(load_face_model().mean)


def _find_visible_vertices(vertices: Array, triangles: Array) -> Array:
    x, y, z = vertices.T
    raster = rasterize_front_view(vertices, triangles, FACE_WINDOW, _VISIBILITY_PIXEL_M)
    points = raster.interpolate_attributes(vertices[triangles[raster.triangle_indices]])
    depth = raster.scatter_to_image(points[:, 1])
    indices = np.flatnonzero((x / 0.062) ** 2 + ((z + 0.03) / 0.08) ** 2 < 1)
    left, _, _, top = FACE_WINDOW
    rows = ((top - z[indices]) / _VISIBILITY_PIXEL_M).astype(int)
    columns = ((x[indices] - left) / _VISIBILITY_PIXEL_M).astype(int)
    is_front_facing = compute_vertex_normals(vertices, triangles)[indices, 1] < -0.15
    return indices[is_front_facing & (y[indices] < depth[rows, columns] + 0.001)]


def _build_feature_offset(
    mean: Array, landmark_index: int, radii_mm: tuple[float, float], displacement_mm: tuple[float, float, float]
) -> Array:
    """Return the (N, 3) offsets of the skin around a landmark at +X and around its mirror image."""
    signs = np.column_stack([np.tanh(mean[:, 0] / 0.01), np.ones((len(mean), 2))])
    landmark = load_template().compute_landmarks(mean)[landmark_index]
    offsets = (np.abs(mean[:, 0]), mean[:, 2]) - landmark[::2, None]
    squared_radius = np.sum((1000 * offsets.T / radii_mm) ** 2, axis=1)
    falloff = np.exp(-np.minimum(squared_radius**1.5, 20)) * (mean[:, 1] < 0.04)
    return falloff[:, None] * signs * displacement_mm / 1000


def _build_mouth_initializations(identity_component_count: int) -> tuple[Array, Array]:
    def make_coefficients(**weights: float) -> Array:
        """`weights` are morph weights for expressions, and multiples of σ for feature offsets."""
        sigmas = _EXPRESSION_SIGMAS | dict.fromkeys(_FEATURE_OFFSETS, 1)
        values = [weights.get(name, 0) / sigma for name, sigma in sigmas.items()]
        return np.pad(np.array(values, np.float32), (identity_component_count, 0))

    raised = make_coefficients(mouth_up=2)
    smile = make_coefficients(smile_left=0.6, smile_right=0.6)
    jaw = make_coefficients(jaw_open=0.3)
    common = [make_coefficients(), raised, -raised, smile + jaw]
    rare = [smile, smile + jaw + raised, smile + jaw - raised, 1.6 * smile + jaw, jaw, 2.5 * jaw]
    return np.array(common), np.array(rare)
