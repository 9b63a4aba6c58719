"""Non-rigid registration of the template to ICT-FaceKit's mean head, and the transfer of its identity modes.

The method is non-rigid ICP: closest points with compatible normals alternate with a linear solve for a smooth
displacement, whose stiffness decreases. The eyelid margins and the lips' borders may slide only along the scan's.
Lengths are mm.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.scan_prior import QUANTIZATION_STEP_M
from nirvis.heads.procedural.skin_features import compute_nostril_distance
from nirvis.heads.procedural.template import Template

from .ict import EYE_LANDMARKS, LIP_BORDER_LANDMARKS, MOUTH_CORNERS, ScanModel

_STIFFNESS_SCHEDULE = np.geomspace(100, 0.03, 30)
_MODE_STIFFNESS = 0.05
_TANGENT_WEIGHT = 0.03  # of the distance along the scan's surface, relative to that along its normal
_CURVE_WEIGHT = 10.0
_NORMAL_DISTANCE_MM = 4.0  # the distance that is as bad as a difference of 1 between unit normals
_MAX_DISTANCE_MM = 15.0
_QUAD_SUBDIVISIONS, _EDGE_SUBDIVISIONS = 5, 8
_HELPER_NEIGHBOR_COUNT = 8
_MIN_SCAN_Z_MM = -155  # the scan's lower boundary is near -165 on the shoulders
_LIP_BORDER_RING, _LIP_CONTACT_RING = 7, 2
_NOSTRIL_DEPTH_MM = (-1.75, 4.9, 4.9)  # from the opening at +X into the scan's cavity


@dataclass(frozen=True, eq=False)
class _Correspondences:
    """For each of the template's N vertices, a point on the scan and the weight of its distance."""

    interpolation: sparse.csr_array  # (N, V): a point is a weighted sum of the scan's vertices
    normals: Array  # (N, 3) of the scan at these points
    normal_weights: Array  # (N,) of the distance along the normal
    point_weights: Array  # (N,) of the whole distance


def transfer_scan_model(template: Template, initial_shape_m: Array, scan: ScanModel) -> dict[str, Array]:
    """Return the mean and the modes of `scan_prior.npz`. `initial_shape_m` is an (N, 3) shape near the scan's mean."""
    initial = 1000 * initial_shape_m.astype(float)
    laplacian, matcher, shape = _build_laplacian(template, initial), _Matcher(template, initial, scan), initial
    for stiffness in _STIFFNESS_SCHEDULE:
        matches = matcher.match_vertices(shape)
        shape = initial + _solve_displacement(
            matches, matches.interpolation @ scan.mean_mm - initial, stiffness * laplacian
        )

    # Vertices without a match, such as those of the mouth cavity, get the harmonic extension of each mode.
    weights = sparse.diags_array((matches.point_weights > 0).astype(float))
    targets = weights @ matches.interpolation @ scan.modes_mm.transpose(1, 0, 2).reshape(len(scan.mean_mm), -1)
    modes = splu((weights + _MODE_STIFFNESS * laplacian).tocsc()).solve(targets)
    modes = modes.reshape(len(shape), -1, 3).transpose(1, 0, 2)

    # The sockets are wider than the eyeballs that hide them. Moved back, they cannot intersect a thin eyelid.
    shape[: template.skin_vertex_count, 1] += (-get_vertex_coordinates().eyelid_distance_mm - 4).clip(0)
    shape[: template.skin_vertex_count] += _compute_nostril_offsets()
    mirror_indices = KDTree(template.base_vertices).query(template.base_vertices * (-1, 1, 1))[1]
    shape = (shape + shape[mirror_indices] * (-1, 1, 1)) / 2
    shapes = np.concatenate([[shape], modes])
    shapes -= template.compute_landmarks(shapes)[:, :2].mean(1, keepdims=True)
    return {
        "mean": (shapes[0] / 1000).astype(np.float32),
        # In this order, neighboring values are similar and compress well.
        "modes": np.rint(shapes[1:] / 1000 / QUANTIZATION_STEP_M).astype(np.int16).transpose(0, 2, 1).copy(),
    }


def _compute_nostril_offsets() -> Array:
    """Return (S, 3) offsets that open the nostrils. Closest points leave the template spanning the scan's cavities."""
    coords = get_vertex_coordinates()
    offsets = np.outer(smoothstep(compute_nostril_distance(coords), 0.97, 0.47), _NOSTRIL_DEPTH_MM)
    offsets[:, 0] *= np.sign(coords.x)
    return offsets


