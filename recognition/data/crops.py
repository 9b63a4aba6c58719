"""Conversion of stored images to the aligned 8-bit crops that a network takes."""

import cv2
import numpy as np

from nirvis.dataset.image_records import ImageRecord, Landmarks
from nirvis.errors import InputError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE, fit_similarity
from nirvis.io.photo_reader import decode_photo

MAX_ASPECT_RATIO = 1.25  # accepts the common 96 x 112 crop, and rejects 4:3 camera frames
_MIN_CROP_SIZE = 8


def read_crop(record: ImageRecord, channel_count: int, size: int | None = None) -> np.ndarray:
    """Read one image as an aligned crop.

    Args:
        record: the image. A NIR image is always converted to grey, and a portrait is aligned by its landmarks.
        channel_count: 1 for grey, or 3 for RGB.
        size: the side of the crop in pixels, or None for the stored resolution.

    Returns:
        A uint8 array of shape (channel_count, size, size).

    Raises:
        InputError: the image is missing, corrupt or not an aligned crop.
    """
    image = decode_photo(record.read_bytes(), record, record.bit_depth, linear=record.is_linear)
    if channel_count == 1 or record.spectrum == "nir":
        image = _convert_to_grey(image)
    if record.landmarks:
        image = align_portrait(image, record.landmarks)
    return prepare_crop(image, channel_count, size, str(record))


def prepare_crop(image: np.ndarray, channel_count: int, size: int | None, image_name: str) -> np.ndarray:
    """Convert an aligned uint8 image, grey (H, W) or RGB (H, W, 3), to (channel_count, size, size).

    Raises:
        InputError: the aspect ratio exceeds `MAX_ASPECT_RATIO`. The message calls the image `image_name`.
    """
    if channel_count == 1:
        image = _convert_to_grey(image)
    image = _pad_to_square(image, image_name)
    if size and size != len(image):
        interpolation = cv2.INTER_AREA if size < len(image) else cv2.INTER_LINEAR
        image = cv2.resize(image, (size, size), interpolation=interpolation)
    # A decoded image is read-only, which PyTorch does not support.
    return np.repeat(image[None], channel_count, axis=0) if image.ndim == 2 else image.transpose(2, 0, 1).copy()


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def _pad_to_square(image: np.ndarray, image_name: str) -> np.ndarray:
    height, width = image.shape[:2]
    if height == width:
        return image
    if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
        raise InputError(f"{image_name} is {width}x{height}, which is not an aligned crop. Run `nirvis align` first.")
    row_count, column_count = max(width - height, 0), max(height - width, 0)
    top, left = row_count // 2, column_count // 2
    return cv2.copyMakeBorder(image, top, row_count - top, left, column_count - left, cv2.BORDER_REPLICATE)


def align_portrait(image: np.ndarray, landmarks: Landmarks | np.ndarray) -> np.ndarray:
    """Return the crop that maps `landmarks` to the ArcFace template, at the portrait's resolution."""
    template_to_portrait = fit_similarity(ARCFACE_TEMPLATE, np.array(landmarks))
    scale = float(np.linalg.norm(template_to_portrait[:, 0]))
    size = min(max(round(scale * TEMPLATE_SIZE), _MIN_CROP_SIZE), max(image.shape))
    pixel_size = TEMPLATE_SIZE / size
    offset = (pixel_size - 1) / 2  # integer coordinates are pixel centres at both resolutions
    crop_to_template = np.array([[pixel_size, 0, offset], [0, pixel_size, offset], [0, 0, 1]])
    crop_to_portrait = template_to_portrait @ crop_to_template
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, crop_to_portrait, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
