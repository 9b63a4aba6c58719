from pathlib import Path, PurePosixPath

import numpy as np
import pytest

from nirvis.errors import InputError
from nirvis.photos.landmark_lists import read_landmarks, validate_landmarks

PHOTO = PurePosixPath("ann/my 1.jpg")
PHOTO_SHAPE = (218, 178)
LANDMARKS = np.array([[69.5, 109], [106, 113], [87, 142], [73, 152], [108, 154]])


def parse_landmarks(directory, text):
    (directory / "points.txt").write_bytes(text.encode())
    return read_landmarks(directory / "points.txt", [PHOTO])[PHOTO]


@pytest.mark.parametrize(
    "text",
    [
        "202599\nlefteye_x lefteye_y\nmy 1.jpg 69.5  109  106  113   87  142   73  152  108  154\n",
        '\ufeffimage,x1,y1\r\n"ann\\MY 1.JPG",69.5,109,106,113,87,142,73,152,108,154\r\n,,,\r\n',
        ",x1,x2,x3,x4,x5,y1,y2,y3,y4,y5,file,note\n0,69.5,106,87,73,108,109,113,142,152,154,my 1.jpg,checked\n",
        "/data/ann/my 1.jpg;69,5;109;106;113;87;142;73;152;108;154",
        "# made by MTCNN\nother.jpg 1 2 3 4 5 6 7 8 9 10\nmy 1.jpg\t6.95e1\t109\t106\t113\t87\t142\t73\t152\t108\t154",
    ],
)
def test_common_separators_headers_and_paths_are_parsed(tmp_path, text):
    assert parse_landmarks(tmp_path, text) == pytest.approx(LANDMARKS)


def test_68_points_are_reduced_to_five(tmp_path):
    points = np.zeros((68, 2))
    points[[36, 39, 42, 45, 30, 48, 54]] = [[60, 109], [79, 109], [96, 113], [116, 113], *LANDMARKS[2:]]
    assert parse_landmarks(tmp_path, "my 1.jpg " + " ".join(map(str, points.ravel()))) == pytest.approx(LANDMARKS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("my 1.jpg 1 2 3 4", "line 1 must have x and y"),
        ("name x y\nmy 1.jpg NaN 2 3 4 5 6 7 8 9 10", "line 2"),
        ("other.jpg 1 2 3 4 5 6 7 8 9 10", "none of the photos"),
        ("my 1.jpg 1 2 3 4 5 6 7 8 9 10\nmy 1.jpg 0 2 3 4 5 6 7 8 9 10", "line 2.*already"),
        ("my 1.jpg 1 2 3 4 5 6 7 8 9 10\nsecond.jpg none", "line 2"),
    ],
)
def test_error_names_the_invalid_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_landmarks(tmp_path, text)


def test_mirrored_landmark_order_is_corrected():
    assert validate_landmarks(LANDMARKS[[1, 0, 2, 4, 3]], Path("a.jpg"), PHOTO_SHAPE) == pytest.approx(LANDMARKS)


@pytest.mark.parametrize(
    "points", [LANDMARKS / 218, LANDMARKS * 4, LANDMARKS.T.reshape(5, 2)], ids=["normalized", "upscaled", "transposed"]
)
def test_landmarks_in_another_convention_are_rejected(points):
    with pytest.raises(InputError, match=r"a\.jpg"):
        validate_landmarks(points, Path("a.jpg"), PHOTO_SHAPE)
