import numpy as np
import OpenEXR
import pytest

from nirvis.errors import InputError
from nirvis.io.images import read_image
from tests.support.exr import write_exr

RANDOM_IMAGE = np.random.default_rng(0).random((48, 64, 3), np.float32)


def make_tile_header():
    tiles = OpenEXR.TileDescription()
    tiles.xSize = tiles.ySize = 16
    return {"type": OpenEXR.tiledimage, "tiles": tiles}


HEADERS = {
    "scanlines": {},
    "uncompressed": {"compression": OpenEXR.NO_COMPRESSION},
    "bottom_up": {"lineOrder": OpenEXR.DECREASING_Y},
    "tiles": make_tile_header(),
}


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_pixels_round_trip(tmp_path, header):
    write_exr(tmp_path / "é.EXR", RANDOM_IMAGE, **header)
    np.testing.assert_array_equal(read_image(tmp_path / "é.EXR"), RANDOM_IMAGE, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint32])
@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ({"R": 1, "G": 2, "B": 3, "A": 4, "Z": 9}, [1, 2, 3, 4]),
        ({"R": 1, "G": 2, "B": 3, "AO.R": 9, "AO.G": 9, "AO.B": 9}, [1, 2, 3]),
        ({f"View.{layer}.{name}": value for layer, value in (("AO", 9), ("Combined", 1)) for name in "RGB"}, [1] * 3),
        ({"N.x": 1, "N.y": 2, "N.z": 3}, [1, 2, 3]),
        ({"Y": 5, "A": 9}, 5),
        ({"R": 5}, 5),
    ],
    ids=["depth", "extra_layer", "multilayer", "xyz", "gray_alpha", "red"],
)
def test_color_channels_are_selected_by_name(tmp_path, channels, expected, dtype):
    write_exr(tmp_path / "a.exr", {name: np.full((2, 3), value, dtype) for name, value in channels.items()})
    image = read_image(tmp_path / "a.exr")
    assert (image.shape[:2], image.dtype, image[0, 0].tolist()) == ((2, 3), np.float32, expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (256, 256)])
def test_half_floats_convert_exactly(tmp_path, shape):
    pixels = (
        np.arange(65535, -1, -1, dtype=np.int32).astype(np.uint16).view(np.float16)[-np.prod(shape) :].reshape(shape)
    )
    write_exr(tmp_path / "a.exr", {"Y": pixels})
    np.testing.assert_array_equal(read_image(tmp_path / "a.exr"), pixels.astype(np.float32), strict=True)


@pytest.mark.parametrize("names", [("U", "V"), ("Y", "RY", "BY")])
def test_channels_that_form_no_image_are_rejected(tmp_path, names):
    write_exr(tmp_path / "a.exr", dict.fromkeys(names, np.ones((2, 2), np.float32)))
    with pytest.raises(InputError, match=r"a\.exr .* Export it with RGB"):
        read_image(tmp_path / "a.exr")


def test_data_window_is_padded_and_cropped_to_the_display_window(tmp_path):
    data_window, display_window = tuple(np.int32([[1, -1], [2, 0]])), tuple(np.int32([[0, 0], [3, 1]]))
    write_exr(tmp_path / "a.exr", [[1, 2], [3, 4]], dataWindow=data_window, displayWindow=display_window)
    assert read_image(tmp_path / "a.exr").tolist() == [[0, 3, 4, 0], [0, 0, 0, 0]]


def test_first_part_of_a_multipart_file_is_read(tmp_path):
    parts = [OpenEXR.Part({}, {"RGB": RANDOM_IMAGE * gain}, f"part{gain}") for gain in (1, 2)]
    OpenEXR.File(parts).write(str(tmp_path / "a.exr"))
    np.testing.assert_array_equal(read_image(tmp_path / "a.exr"), RANDOM_IMAGE)


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
@pytest.mark.parametrize("byte_count", [0, 100, 20_000, -1])
def test_truncated_file_is_rejected_without_log_output(tmp_path, capfd, header, byte_count):
    path = tmp_path / "a.exr"
    write_exr(path, RANDOM_IMAGE, **header)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"a\.exr is empty, corrupt"):
        read_image(path)
    assert capfd.readouterr() == ("", "")
