"""Decodes camera images to upright 8-bit sRGB, and infers how many bits a source uses in its 16-bit files.

NIR cameras store 10, 12 or 14 bits in 16-bit files, and the files do not record how many. In one image, a dark
exposure is indistinguishable from a lower bit depth, so the depth is inferred once for all the files of a source.
"""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageFile, ImageOps

from nirvis.errors import InputError, require_extra
from nirvis.heads.head import Array

from .files import translate_read_errors
from .images import encode_srgb, quantize_image

MIN_BIT_DEPTH, MAX_BIT_DEPTH = 8, 16

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
_MAX_SAMPLED_FILES = 200
# Our own thresholds. A source is ambiguous if this fraction of its images leave this many high bits unused.
_MIXED_DEPTH_FRACTION, _MIXED_DEPTH_UNUSED_BITS = 0.25, 4
_MAX_NORMALIZED_FLOAT = 16  # floating-point images with a higher peak contain sensor counts, not values in [0, 1]
_MEDIAN_FILTER_SIZE = 5  # removes hot pixels, and defective rows or columns up to 2 px wide
# Pillow supports more formats, and passes some of them to external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "PPM", "GIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_BACKGROUND_COLOUR = (128, 128, 128, 255)


def read_photo(path: Path, bit_depth: int | None = None) -> Array:
    """Return the image at `path` as (H, W, 3) uint8 RGB. See `decode_photo`."""
    with translate_read_errors(path):
        content = path.read_bytes()
    pixels = decode_photo(content, path, bit_depth)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def decode_photo(content: bytes, name: object, bit_depth: int | None = None, *, linear: bool = False) -> Array:
    """Decode an image file, applying its EXIF orientation and colour profile. Transparent areas become grey.

    Args:
        content: The file's bytes.
        name: The file's name in error messages.
        bit_depth: The bits used by samples of more than 8 bits, from `infer_bit_depth` or from the user. With None,
            it is inferred from this image alone.
        linear: Apply the sRGB transfer function to samples of more than 8 bits.

    Returns:
        uint8 pixels: (H, W) for a grey image, and otherwise (H, W, 3) RGB.

    Raises:
        InputError: The file is corrupt, too large or in an unsupported format, or its values exceed `bit_depth`.
    """
    with _open_image(content, name) as image:
        samples, white_level = _read_samples(image, content)
        ImageOps.exif_transpose(image, in_place=True)
        profile = image.info.get("icc_profile")
        if samples is None:
            return np.asarray(_convert_to_srgb(image, profile))
        values = samples / np.float32(white_level or _get_white_level(samples, name, bit_depth))
        quantized = Image.fromarray(quantize_image(encode_srgb(values) if linear else values))
        if image.mode == "RGBA":
            quantized.putalpha(image.getchannel("A"))
        return np.asarray(_convert_to_srgb(quantized, profile))


def infer_bit_depth(files: Sequence[Any], read_bytes: Callable[[Any], bytes] = Path.read_bytes) -> int | None:
    """Return the lowest of 8, 10, 12, 14 and 16 bits that represents the brightest image of one camera.

    Args:
        files: The camera's files. At most 200 evenly spaced ones are read, and unreadable ones are ignored.
        read_bytes: Returns the content of an element of `files`.

    Returns:
        None if no sampled file needs a bit depth.

    Raises:
        InputError: The images appear to have different bit depths.
    """
    peaks = _sample_peaks(files, read_bytes)
    if not peaks:
        return None
    (max_peak, brightest_file), (min_peak, darkest_file) = max(peaks), min(peaks)
    bit_depth = _fit_bit_depth(max_peak)
    dark_count = sum(_fit_bit_depth(peak) <= bit_depth - _MIXED_DEPTH_UNUSED_BITS for peak, _ in peaks)
    if dark_count >= _MIXED_DEPTH_FRACTION * len(peaks):
        raise InputError(
            f"The images appear to have different bit depths: {brightest_file} reaches {max_peak:.0f}, and "
            f"{darkest_file} only {min_peak:.0f}. Convert them to one bit depth, or pass --bit-depth {bit_depth} if "
            "they have the same."
        )
    return bit_depth


def validate_bit_depth(files: Sequence[Any], read_bytes: Callable[[Any], bytes], bit_depth: int) -> None:
    """Raise an InputError if `bit_depth` is out of range, or too low for a file that `infer_bit_depth` would read."""
    if not isinstance(bit_depth, int) or not MIN_BIT_DEPTH <= bit_depth <= MAX_BIT_DEPTH:
        raise InputError(f"bit_depth must be an integer from {MIN_BIT_DEPTH} to {MAX_BIT_DEPTH}, got {bit_depth!r}.")
    peak, file_name = max(_sample_peaks(files, read_bytes), default=(0, ""))
    _reject_excess_peak(peak, file_name, bit_depth)


