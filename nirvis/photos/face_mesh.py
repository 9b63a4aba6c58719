"""MediaPipe's Attention Mesh: 468 points, whose lips and eyes are then refined, and 10 iris points.

The model is a backbone and three region heads, joined by MediaPipe's custom operators. The networks run on OpenCV, and
this module computes those operators as `mediapipe/util/tflite/operations` defines them (version 2).
"""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from nirvis.heads.head import Array

from .tflite_import import Network, read_custom_options

INPUT_SIZE = 192
_MESH_POINT_COUNT = 468
_FEATURE_STRIDE = 4  # input pixels per cell of the feature map that the region heads sample
_EYE_CONTOUR_POINT_COUNT = 16  # the first points of an eye region


class FaceMesh:
    """The network in `model`, the content of `face_landmark_with_attention.tflite`."""

    def __init__(self, model: bytes) -> None:
        self._backbone = Network(model, ["input_1"], ["output_mesh", "conv_faceflag", "p_re_lu_3"])
        self._region_heads = Network(
            model,
            ["transform_tensor_bilinear_v2", "transform_tensor_bilinear_v2_1", "transform_tensor_bilinear_v2_2"],
            ["conv_lips", "conv_left_eye", "conv_right_eye", "conv_left_iris", "conv_right_iris"],
        )
        # The lips, the image's left eye and its right eye.
        self._regions = [flexbuffers.Loads(data) for data in read_custom_options(model, "Landmarks2TransformMatrix")]

    def predict_points(self, image: Array) -> tuple[Array, float] | None:
        """Locate the mesh in a uint8 RGB `image` of `INPUT_SIZE`, of which an upright face fills two thirds.

        Returns:
            The (478, 3) points in pixels from the image's corner and the logit that a face is present, or None if
            that logit is not positive.
        """
        mesh, face_logit, features = self._backbone.run(image / np.float32(255))
        if face_logit.item() <= 0:
            return None
        points = mesh.reshape(_MESH_POINT_COUNT, 3).astype(np.float64)
        transforms = [_compute_region_transform(points[:, :2] / _FEATURE_STRIDE, region) for region in self._regions]
        patches = [_sample_patch(features, *pair) for pair in zip(transforms, self._regions, strict=True)]
        # A head predicts in input pixels, so only the translation of its transform needs the stride.
        *region_points, left_iris, right_iris = (
            output.reshape(-1, 2) @ transform[:, :2].T + _FEATURE_STRIDE * transform[:, 2]
            for output, transform in zip(self._region_heads.run(*patches), transforms + transforms[1:], strict=True)
        )
        for region, refined_points in zip(self._regions, region_points, strict=True):
            points[region["subset_idxs"], :2] = refined_points
        for region, iris in zip(self._regions[1:], (left_iris, right_iris), strict=True):
            depth = points[region["subset_idxs"][:_EYE_CONTOUR_POINT_COUNT], 2].mean()
            points = np.vstack([points, np.column_stack([iris, np.full(len(iris), depth)])])
        return points, face_logit.item()


def _compute_region_transform(points: Array, region: dict[str, Any]) -> Array:
    """Return the (2, 3) transform from a region's patch to `points`: the region's rotated bounding box, enlarged."""
    x_axis = points[region["right_rotation_idx"]] - points[region["left_rotation_idx"]]
    angle = np.arctan2(x_axis[1], x_axis[0])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    local_points = points[region["subset_idxs"]] @ rotation
    centre = rotation @ (local_points.min(axis=0) + local_points.max(axis=0)) / 2
    patch_size = np.array([region["output_width"], region["output_height"]])
    linear = rotation * np.ptp(local_points, axis=0) * (region["scale_x"], region["scale_y"]) / patch_size
    return np.column_stack([linear, centre - linear @ patch_size / 2])


def _sample_patch(features: Array, transform: Array, region: dict[str, Any]) -> Array:
    """Sample (H, W, C) `features` bilinearly at a patch's cell centres. Samples beyond the outer cells are 0."""
    centres = np.indices((region["output_height"], region["output_width"]))[::-1].transpose(1, 2, 0) + 0.5
    positions = centres @ transform[:, :2].T + transform[:, 2] - 0.5
    last_cell = np.array(features.shape[1::-1]) - 1
    cells = np.clip(np.floor(positions), 0, last_cell - 1).astype(int)
    x, y = cells[..., 0], cells[..., 1]
    x_weight, y_weight = np.split(positions - cells, 2, axis=2)
    top = features[y, x] * (1 - x_weight) + features[y, x + 1] * x_weight
    bottom = features[y + 1, x] * (1 - x_weight) + features[y + 1, x + 1] * x_weight
    is_inside = ((positions >= 0) & (positions <= last_cell)).all(axis=2, keepdims=True)
    return (top * (1 - y_weight) + bottom * y_weight) * is_inside