class _Matcher:
    """Finds the point on the scan that corresponds to each vertex of the template."""

    def __init__(self, template: Template, initial: Array, scan: ScanModel) -> None:
        self._template, self._scan = template, scan
        self._samples = sample_quads(scan)
        self._vertex_normals = compute_vertex_normals(scan.mean_mm, scan.triangles)
        self._points = self._samples @ scan.mean_mm
        sample_normals = normalize_vectors(self._samples @ self._vertex_normals)
        self._tree = KDTree(np.hstack([self._points, _NORMAL_DISTANCE_MM * sample_normals]))

        skin = initial[: template.skin_vertex_count]
        is_exterior = (template.eye_ring >= -2) & (template.lip_ring > _LIP_CONTACT_RING)
        self._surface_vertices = np.flatnonzero(is_exterior & (skin[:, 2] > _MIN_SCAN_Z_MM))
        border = np.flatnonzero((template.lip_ring == _LIP_BORDER_RING) & (get_vertex_coordinates().abs_x < 19))
        # Each entry is some of the template's vertices, and the points of the scan to which they are confined.
        self._curves = [(border, _sample_path(scan, (*LIP_BORDER_LANDMARKS, LIP_BORDER_LANDMARKS[0])))]
        corners = list(zip(template.landmark_vertices[3:, 0], MOUTH_CORNERS, strict=True))
        for margin, landmarks in zip(template.eye_margins, EYE_LANDMARKS, strict=True):
            upper, lower = np.split(margin, 2)
            self._curves.append((upper[1:], _sample_path(scan, landmarks[:4])))
            self._curves.append((lower[1:], _sample_path(scan, (*landmarks[3:], landmarks[0]))))
            corners += [(upper[0], landmarks[0]), (lower[0], landmarks[3])]
        identity = sparse.eye_array(len(scan.mean_mm), format="csr")
        self._curves += [(np.array([vertex]), identity[[scan_vertex]]) for vertex, scan_vertex in corners]

    def match_vertices(self, shape: Array) -> _Correspondences:
        vertices = self._surface_vertices
        normals = compute_vertex_normals(shape[: self._template.skin_vertex_count], self._template.triangles)
        distances, nearest = self._tree.query(np.hstack([shape[vertices], _NORMAL_DISTANCE_MM * normals[vertices]]))
        sample_indices, normal_weights = np.zeros(len(shape), int), np.zeros(len(shape))
        sample_indices[vertices] = nearest
        normal_weights[vertices] = (distances < _MAX_DISTANCE_MM) / (1 + (distances / _NORMAL_DISTANCE_MM) ** 2)
        point_weights, samples = _TANGENT_WEIGHT * normal_weights, [self._samples]
        for curve_vertices, curve in self._curves:
            nearest = KDTree(curve @ self._scan.mean_mm).query(shape[curve_vertices])[1]
            sample_indices[curve_vertices] = sum(item.shape[0] for item in samples) + nearest
            point_weights[curve_vertices] = _CURVE_WEIGHT
            samples.append(curve)
        interpolation = sparse.vstack(samples, format="csr")[sample_indices]
        scan_normals = normalize_vectors(interpolation @ self._vertex_normals)
        return _Correspondences(interpolation, scan_normals, normal_weights, point_weights)


def _solve_displacement(matches: _Correspondences, targets: Array, regularizer: sparse.csr_array) -> Array:
    """Return the (N, 3) displacement that minimizes the weighted distance to `targets` plus the regularizer."""
    outer_products = matches.normals[:, :, None] * matches.normals[:, None]
    blocks = matches.normal_weights[:, None, None] * outer_products + matches.point_weights[:, None, None] * np.eye(3)
    data_term = sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))
    system = (data_term + sparse.kron(regularizer, np.eye(3))).tocsc()
    return splu(system).solve(data_term @ targets.ravel()).reshape(-1, 3)


def _build_laplacian(template: Template, shape: Array) -> sparse.csr_array:
    """Return the (N, N) graph Laplacian of the mesh. Each helper vertex is joined to the nearest exterior vertices."""
    triangles = np.concatenate([template.triangles, template.mouth_triangles])
    helpers, exterior = np.setdiff1d(np.arange(len(shape)), triangles), np.flatnonzero(template.eye_ring >= 0)
    neighbors = exterior[KDTree(shape[exterior]).query(shape[helpers], _HELPER_NEIGHBOR_COUNT)[1]]
    starts = np.concatenate([triangles.ravel(), np.repeat(helpers, _HELPER_NEIGHBOR_COUNT)])
    ends = np.concatenate([np.roll(triangles, 1, axis=1).ravel(), neighbors.ravel()])
    weights = 1 / (0.5 + np.linalg.norm(shape[starts] - shape[ends], axis=1))  # short edges are stiffer
    weights[triangles.size :] *= 1e-3  # so that the helper vertices follow the skin without restraining it
    adjacency = sparse.csr_array((weights, (starts, ends)), shape=(len(shape), len(shape)))
    adjacency = adjacency + adjacency.T
    return (sparse.diags_array(adjacency.sum(1)) - adjacency).tocsr()


def sample_quads(scan: ScanModel) -> sparse.csr_array:
    """Return the (samples, V) bilinear weights of a regular grid of points on each quad."""
    steps = (np.arange(_QUAD_SUBDIVISIONS) + 0.5) / _QUAD_SUBDIVISIONS
    u, v = (grid.ravel() for grid in np.meshgrid(steps, steps))
    return _build_interpolation(scan, scan.quads, np.stack([(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v], -1))


def _sample_path(scan: ScanModel, waypoints: tuple[int, ...]) -> sparse.csr_array:
    """Return the (samples, V) weights of points along the shortest edge path through the vertices `waypoints`."""
    starts, ends = scan.quads.ravel(), np.roll(scan.quads, 1, axis=1).ravel()
    lengths = np.linalg.norm(scan.mean_mm[starts] - scan.mean_mm[ends], axis=1)
    graph = sparse.csr_array((lengths, (starts, ends)), shape=(len(scan.mean_mm),) * 2)
    edges = []
    for start, end in itertools.pairwise(waypoints):
        predecessors, vertex = dijkstra(graph, directed=False, indices=start, return_predecessors=True)[1], end
        while vertex != start:
            edges.append((vertex, predecessors[vertex]))
            vertex = predecessors[vertex]
    steps = np.linspace(0, 1, _EDGE_SUBDIVISIONS)
    return _build_interpolation(scan, np.array(edges), np.stack([steps, 1 - steps], -1))


def _build_interpolation(scan: ScanModel, cells: Array, weights: Array) -> sparse.csr_array:
    """Return the (C * P, V) matrix that evaluates (P, K) corner `weights` in each of the (C, K) `cells`."""
    columns, values = np.broadcast_arrays(cells[:, None], weights)
    row_starts = np.arange(0, columns.size + 1, cells.shape[1])
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), row_starts), shape=(len(row_starts) - 1, len(scan.mean_mm))
    )
