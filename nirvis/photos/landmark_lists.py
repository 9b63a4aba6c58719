"""Landmarks supplied by the user: a text file with one line for each photo."""

import csv
import itertools
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, fit_similarity
from nirvis.heads.head import Array
from nirvis.io.files import translate_read_errors
from nirvis.io.lists import has_image_suffix

from .path_index import PhotoPathIndex
from .warping import apply_similarity

_FILENAME = re.compile(r"""["']?(?P<file>.+?\.[a-z]\w{1,3})["']?[\s,;|]+(?=.*\d)""", re.IGNORECASE)
_DATA_LINE = re.compile(_FILENAME.pattern + r"""(?P<numbers>[-+.\d"'][-+\d\s.,;|e"']*)""", re.IGNORECASE)
_COORDINATE_COUNTS = (2 * 5, 2 * 68)
# The column names of the coordinates, without underscores: CelebA's, and numbers from 0 or 1 for 68 or 5 points.
_COLUMN_SCHEMES = (
    [point + axis for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"],
    *([f"{axis}{start + index}" for index in range(count) for axis in "xy"] for count in (68, 5) for start in (0, 1)),
)
# Each of the template's five landmarks is the midpoint of two of the 68 iBUG points.
_IBUG_LANDMARK_INDICES = np.array([[36, 39], [42, 45], [30, 30], [48, 48], [54, 54]])
_MAX_HEADER_LINES = 10
_MIRRORED_ORDER = [1, 0, 2, 4, 3]
_MAX_RESIDUAL_PX = 17  # on the 112 px template; our estimate for a face in full profile is 16
_MIN_EXTENT_PX = 4  # rejects coordinates that are normalized to [0, 1] or [-1, 1]


def read_landmarks(path: Path, photos: Iterable[PurePosixPath]) -> dict[PurePosixPath, Array]:
    """Return the (5, 2) landmarks of each of `photos` that has a line in the file `path`.

    Lines before the first data line are headers. Lines for other photos are ignored.

    Raises:
        InputError: A line is malformed, a photo has conflicting lines, or no line matches a photo.
    """
    try:
        with translate_read_errors(path):
            lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    path_index, is_past_header = PhotoPathIndex(photos), False
    landmarks: dict[PurePosixPath, Array] = {}
    for line_number, line in enumerate(_select_named_columns(lines), 1):
        text, origin = line.strip(" \t,;|"), f"{path}, line {line_number}"
        if text.startswith("#") or not text.strip("\"', ;"):
            continue
        if match := _DATA_LINE.fullmatch(text):
            is_past_header, points = True, _parse_points(match["numbers"], origin)
            photo = path_index.find_photo(match["file"].strip(), origin)
            if photo and not np.array_equal(landmarks.setdefault(photo, points), points):
                raise InputError(f"{origin}: {photo} already has different landmarks. Keep one line for each photo.")
        elif is_past_header or _FILENAME.match(text):
            raise InputError(f"{origin}: {text[:60]!r} is not a file name followed by numbers. Correct that line.")
    if not landmarks:
        raise InputError(f"{path} matches none of the photos. The format of a line is: name.jpg x1 y1 ... x5 y5.")
    return landmarks


def validate_landmarks(points: Array, path: Path, shape: tuple[int, ...]) -> Array:
    """Return five `points` in the template's order, whether their "left" is the image's or the person's.

    Raises:
        InputError: `points` do not form a face inside the photo `path`, whose array shape is `shape`.
    """
    centre = points.mean(axis=0)
    if np.ptp(points, axis=0).max() < _MIN_EXTENT_PX or (centre < 0).any() or (centre >= shape[1::-1]).any():
        raise InputError(
            f"The landmarks of {path} do not span a face within its {shape[1]}x{shape[0]} pixels. "
            "Give them in pixels of the upright photo."
        )
    points = min(points, points[_MIRRORED_ORDER], key=_compute_residual_px)
    aligned_y = _align_to_template(points)[:, 1]
    skew_px = abs((aligned_y[1] - aligned_y[0]) - (aligned_y[4] - aligned_y[3]))  # the eye line against the mouth line
    if max(_compute_residual_px(points), skew_px) > _MAX_RESIDUAL_PX:
        raise InputError(f"The landmarks of {path} do not form a face. Give x y of the eyes, nose and mouth corners.")
    return points


def _select_named_columns(lines: list[str]) -> list[str]:
    """If a header names the coordinate columns, rewrite each row below it as its file name and its coordinates."""
    for header_index, delimiter in itertools.product(range(min(len(lines), _MAX_HEADER_LINES)), ",;\t"):
        header = next(csv.reader([lines[header_index]], delimiter=delimiter))
        names = [re.sub(r"[\s_]", "", name).lower() for name in header]
        if scheme := next((scheme for scheme in _COLUMN_SCHEMES if set(scheme) <= set(names)), None):
            columns = [names.index(name) for name in scheme]
            rows = [_select_columns(line, delimiter, columns, len(names)) for line in lines[header_index + 1 :]]
            return [*lines[: header_index + 1], *rows]
    return lines


def _select_columns(line: str, delimiter: str, columns: list[int], column_count: int) -> str:
    fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter))]
    filenames = list(filter(has_image_suffix, fields))
    if line.startswith("#") or len(fields) != column_count or len(filenames) != 1:
        return line
    return ";".join([*filenames, *(fields[column] for column in columns)])


def _parse_points(text: str, origin: str) -> Array:
    fields = re.findall(r"""[^\s,;|"']+""", text)
    if len(fields) not in _COORDINATE_COUNTS:  # the commas may be decimal separators
        fields = re.findall(r"""[^\s;|"',][^\s;|"']*""", text.replace('","', " ").replace(",", "."))
    try:
        coordinates = np.array(fields, float)
    except ValueError:
        coordinates = np.zeros(0)
    if len(coordinates) not in _COORDINATE_COUNTS or not np.isfinite(coordinates).all():
        raise InputError(f"{origin} must have x and y for each of 5 or 68 points. Correct that line.")
    points = coordinates.reshape(-1, 2)
    return points if len(points) == 5 else points[_IBUG_LANDMARK_INDICES].mean(axis=1)


def _align_to_template(points: Array) -> Array:
    return apply_similarity(fit_similarity(points, ARCFACE_TEMPLATE), points)


def _compute_residual_px(points: Array) -> float:
    return float(np.linalg.norm(_align_to_template(points) - ARCFACE_TEMPLATE, axis=1).mean())
