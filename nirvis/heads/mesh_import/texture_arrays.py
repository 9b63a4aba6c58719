"""Operations on large textures with bounded temporary memory: an 8k RGB image is 800 MB as float32."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from nirvis.heads.head import Array
from nirvis.io.images import resize_image

_STRIP_TEXELS = 2**20


def halve_image(image: Array, min_side: float) -> Array:
    """Halve `image` as many times as possible while its longer side remains at least `min_side`."""
    factor = 2 ** max(int(np.log2(max(image.shape[:2]) / min_side)), 0)
    return resize_image(image, (max(image.shape[0] // factor, 1), max(image.shape[1] // factor, 1)))


def get_rgb(image: Array) -> Array:
    """Return an (H, W, 3) view of a grey, grey-alpha, RGB or RGBA image."""
    if image.ndim == 3 and image.shape[2] > 2:
        return image[..., :3]
    return np.broadcast_to(get_channel(image)[..., None], (*image.shape[:2], 3))


def get_channel(image: Array, channel: int | None = None) -> Array:
    """Return an (H, W) view of `channel`. The default, also used if it does not exist, is green or grey."""
    if image.ndim == 2:
        return image
    if channel is None or channel >= image.shape[2]:
        channel = int(image.shape[2] > 2)
    return image[..., channel]


def iterate_strips(image: Array) -> Iterator[slice]:
    row_count = max(_STRIP_TEXELS // image.shape[1], 1)
    return (slice(start, start + row_count) for start in range(0, len(image), row_count))


def map_values(image: Array, function: Callable[[Array], Array]) -> Array:
    """Apply an elementwise `function` and return float32. Integers are scaled to [0, 1] and use a lookup table."""
    table = None
    if image.dtype.kind == "u":
        levels = np.linspace(0, 1, np.iinfo(image.dtype).max + 1, dtype=np.float32)
        table = function(levels).astype(np.float32)
    result = np.empty(image.shape, np.float32)
    for rows in iterate_strips(image):
        result[rows] = function(image[rows]) if table is None else table[image[rows]]
    return result


def pad_islands(image: Array, island_mask: Array) -> Array:
    """Fill each texel outside `island_mask` from the nearest one inside, so that filtering does not bleed at seams."""
    if not island_mask.any():
        return image
    _, nearest_labels = cv2.distanceTransformWithLabels(
        (~island_mask).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return image[island_mask][nearest_labels - 1]
