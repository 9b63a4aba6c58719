"""Image files and color encodings. Arrays are RGB, with row 0 at the top."""

from pathlib import Path

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array

from .exr import read_exr
from .files import translate_read_errors

cv2.utils.logging.setLogLevel(0)  # a corrupt file is reported by one InputError, without OpenCV's log
LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)  # ITU-R BT.709


def read_image(path: Path) -> Array:
    """Return the stored values as float32, (H, W) or (H, W, 3 or 4). Integer formats are scaled to [0, 1].

    Raises:
        InputError: The file is unreadable or is not an image.
    """
    if path.suffix.lower() == ".exr":
        return read_exr(path)
    try:
        # `imread` accepts only ASCII paths on Windows, and `imdecode` may copy the file to a disk that is full.
        with translate_read_errors(path), path.open("rb") as file:
            if str(path).isascii():
                image = cv2.imread(str(path), dst=None, flags=cv2.IMREAD_UNCHANGED)  # the `dst` overload avoids a copy
            else:
                image = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is empty, corrupt or not an image. Export it again, or remove it.")
    return swap_red_and_blue(convert_to_float(image))


def convert_to_float(image: Array) -> Array:
    """Return `image` as float32, with integers scaled to [0, 1]. A float32 image is not copied."""
    if image.dtype.kind in "iu":
        image = image * np.float32(1 / np.iinfo(image.dtype.name).max)
    return image.astype(np.float32, copy=False)


def write_png(path: Path, image: Array) -> None:
    """Write a uint8 or uint16 image: gray, RGB or RGBA. A full disk raises `OSError`."""
    path.write_bytes(encode_png(image))


def encode_png(image: Array) -> bytes:
    """Return a uint8 or uint16 image as the content of a PNG file."""
    return cv2.imencode(".png", swap_red_and_blue(image))[1].tobytes()


def swap_red_and_blue(image: Array) -> Array:
    """Convert between OpenCV's BGR order and RGB. A gray image is returned unchanged."""
    if image.ndim == 2 or image.shape[2] < 3:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA if image.shape[2] == 4 else cv2.COLOR_BGR2RGB)


def quantize_image(values: Array, dtype: type = np.uint8) -> Array:
    """Clip `values` to [0, 1] and round them to the full range of the integer type `dtype`."""
    return (np.clip(values, 0, 1) * np.iinfo(dtype).max + 0.5).astype(dtype)


def decode_srgb(values: Array) -> Array:
    """Decode the sRGB transfer function (IEC 61966-2-1)."""
    return np.where(values <= 0.04045, values / 12.92, ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4)


def encode_srgb(values: Array) -> Array:
    """Encode with the sRGB transfer function (IEC 61966-2-1)."""
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * np.maximum(values, 0) ** (1 / 2.4) - 0.055)


def resize_image(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize `image` to the height and width in `shape[:2]`: by area averaging to downsample, else bilinearly."""
    if image.shape[:2] == shape[:2]:
        return image
    is_downsampling = shape[0] <= image.shape[0] and shape[1] <= image.shape[1]
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=interpolation)
