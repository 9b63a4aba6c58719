"""Matching the openings of the eyelids and the lips to the photo's, which is beyond the shape model's precision."""

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.template import load_template
from nirvis.photos.faces import EYE_INDICES, INNER_LIP_INDICES

from .portrait import Portrait
from .pose import Pose

_MAX_DISPLACEMENT_M = 0.0022
_EYELID_SIGMA_M, _LIP_SIGMA_M = 0.0045, 0.007  # small enough that the displacement vanishes before the eyebrow or nose
_LANDMARK_CONFIDENCE = 0.9  # the fraction of the measured offset that is applied
_RIDGE = 0.2


def align_features(shape: Array, pose: Pose, portrait: Portrait) -> Array:
    """Return the (N, 3) `shape` with its eyelid margins and its lip line moved vertically to Face Mesh's landmarks."""
    template, camera = load_template(), portrait.get_camera(pose.camera)
    posed_shape, shape = pose.apply_expression(shape), shape.copy()

    def displace_vertices(vertices: Array, offsets_px: Array, sigma_m: float) -> None:
        offsets_m = _LANDMARK_CONFIDENCE * offsets_px * camera.compute_depth(posed_shape[vertices]) / camera.focal_px
        # Gaussian kernel ridge regression extends the offsets smoothly to the surrounding vertices.
        squared_distances = np.sum((shape[:, None] - shape[vertices]) ** 2, axis=2)
        kernel = np.exp(-np.minimum(squared_distances / sigma_m**2 / 2, 30))
        targets = offsets_m.clip(-_MAX_DISPLACEMENT_M, _MAX_DISPLACEMENT_M)
        shape[:, 2] += kernel @ np.linalg.solve(kernel[vertices] + _RIDGE * np.eye(len(vertices)), targets)

    for margin, detected_loop in zip(template.eye_margins, portrait.landmarks[EYE_INDICES, :2], strict=True):
        offsets_px = _measure_vertical_offsets(camera.project_points(posed_shape[margin]), detected_loop)
        displace_vertices(margin, offsets_px, _EYELID_SIGMA_M)

    # Both lips are compared with the line midway between them, so their offsets average to that line's.
    lip_edges = np.flatnonzero(template.lip_ring == 2)
    upper_lip, lower_lip = _split_loop(portrait.landmarks[INNER_LIP_INDICES, :2])
    x, y = (upper_lip + lower_lip[::-1]).T / 2
    edge_pixels = camera.project_points(posed_shape[lip_edges])
    displace_vertices(
        lip_edges, edge_pixels[:, 1] - np.interp(edge_pixels[:, 0], np.maximum.accumulate(x), y), _LIP_SIGMA_M
    )
    return shape


def _measure_vertical_offsets(model_loop: Array, detected_loop: Array) -> Array:
    """Return how many pixels `detected_loop` is above each point of `model_loop`, at the same normalized x."""
    offsets = []
    for model_lid, detected_lid in zip(_split_loop(model_loop), _split_loop(detected_loop), strict=True):
        detected_x = np.maximum.accumulate(_normalize_x(detected_lid))
        detected_y = np.interp(_normalize_x(model_lid), detected_x, detected_lid[:, 1])
        offsets.append((model_lid[:, 1] - detected_y)[:-1])
    return np.concatenate(offsets)


def _split_loop(loop: Array) -> tuple[Array, Array]:
    """Return the upper eyelid from the inner corner to the outer, and the lower eyelid from the outer to the inner."""
    half = len(loop) // 2
    return loop[: half + 1], np.vstack([loop[half:], loop[:1]])


def _normalize_x(eyelid: Array) -> Array:
    """Return the x of each point, scaled to 0 at the first point and 1 at the last."""
    return (eyelid[:, 0] - eyelid[0, 0]) / (eyelid[-1, 0] - eyelid[0, 0])
