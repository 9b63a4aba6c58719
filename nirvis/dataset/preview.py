"""Contact sheets, and the preview image of a dataset."""

import heapq
import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from nirvis.config.spec import SPECTRA
from nirvis.heads.head import Array
from nirvis.io.files import write_atomic
from nirvis.io.images import encode_png, encode_srgb, quantize_image, read_image, resize_image

from .store import PREVIEW_NAME, Dataset

_COLUMN_COUNT = 12
_MAX_ROWS_PER_SPECTRUM = 3
_MAX_THUMBNAIL_PX = 160
_GAP_PX = 2
_CAPTION_HEIGHT_PX = 18
_CAPTION_MARGIN_PX = 4
_BACKGROUND_VALUE = 24
_CAPTION_COLOR = (235, 235, 235)


def build_contact_sheet(rows: Sequence[Sequence[Array]]) -> Array:
    """Return one RGB image of `rows` of uint8 tiles, which are grayscale or RGB and all have one size."""
    row_stride, column_stride = (length + _GAP_PX for length in rows[0][0].shape[:2])
    shape = (len(rows) * row_stride + _GAP_PX, max(map(len, rows)) * column_stride + _GAP_PX, 3)
    sheet = np.full(shape, _BACKGROUND_VALUE, np.uint8)
    for row_index, row in enumerate(rows):
        for column_index, tile in enumerate(row):
            top, left = row_index * row_stride + _GAP_PX, column_index * column_stride + _GAP_PX
            sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = np.atleast_3d(tile)
    return sheet


def add_captions(sheet: Array, *captions: str) -> Array:
    """Return `sheet` with a line of `captions` above it, evenly spaced across its width."""
    sheet = np.pad(sheet, ((_CAPTION_HEIGHT_PX, 0), (0, 0), (0, 0)), mode="edge")
    for index, caption in enumerate(captions):
        text = caption.encode("ascii", "replace").decode()  # OpenCV's Hershey fonts have only ASCII
        origin = (_CAPTION_MARGIN_PX + index * sheet.shape[1] // len(captions), _CAPTION_HEIGHT_PX - _CAPTION_MARGIN_PX)
        cv2.putText(sheet, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, _CAPTION_COLOR, 1, cv2.LINE_AA)
    return sheet


def build_preview(dataset: Dataset, names: Sequence[str] | None = None) -> Array | None:
    """Return a contact sheet with each VIS image above its NIR image, or None if there are no identities.

    Args:
        names: The identities to show. The default is the first published ones.
    """
    names = heapq.nsmallest(_COLUMN_COUNT, dataset.list_completed()) if names is None else names[:_COLUMN_COUNT]
    if not names:
        return None
    index_batches = itertools.batched(range(dataset.spec.pairs), _COLUMN_COUNT // len(names), strict=False)
    rows = [
        [read_thumbnail(dataset, name, spectrum, index) for name in names for index in shot_indices]
        for shot_indices in itertools.islice(index_batches, _MAX_ROWS_PER_SPECTRUM)
        for spectrum in SPECTRA
    ]
    return build_contact_sheet(rows)


def write_preview(dataset: Dataset) -> None:
    """Write the dataset's `preview.png`, if it has any identities."""
    if (sheet := build_preview(dataset)) is not None:
        write_atomic(dataset.root / PREVIEW_NAME, encode_png(sheet))


def read_thumbnail(dataset: Dataset, name: str, spectrum: str, shot_index: int) -> Array:
    """Return an image of the identity `name` as uint8 for display, downscaled if it is large."""
    image = read_image(dataset.identities_directory / name / spectrum / dataset.get_image_name(shot_index))
    scale = min(_MAX_THUMBNAIL_PX / max(dataset.spec.image_shape), 1)
    image = resize_image(image, tuple(round(length * scale) for length in dataset.spec.image_shape))
    return quantize_image(encode_srgb(image) if dataset.spec.sensor.encoding == "linear16" else image)
