"""8-bit pictures of a shot's images and ground truth, for display."""

import json
from typing import Literal, get_args

import cv2
import numpy as np

from nirvis.config.spec import SPECTRA, Spec
from nirvis.dataset.store import Dataset
from nirvis.heads.head import Array
from nirvis.io.files import translate_read_errors
from nirvis.io.images import encode_srgb, quantize_image, read_image, resize_image, swap_red_and_blue

Layer = Literal["vis", "nir", "masks", "depth", "normal", "landmarks"]

# By `MaskLabel`. Labels 1 to 7 have Okabe and Ito's palette for colour-blind readers; the others are our choice.
MASK_COLORS = (
    *("#000000", "#e69f00", "#56b4e9", "#009e73", "#d55e00", "#0072b2", "#f0e442", "#cc79a7"),
    *("#777777", "#7b3fbf", "#8c510a", "#b8e186", "#ffffff", "#003c30"),
)
_VISIBLE_COLOR, _OCCLUDED_COLOR, _BOX_COLOR = (0, 255, 120), (255, 70, 70), (240, 228, 66)
_MIN_LANDMARKS_SIDE_PX = 448  # smaller images are enlarged, so that the markers do not cover the face
_SUBPIXEL_BITS = 4


def list_layers(spec: Spec) -> list[Layer]:
    """Return the layers that each shot of `spec` has."""
    names = (*SPECTRA, *(["masks"] if spec.masks else []), *spec.passes.list_names())
    return [layer for layer in get_args(Layer) if layer in names]


def visualize_layer(dataset: Dataset, identity: str, layer: Layer, shot_index: int, max_side_px: int | None) -> Array:
    """Return the layer as a gray or RGB uint8 image, downscaled if a side exceeds `max_side_px`.

    Raises:
        InputError: A file is missing or unreadable.
    """
    if layer in SPECTRA:
        image = _read_display_image(dataset, identity, layer, shot_index)
    else:
        path = dataset.get_annotation_path(layer, identity, shot_index)
        with translate_read_errors(path):
            if layer == "masks":
                colors = np.array([list(bytes.fromhex(color[1:])) for color in MASK_COLORS], np.uint8)
                image = colors[quantize_image(read_image(path))]
            elif layer == "depth":
                image = colorize_depth(np.load(path))
            elif layer == "normal":
                image = colorize_normals(np.load(path))
            else:
                vis_image = _read_display_image(dataset, identity, "vis", shot_index)
                image = draw_landmarks(vis_image, json.loads(path.read_bytes()))
    scale = min(1, max_side_px / max(image.shape[:2])) if max_side_px else 1
    return resize_image(image, tuple(max(round(side * scale), 1) for side in image.shape[:2]))


def colorize_depth(depth_m: Array) -> Array:
    """Map the nearest depth to yellow and the farthest to violet. The background, whose depth is 0, is black."""
    is_foreground = depth_m > 0
    near_m, far_m = np.percentile(depth_m[is_foreground], (0, 99)) if is_foreground.any() else (0, 0)
    levels = quantize_image((far_m - depth_m) / max(far_m - near_m, 1e-6))
    return swap_red_and_blue(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)) * is_foreground[..., None]


def colorize_normals(normals: Array) -> Array:
    """Use the colours of a normal map: red points right, green up, and blue toward the lens."""
    colors = quantize_image(normals.astype(np.float32) * (0.5, -0.5, -0.5) + 0.5)
    return colors * normals.any(axis=2, keepdims=True)


def draw_landmarks(image: Array, record: dict[str, list[float]]) -> Array:
    """Return `image`, enlarged by an integer factor, with the box and the points of a landmarks file."""
    scale = max(_MIN_LANDMARKS_SIDE_PX // max(image.shape[:2]), 1)
    canvas = image.repeat(scale, axis=0).repeat(scale, axis=1)

    def convert_points(points_px: object) -> list[list[int]]:
        scaled_px = (np.reshape(np.asarray(points_px), (-1, 2)) + 0.5) * scale - 0.5  # pixel centres are integers
        return np.rint(scaled_px * 2**_SUBPIXEL_BITS).astype(int).tolist()

    box_corners = convert_points(record["box"])
    cv2.rectangle(canvas, box_corners[0], box_corners[1], _BOX_COLOR, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    radius = round(np.clip((box_corners[1][0] - box_corners[0][0]) / 120, 2**_SUBPIXEL_BITS, 3 * 2**_SUBPIXEL_BITS))
    for point, is_visible in zip(convert_points(record["points"]), record["visible"], strict=True):
        color = _VISIBLE_COLOR if is_visible else _OCCLUDED_COLOR
        cv2.circle(canvas, point, radius, color, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas


def _read_display_image(dataset: Dataset, identity: str, spectrum: str, shot_index: int) -> Array:
    image = read_image(dataset.identities_directory / identity / spectrum / dataset.get_image_name(shot_index))
    return quantize_image(encode_srgb(image) if dataset.spec.sensor.encoding == "linear16" else image)
