"""Reading OpenEXR files, which OpenCV 5 does not support."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import OpenEXR

from nirvis.errors import InputError
from nirvis.heads.head import Array

from .files import translate_read_errors

_MAX_PIXEL_COUNT = 1 << 30  # OpenCV's limit for the other formats
_MULTIPART_FLAG = 0x1000  # in the version field; see "OpenEXR File Layout"


def read_exr(path: Path) -> Array:
    """Return the display window of the first part as float32: (H, W), (H, W, 3) RGB or (H, W, 4) RGBA.

    Pixels outside the data window are 0. A file with several layers gives its unnamed layer, or else its first
    layer with color.

    Raises:
        InputError: The file is unreadable, corrupt or too large, or has no channels that form an image.
    """
    try:
        with translate_read_errors(path), path.open("rb") as file:
            header = OpenEXR.File(file, header_only=True).header()
            _validate_header(header, path)
            # OpenEXR would print a line to stderr for each missing chunk, and has no option to turn that off.
            _check_last_chunk(file, is_tiled="tiles" in header)
            file.seek(0)
            channels = OpenEXR.File(file, separate_channels=True).channels()
            pixels = _merge_channels({name: channel.pixels for name, channel in channels.items()}, path)
    except (RuntimeError, ValueError, struct.error):
        raise InputError(f"{path} is empty, corrupt or not an image. Export it again, or remove it.") from None
    return _crop_to_display_window(pixels, header["dataWindow"], header["displayWindow"])


def _validate_header(header: Mapping[str, Any], path: Path) -> None:
    if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise InputError(f"{path} is a deep EXR image. Export it as a flat image.")
    for first_pixel, last_pixel in (header["dataWindow"], header["displayWindow"]):
        width, height = (last_pixel.astype(np.int64) - first_pixel + 1).tolist()
        if width * height > _MAX_PIXEL_COUNT:
            raise InputError(f"{path} is {width}x{height}, over the limit of {_MAX_PIXEL_COUNT:,} pixels. Resize it.")


def _check_last_chunk(file: IO[bytes], is_tiled: bool) -> None:
    """Raise `ValueError` or `struct.error` if the file ends before its last chunk of pixels does."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(4)
    if _read_integer(file, "<i") & _MULTIPART_FLAG:
        return  # parts differ in their chunk layout, so OpenEXR checks these itself
    while _read_name(file):  # an attribute is a name, a type name, a size and a value
        _read_name(file)
        file.seek(_read_integer(file, "<I"), os.SEEK_CUR)
    first_offset, last_offset = file_size, 0
    while file.tell() < first_offset:  # the offset table ends where the first chunk starts
        offset = _read_integer(file, "<Q")
        if not file.tell() <= offset < file_size:
            raise ValueError
        first_offset, last_offset = min(first_offset, offset), max(last_offset, offset)
    file.seek(last_offset + (16 if is_tiled else 4))  # past the tile's coordinates or the row number
    if _read_integer(file, "<I") + file.tell() > file_size:
        raise ValueError


def _read_integer(file: IO[bytes], layout: str) -> int:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))[0]


def _read_name(file: IO[bytes]) -> bytes:
    name = b""
    while character := file.read(1).strip(b"\0"):
        name += character
    return name


def _merge_channels(channels: Mapping[str, Array], path: Path) -> Array:
    layers: dict[str, dict[str, Array]] = {}
    for name, pixels in channels.items():
        layer_name, _, channel_name = name.rpartition(".")
        layers.setdefault(layer_name, {})[channel_name.upper()] = pixels
    # Blender names the final image of a multilayer file "Combined".
    for layer_name in sorted(layers, key=lambda name: (name != "", not name.endswith("Combined"))):
        layer = layers[layer_name]
        if "RY" in layer:
            raise InputError(f"{path} stores luminance and chroma (Y, RY, BY). Export it with RGB channels.")
        for names in ("RGBA", "RGB", "XYZ"):  # normal maps are often stored as X, Y and Z
            if layer.keys() >= set(names):
                return cv2.merge([_convert_channel(layer[name]) for name in names])
        if "Y" in layer:
            return _convert_channel(layer["Y"])
    gray_names = [name for name in channels if name.rpartition(".")[2].upper() != "A"] or list(channels)
    if len(gray_names) != 1:
        raise InputError(f"{path} has the channels {', '.join(channels):.80}. Export it with RGB or one channel.")
    return _convert_channel(channels[gray_names[0]])


def _convert_channel(pixels: Array) -> Array:
    """Return `pixels` as float32. OpenCV converts half floats ten times faster than NumPy."""
    if pixels.dtype == np.float16 and pixels.size > 4:  # OpenCV treats a smaller array as a scalar
        return cv2.add(pixels, 0.0, dtype=cv2.CV_32F)
    return pixels.astype(np.float32, copy=False)


def _crop_to_display_window(pixels: Array, data_window: Any, display_window: Any) -> Array:
    """Each window is its first and last (x, y) pixel."""
    if np.array_equal(data_window, display_window):
        return pixels
    data_start, data_last = np.array(data_window, np.int64)[:, ::-1]
    display_start, display_last = np.array(display_window, np.int64)[:, ::-1]
    image = np.zeros((*(display_last - display_start + 1), *pixels.shape[2:]), np.float32)
    start, stop = np.maximum(data_start, display_start), np.minimum(data_last, display_last) + 1
    if (start < stop).all():
        source = tuple(map(slice, start - data_start, stop - data_start))
        image[tuple(map(slice, start - display_start, stop - display_start))] = pixels[source]
    return image
