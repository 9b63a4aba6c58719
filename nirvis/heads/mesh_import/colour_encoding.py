"""The colour spaces of diffuse textures, and the image metadata that declares them."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageCms, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from nirvis.heads.head import Array
from nirvis.io.images import decode_srgb

from .submesh import ColourSpace
from .texture_arrays import iterate_strips, map_values

# By file signature. `Image.open` would reject a 16k texture as a decompression bomb, even to read its header.
_HEADER_PARSERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_SRGB_PNG_GAMMA = 0.45455  # the gAMA value that the PNG specification prescribes for sRGB


@dataclass(frozen=True, eq=False)
class ColourEncoding:
    name: str
    transfer_function: Callable[[Array], Array]  # from stored values to linear ones
    to_srgb_primaries: Array | None = None  # 3x3, for linear row vectors

    def decode_colours(self, colours: Array) -> Array:
        """Convert (H, W, 3) or (N, 3) stored values to float32 linear sRGB, which is not clipped."""
        linear = map_values(colours, self.transfer_function)
        if self.to_srgb_primaries is not None:
            for rows in iterate_strips(linear):
                linear[rows] = linear[rows] @ self.to_srgb_primaries
        return linear


COLOUR_ENCODINGS: dict[ColourSpace, ColourEncoding] = {
    "srgb": ColourEncoding("sRGB", decode_srgb),
    "linear": ColourEncoding("linear", np.asarray),
}


def read_colour_encoding(data: bytes) -> ColourEncoding | None:
    """Return the encoding that an image file declares in an ICC profile or a PNG gAMA chunk, or None.

    Raises:
        ValueError: The metadata is corrupt.
    """
    if data[:2] not in _HEADER_PARSERS:
        return None
    try:
        metadata = _HEADER_PARSERS[data[:2]](io.BytesIO(data)).info
    except (SyntaxError, OSError):  # a variant that only OpenCV decodes, such as a 16-bit grey-alpha TIFF
        return None
    if metadata.get("icc_profile"):
        try:
            return _parse_icc_profile(metadata["icc_profile"])
        except (ImageCms.PyCMSError, OSError) as error:
            raise ValueError(f"its ICC profile is invalid: {error}") from None
    gamma = metadata.get("gamma")
    if not gamma or "srgb" in metadata or abs(gamma - _SRGB_PNG_GAMMA) < 0.01:
        return None
    return ColourEncoding(f"gamma {1 / gamma:.2g}, from its gAMA chunk", lambda values: values ** (1 / gamma))


def _parse_icc_profile(data: bytes) -> ColourEncoding:
    """Reduce a profile to its grey curve and its primaries, since Pillow converts only 8-bit RGB images."""
    profile, srgb_profile = ImageCms.ImageCmsProfile(io.BytesIO(data)), ImageCms.createProfile("sRGB")
    levels = np.arange(256, dtype=np.uint8)
    ramp = Image.fromarray(levels[None]).convert("L" if profile.profile.xcolor_space.strip() == "GRAY" else "RGB")
    converted = ImageCms.profileToProfile(ramp, profile, srgb_profile, outputMode="RGB")
    srgb_levels = np.asarray(converted)[0, :, 1].astype(int)
    matrix = np.eye(3)
    if profile.profile.red_colorant:
        matrix = _get_primaries(profile.profile) @ np.linalg.inv(_get_primaries(srgb_profile))
    if np.abs(srgb_levels - levels).max() <= 1 and np.allclose(matrix, np.eye(3), atol=0.002):
        return COLOUR_ENCODINGS["srgb"]
    transfer_function = partial(np.interp, xp=levels / 255, fp=decode_srgb(srgb_levels / 255))
    return ColourEncoding(f'ICC profile "{profile.profile.profile_description}"', transfer_function, matrix)


def _get_primaries(profile: ImageCms.core.CmsProfile) -> Array:
    """Return the XYZ coordinates of red, green and blue, as rows."""
    colorants = profile.red_colorant, profile.green_colorant, profile.blue_colorant
    return np.array([colorant[0] for colorant in colorants if colorant])