def _sample_peaks(files: Sequence[Any], read_bytes: Callable[[Any], bytes]) -> list[tuple[float, str]]:
    """Return the peak value and the name of each sampled file that needs a bit depth."""
    peaks = []
    for index in np.linspace(0, len(files) - 1, min(len(files), _MAX_SAMPLED_FILES)).round().astype(int):
        # The error is reported when the file itself is decoded.
        with contextlib.suppress(InputError, OSError), _open_image(content := read_bytes(files[index]), "") as image:
            samples, white_level = _read_samples(image, content)
            if samples is not None and white_level is None:
                peaks.append((_measure_peak(samples), str(files[index])))
    return peaks


@contextlib.contextmanager
def _open_image(content: bytes, name: object) -> Iterator[ImageFile.ImageFile]:
    """Open an image lazily, and translate the decoding errors of the `with` block to InputError."""
    formats: tuple[str, ...] = _FORMATS
    if content[4:8] == b"ftyp" and any(brand in content[8:32] for brand in _HEIF_BRANDS):
        require_extra("photos", f"Reading the HEIC file {name}", "pillow_heif")
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = ("HEIF",)
    # Pillow warns about malformed metadata, and about large images that are within its limit. Images are decoded in
    # several threads, where `catch_warnings` is unsafe.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        with Image.open(io.BytesIO(content), formats=formats) as image:
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{name} exceeds the limit of 178 megapixels. Crop it around the face.") from None
    except (OSError, EOFError, ValueError, SyntaxError, RuntimeError, cv2.error):
        raise InputError(f"{name} is corrupt or in an unsupported format. Save it as JPEG or PNG.") from None


def _read_samples(image: ImageFile.ImageFile, content: bytes) -> tuple[Array | None, float | None]:
    """Return upright samples of more than 8 bits, or None, and their white level if the file defines it."""
    decoder_arguments: Any = image.tile[0].args if image.tile else ()
    # Netpbm states its maximum value, and Pillow rescales by it.
    is_rescaled = image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode != "1"
    is_rescaled = is_rescaled and decoder_arguments[-1] != 2**16 - 1
    if image.mode == "F":
        samples = np.nan_to_num(np.asarray(ImageOps.exif_transpose(image)), posinf=0)
        return samples, 1 if _measure_peak(samples) < _MAX_NORMALIZED_FLOAT else None
    if image.mode.startswith("I"):
        return np.asarray(ImageOps.exif_transpose(image), np.float32), 2**16 - 1 if is_rescaled else None
    # Pillow keeps only the high byte of 16-bit colour samples, which is nearly 0 for 10 or 12 bits.
    may_be_16_bit = ";16" in str(decoder_arguments) or image.format in ("JPEG2000", "PPM")
    if image.mode in ("RGB", "RGBA") and may_be_16_bit and not is_rescaled:
        samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        if samples is not None and samples.dtype == np.uint16:
            return samples.astype(np.float32), None
    return None, None


def _measure_peak(samples: Array) -> float:
    """Return the highest value, ignoring defective pixels and the outer rows, where cameras embed metadata."""
    filtered, margin = cv2.medianBlur(samples, _MEDIAN_FILTER_SIZE), _MEDIAN_FILTER_SIZE // 2
    interior = filtered[margin:-margin, margin:-margin]
    return float((interior if interior.size else filtered).max())


def _fit_bit_depth(peak: float) -> int:
    return next((bit_depth for bit_depth in _SENSOR_BIT_DEPTHS if peak < 2**bit_depth), MAX_BIT_DEPTH)


def _get_white_level(samples: Array, name: object, bit_depth: int | None) -> int:
    if bit_depth is None:
        bit_depth = _fit_bit_depth(_measure_peak(samples))
    if samples.max() >= 2**bit_depth:
        _reject_excess_peak(_measure_peak(samples), name, bit_depth)
    return 2**bit_depth - 1


def _reject_excess_peak(peak: float, name: object, bit_depth: int) -> None:
    if peak >= 2**bit_depth:
        raise InputError(
            f"{name} has values up to {peak:.0f}, which exceeds the bit depth of {bit_depth}. "
            f"Pass --bit-depth {_fit_bit_depth(peak)}, or convert the file to 8 bits."
        )


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return `image` in mode L or RGB."""
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND_COLOUR)
        image = Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        with contextlib.suppress(ImageCms.PyCMSError):  # image viewers also ignore an invalid profile
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
