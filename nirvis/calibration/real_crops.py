"""Reading a directory of aligned NIR photos, and rejecting those that are not."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.heads.head import Array
from nirvis.io.layout import get_path_spectrum
from nirvis.photos.catalog import PhotoCatalog, format_skipped_files
from nirvis.photos.networks import load_face_models

from .face_geometry import measure_face_geometry

MIN_PHOTO_COUNT = 3
MAX_PHOTO_COUNT = 300  # the sampling error of a mean is then below that of the renders

# Our own thresholds.
_MAX_ASPECT_RATIO = 1.05
_ZOOM_LIMITS, _MAX_SHIFT_PX, _MAX_ROLL_DEG = (0.6, 1.6), 24, 20
_MAX_MEDIAN_SHIFT_DEVIATION_PX, _MAX_MEDIAN_ZOOM_DEVIATION = 3.5, 0.08
_MAX_CHROMA_RESIDUAL, _MAX_WARM_CAST = 3.0, 8.0  # in 8-bit levels

_UNREADABLE, _COLOR, _NOT_SQUARE = "corrupt or unreadable", "in color", "not square"
_NO_FACE, _NOT_ALIGNED = "no face detected", "face not aligned"
_ALIGN_ADVICE = "Run `nirvis align` on the photos, and calibrate with its output."
_ADVICE_BY_REASON = {
    _UNREADABLE: "Save them as PNG or JPEG.",
    _COLOR: "Pass NIR photos. If these are tinted NIR photos, convert them to gray.",
    _NOT_SQUARE: _ALIGN_ADVICE,
    _NO_FACE: "Pass aligned crops of faces, such as the output of `nirvis align`.",
    _NOT_ALIGNED: _ALIGN_ADVICE,
}


@dataclass(frozen=True, eq=False)
class RealCrops:
    images: Array  # (N, TEMPLATE_SIZE, TEMPLATE_SIZE) uint8
    geometry: Array  # (N, 5) `FaceGeometry`
    photo_size: int  # the median width of the files
    photo_count: int  # NIR photos in the directory, of which `images` may be a sample
    warnings: list[str]


def read_real_crops(path: Path, bit_depth: int | None = None) -> RealCrops:
    """Return the usable photos among a random sample of at most `MAX_PHOTO_COUNT` under `path`.

    Directories named vis are ignored. If there are directories named nir, only those are read.

    Raises:
        InputError: Fewer than `MIN_PHOTO_COUNT` photos, or fewer than half, are aligned gray crops of faces.
    """
    catalog = PhotoCatalog(path, bit_depth=bit_depth)
    files_by_spectrum = defaultdict(list)
    for entry in catalog.list_entries():
        files_by_spectrum[get_path_spectrum(entry.relative_path)].append(entry.relative_path)
    files = files_by_spectrum["nir"] or files_by_spectrum[None]
    if len(files) < MIN_PHOTO_COUNT:
        hint = " Photos in a directory named vis do not count." if files_by_spectrum["vis"] else ""
        raise InputError(f"Calibration needs at least {MIN_PHOTO_COUNT} NIR photos, but {path} has {len(files)}.{hint}")
    load_face_models()
    sample = [files[index] for index in sorted(np.random.default_rng(0).permutation(len(files))[:MAX_PHOTO_COUNT])]
    crops, skipped_files = [], defaultdict[str, list[PurePosixPath]](list)
    for file in sample:
        catalog.get_bit_depth(file)  # mixed bit depths reject the directory, not one file
        if isinstance(crop := _read_crop(catalog, file), str):
            skipped_files[crop].append(file)
        else:
            crops.append(crop)
        if 2 * sum(map(len, skipped_files.values())) > len(sample):
            break
    if len(crops) < max(MIN_PHOTO_COUNT, len(sample) / 2):
        reason, examples = max(skipped_files.items(), key=lambda item: len(item[1]))
        raise InputError(
            f"{path} has too few usable photos: calibration needs at least {MIN_PHOTO_COUNT}, and half of all. "
            f"Most were skipped like {examples[0]} ({reason}). {_ADVICE_BY_REASON[reason]}"
        )
    images, geometry, widths = map(np.array, zip(*crops, strict=True))
    zoom_deviation, *shift_deviations = np.median(np.abs(geometry - np.median(geometry, axis=0)), axis=0)[2:]
    if zoom_deviation > _MAX_MEDIAN_ZOOM_DEVIATION or max(shift_deviations) > _MAX_MEDIAN_SHIFT_DEVIATION_PX:
        raise InputError(f"The faces in {path} are not aligned: their position or size varies. {_ALIGN_ADVICE}")
    warnings = [format_skipped_files(examples, reason) for reason, examples in skipped_files.items()]
    return RealCrops(images, geometry, int(np.median(widths)), len(files), warnings)


def is_color_photo(photo: Array) -> bool:
    """Return True unless the uint8 RGB `photo` is gray, or has the uniform tint of a color sensor in NIR.

    Such a tint is usually purple. An orange one cannot be distinguished from skin, so it counts as color.
    """
    red, green, blue = photo.reshape(-1, 3).T.astype(float)
    chroma = np.column_stack([red - green, green - blue])
    powers = np.vander((red + green + blue) / 765, 4)
    residuals = chroma - powers @ np.linalg.lstsq(powers, chroma)[0]
    is_warm = chroma.mean(axis=0).min() > 0 and chroma.mean(axis=0).sum() > _MAX_WARM_CAST
    return bool(is_warm or residuals.std() > _MAX_CHROMA_RESIDUAL)


def _read_crop(catalog: PhotoCatalog, file: PurePosixPath) -> tuple[Array, tuple[float, ...], int] | str:
    """Return the gray crop at `TEMPLATE_SIZE`, its geometry and the file's width, or the reason to skip the file."""
    try:
        photo = catalog.read_photo(file)
    except InputError:
        return _UNREADABLE
    height, width = photo.shape[:2]
    # Bilinear interpolation, as in area averaging by a factor near 1, would add blur that the camera does not have.
    interpolation = cv2.INTER_AREA if width > 1.5 * TEMPLATE_SIZE else cv2.INTER_CUBIC
    photo = cv2.resize(photo, (TEMPLATE_SIZE, TEMPLATE_SIZE), interpolation=interpolation)
    if is_color_photo(photo):
        return _COLOR
    if max(height, width) > _MAX_ASPECT_RATIO * min(height, width):
        return _NOT_SQUARE
    image = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    if (geometry := measure_face_geometry(image)) is None:
        return _NO_FACE
    is_aligned = (
        _ZOOM_LIMITS[0] < geometry.zoom < _ZOOM_LIMITS[1]
        and max(abs(geometry.shift_x_px), abs(geometry.shift_y_px)) < _MAX_SHIFT_PX
        and abs(geometry.roll_deg) < _MAX_ROLL_DEG
    )
    return (image, geometry[:5], width) if is_aligned else _NOT_ALIGNED
