"""The fit's silhouette term, which moves the model's occluding contour toward nearby edges in the photo."""

import functools

import cv2
import numpy as np

from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.shape_model import ShapeModel
from nirvis.heads.procedural.template import load_template
from nirvis.io.images import LUMINANCE_WEIGHTS

from .image_sampler import ImageSampler
from .pose import NormalEquations, PosedSkin, build_normal_equations, get_skin_basis, project_jacobian

_SAMPLE_OFFSETS_PX = np.arange(-8, 8.1, 0.5)  # along the contour's outward normal
_EDGE_OFFSETS_PX = _SAMPLE_OFFSETS_PX[1:-1]  # where central differences exist
_TERM_WEIGHT = 0.35
_EDGE_SIGMA_PX = 0.7  # the localization error of a sharp edge
_NO_EDGE_SCORE = 0.03  # the total score at which a visible and an invisible silhouette are equally probable


def build_silhouette_equations(
    model: ShapeModel, posed: PosedSkin, sampler: ImageSampler, search_sigma_px: float
) -> NormalEquations:
    """Linearize the term at `posed`. `search_sigma_px` is the prior σ of the distance to the true silhouette."""
    # The contour crosses each mesh edge whose two vertices face toward and away from the camera.
    edges = _get_candidate_edges()
    edges = edges[posed.view_cosines[edges].prod(axis=1) < 0]
    start_cosines, end_cosines = posed.view_cosines[edges.T]
    t = (start_cosines / (start_cosines - end_cosines))[:, None].astype(np.float32)

    def interpolate_at_contour(values: Array) -> Array:
        return values[..., edges[:, 0], :] * (1 - t) + values[..., edges[:, 1], :] * t

    normals = normalize_vectors(interpolate_at_contour(posed.normals) @ posed.camera.rotation[:2].T)
    scores = _score_edges(sampler, interpolate_at_contour(posed.pixels), normals) if len(edges) else np.zeros((0, 1))
    posterior = scores * np.exp(-((_EDGE_OFFSETS_PX / search_sigma_px) ** 2) / 2)
    total = posterior.sum(axis=1) + 1e-9
    mean_offsets = posterior @ _EDGE_OFFSETS_PX / total
    variances = posterior @ _EDGE_OFFSETS_PX**2 / total - mean_offsets**2 + _EDGE_SIGMA_PX**2
    weights = _TERM_WEIGHT * total / (total + _NO_EDGE_SCORE) / variances
    jacobian = posed.camera.compute_jacobian(
        interpolate_at_contour(posed.vertices), interpolate_at_contour(get_skin_basis(model))
    )
    return build_normal_equations(project_jacobian(jacobian, normals), mean_offsets, weights)


def _score_edges(sampler: ImageSampler, contour_px: Array, normals: Array) -> Array:
    """Return a score for each contour point and each of `_EDGE_OFFSETS_PX`.

    It is high at a local maximum of the color gradient that has no other edge between it and the face's interior.
    """
    positions = contour_px[:, None] + _SAMPLE_OFFSETS_PX[:, None] * normals[:, None]
    tangents = normals[:, None, ::-1] * (1, -1)
    colors = np.mean([sampler.sample_log_color(positions + shift * tangents) for shift in (-1.5, 0, 1.5)], axis=0)
    gradients = colors[:, 2:] - colors[:, :-2]
    luminance_gradients = gradients @ LUMINANCE_WEIGHTS
    chroma_energy = np.sum((gradients - luminance_gradients[..., None]) ** 2, axis=2)
    strength = np.sqrt(luminance_gradients**2 + 4 * chroma_energy)
    strength /= strength + 0.3
    shifted_strength = np.pad(strength * (_EDGE_OFFSETS_PX > -6), ((0, 0), (4, 0)))[:, :-4]
    max_inner_strength = np.maximum.accumulate(shifted_strength, axis=1)
    below_local_max = cv2.dilate(strength, np.ones((1, 5), np.uint8)) - strength
    return np.maximum(strength - 0.05, 0) ** 2 * np.exp(-3 * max_inner_strength - 10 * below_local_max)


@functools.cache
def _get_candidate_edges() -> Array:
    """Return the (E, 2) vertex indices of the mesh edges on the temples, cheeks and chin."""
    coords, triangles = get_vertex_coordinates(), load_template().triangles
    is_face = (coords.y < 62) & (coords.z > -128) & (coords.z < 45) & (coords.ear_mask == 0)
    is_periphery = (coords.eyelid_distance_mm > 6) & (coords.lip_ring > 8) & ((coords.abs_x > 30) | (coords.z < -90))
    directed_edges = np.concatenate([triangles[:, :2], triangles[:, 1:]])
    edges = np.unique(np.sort(directed_edges, axis=1), axis=0)
    return edges[(is_face & is_periphery)[edges].all(axis=1)]
