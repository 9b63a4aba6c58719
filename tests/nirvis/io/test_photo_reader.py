import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from nirvis.errors import InputError
from nirvis.io.photo_reader import decode_photo, infer_bit_depth, read_photo

ORANGE = (200, 120, 40)


def write_16_bit_image(path, value, has_defects=False):
    """Write a uniform 64x64 image. `value` is a grey level or an RGB triple."""
    pixels = np.full((64, 64, *np.shape(value)), np.flip(value), np.uint16)
    if has_defects:
        pixels[20, 20] = pixels[:, 50] = pixels[0] = 65535  # a hot pixel, a hot column and a row of metadata
    assert cv2.imwrite(str(path), pixels)
    return path


@pytest.mark.parametrize(
    ("orientation", "shape", "corner"),
    [(1, (2, 4), (0, 0)), (3, (2, 4), (1, 3)), (6, (4, 2), (0, 1)), (8, (4, 2), (3, 0))],
)
def test_exif_orientation_is_applied(tmp_path, orientation, shape, corner):
    image, exif = Image.new("RGB", (4, 2)), Image.Exif()
    image.putpixel((0, 0), ORANGE)
    exif[0x0112] = orientation
    image.save(tmp_path / "a.png", exif=exif)
    photo = read_photo(tmp_path / "a.png")
    assert photo.shape[:2] == shape
    assert tuple(photo[corner]) == ORANGE


@pytest.mark.parametrize("channel_shape", [(), (3,), (4,)])
def test_exif_orientation_is_applied_once_to_16_bit_images(channel_shape):
    pixels, exif = np.full((2, 4, *channel_shape), 65535, np.uint16), Image.Exif()
    pixels[0, 0] = (0, 0, 0, 65535) if channel_shape == (4,) else 0
    exif[0x0112] = 6
    metadata = np.frombuffer(exif.tobytes().removeprefix(b"Exif\0\0"), np.uint8)
    content = cv2.imencodeWithMetadata(".png", pixels, [cv2.IMAGE_METADATA_EXIF], [metadata])[1].tobytes()
    photo = decode_photo(content, "a.png", 16)
    assert photo.shape[:2] == (4, 2)
    assert not photo[0, 1].any()


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.pgm", Image.new("L", (8, 8), 90), (90, 90, 90)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (55, 135, 215, 0)), ORANGE),
        ("opaque.png", Image.new("RGBA", (8, 8), (*ORANGE, 255)), ORANGE),
        ("transparent.png", Image.new("RGBA", (8, 8), (*ORANGE, 0)), (128, 128, 128)),
        ("16 bits.png", Image.fromarray(np.full((8, 8), 257 * 200, np.uint16)), (200, 200, 200)),
        ("10 bits in 16.tif", Image.fromarray(np.full((8, 8), 802, np.uint16)), (200, 200, 200)),
        ("float.tif", Image.new("F", (8, 8), 0.5), (128, 128, 128)),
        ("8 bits.ppm", Image.new("RGB", (8, 8), ORANGE), ORANGE),
    ],
)
def test_every_pixel_format_is_converted_to_rgb(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    assert read_photo(tmp_path / name)[4, 4].tolist() == pytest.approx(expected, abs=2)


def test_heic_is_decoded_upright(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    image, exif = Image.new("RGB", (64, 32)), Image.Exif()
    image.paste(ORANGE, (0, 0, 32, 32))
    exif[0x0112] = 6
    pillow_heif.from_pillow(image).save(tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    photo = read_photo(tmp_path / "a.heic")
    assert photo.shape == (64, 32, 3)
    assert photo[12, 16].tolist() == pytest.approx(ORANGE, abs=4)


def test_colour_profile_is_applied_unless_it_is_invalid(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_blue_swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    for profile, expected in ((red_blue_swapped, ORANGE[::-1]), (b"invalid", ORANGE)):
        Image.new("RGB", (2, 2), ORANGE).save(tmp_path / "a.png", icc_profile=profile)
        assert read_photo(tmp_path / "a.png")[0, 0].tolist() == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "corrupt"),
        (b"P5 64 64 255 truncated", "corrupt"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "unsupported format"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic truncated", "corrupt"),
        (b"P5 20000 20000 255 ", "178 megapixels"),
    ],
)
def test_invalid_file_is_rejected_by_name(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.jpg.*{cause}"):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "colour"),
    [(".png", 200), (".tif", 200), (".pgm", 200), (".png", ORANGE), (".tif", ORANGE), (".ppm", ORANGE)],
)
def test_bit_depth_is_shared_by_dark_images_and_ignores_defective_pixels(tmp_path, bit_depth, suffix, colour):
    value = np.rint(np.array(colour) / 255 * (2**bit_depth - 1))
    bright = write_16_bit_image(tmp_path / f"bright{suffix}", value, has_defects=True)
    dark = write_16_bit_image(tmp_path / f"dark{suffix}", value / 5)
    assert infer_bit_depth([bright, dark]) == bit_depth
    assert read_photo(bright, bit_depth)[9, 9] == pytest.approx(np.broadcast_to(colour, 3), abs=1)
    assert read_photo(dark, bit_depth)[9, 9] == pytest.approx(np.broadcast_to(colour, 3) / 5, abs=1)


def test_netpbm_maximum_value_overrides_the_bit_depth(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 8 8 4095 " + (803).to_bytes(2) * 64)
    assert infer_bit_depth([tmp_path / "a.pgm"]) is None
    assert read_photo(tmp_path / "a.pgm", 10)[4, 4, 0] == 50


def test_linear_samples_are_encoded_as_srgb(tmp_path):
    content = write_16_bit_image(tmp_path / "a.png", 0.2159 * 65535).read_bytes()
    assert decode_photo(content, "a.png", 16, linear=True)[9, 9] == 128


def test_source_with_mixed_bit_depths_is_rejected(tmp_path):
    paths = [write_16_bit_image(tmp_path / f"{value}.png", value) for value in (3000, 3100, 50000)]
    with pytest.raises(InputError, match=r"50000\.png.*3000\.png.*--bit-depth"):
        infer_bit_depth(paths)


def test_values_above_the_stated_bit_depth_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"a\.png.*3000.*--bit-depth 12"):
        read_photo(write_16_bit_image(tmp_path / "a.png", 3000), 10)
