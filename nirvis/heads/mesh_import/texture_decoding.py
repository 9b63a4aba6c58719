"""Decoding of texture files. An image keeps its bit depth until it has been downsampled."""

import io
import struct
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import TgaImagePlugin

from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.io.exr import read_exr
from nirvis.io.images import convert_to_float, swap_red_and_blue
from nirvis.io.paths import PathSandbox

from .texture_arrays import halve_image, iterate_strips
from .texture_search import TextureFile

MAX_SIDE = 16_384
_PNG_SIGNATURE, _EXR_SIGNATURE, _KTX2_SIGNATURE = b"\x89PNG", b"\x76\x2f\x31\x01", b"\xabKTX"
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"


def describe_texture(file: TextureFile) -> str:
    """Return the subject of an error message about `file`."""
    return str(file.path) if file.data is None else f'The texture "{file.name}" in {file.path}'


def read_texture_data(file: TextureFile, sandbox: PathSandbox) -> bytes:
    if file.data is not None:
        return file.data
    sandbox.validate_file(file.path)
    return file.path.read_bytes()


def decode_texture(file: TextureFile, data: bytes, min_side: float) -> Array:
    """Decode `data`, the content of `file`, and halve it toward `min_side`.

    Returns:
        An (H, W) or (H, W, C) array of uint8, uint16 or float32, in RGB order.

    Raises:
        InputError: The image is corrupt, in an unsupported format, or larger than `MAX_SIDE`.
    """
    if data.startswith(_KTX2_SIGNATURE):
        raise InputError(f"{describe_texture(file)} is KTX2, which is not supported. Convert it to PNG or JPEG.")
    if data.startswith(_PNG_SIGNATURE) and len(data) > 24:
        _validate_size(file, struct.unpack(">II", data[16:24]))
    is_bgr = False
    try:
        if data.startswith(_EXR_SIGNATURE):
            image = _decode_exr(file)
        elif file.name.lower().endswith(".tga"):
            image = _decode_tga(file, data)
        else:
            image, is_bgr = _decode_with_opencv(data), True
    except (ValueError, OSError, SyntaxError, RuntimeError, cv2.error):
        raise InputError(
            f"{describe_texture(file)} is corrupt, truncated or not an image. "
            "Export it again, or set another file under [maps] in head.toml."
        ) from None
    _validate_size(file, image.shape[:2])
    if image.dtype not in (np.uint8, np.uint16):
        image = convert_to_float(image)
        for rows in iterate_strips(image):
            np.nan_to_num(image[rows], copy=False, posinf=0, neginf=0)
    image = halve_image(image, min_side)
    return swap_red_and_blue(image) if is_bgr else image


def _validate_size(file: TextureFile, sides: tuple[int, ...]) -> None:
    if max(sides) > MAX_SIDE:
        raise InputError(
            f"{describe_texture(file)} is {max(sides):,} px across, and the limit is {MAX_SIDE:,}. Downsample it."
        )


def _decode_exr(file: TextureFile) -> Array:
    if file.data is None:
        return read_exr(file.path)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "embedded.exr")
        path.write_bytes(file.data)
        try:
            return read_exr(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), describe_texture(file))) from None


def _decode_tga(file: TextureFile, data: bytes) -> Array:
    image = TgaImagePlugin.TgaImageFile(io.BytesIO(data))  # `Image.open` would reject 16k as a decompression bomb
    _validate_size(file, image.size)
    return np.array(image if image.mode in ("L", "LA", "RGB", "RGBA") else image.convert("RGBA"))


def _decode_with_opencv(data: bytes) -> Array:
    if data.startswith(_JPEG_START) and data.rfind(_JPEG_END) < data.rfind(_JPEG_SCAN):
        raise ValueError("the JPEG is truncated")  # OpenCV would fill the remainder with grey
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("OpenCV cannot decode the image")
    return image
