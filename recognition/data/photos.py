"""Telling aligned crops from ordinary photos, and finding the landmarks by which a photo is aligned."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError
from nirvis.io.photo_reader import decode_photo
from recognition.console import create_progress_bar, log_message

from .crops import MAX_ASPECT_RATIO

# Aligned crops have the input shape of a network: squares up to FaceNet's 160 px, SphereFace's, or VGGFace2's.
_MAX_CROP_SIZE, _OTHER_CROP_SHAPES = 160, ((112, 96), (224, 224))


def locate_faces(records: Iterable[ImageRecord], is_aligned: bool | None) -> dict[ImageRecord, ImageRecord]:
    """Return for each record one that `read_crop` reads as an aligned crop, or that has `detected` set to False.

    Args:
        records: the images. Those that already have landmarks are not read.
        is_aligned: True if all are crops, False if all are ordinary photos, or None to decide by each image's size.

    Raises:
        InputError: an image is unreadable, or one is a photo and the face detector is unavailable.
    """
    results = {record: record for record in records}
    candidates = [record for record in results if record.detected and not record.landmarks and not is_aligned]
    with create_progress_bar(len(candidates) > 20) as progress:
        for record in progress.track(candidates, description="Finding faces"):
            results[record] = _locate_face(record, is_aligned)
    return results


def _locate_face(record: ImageRecord, is_aligned: bool | None) -> ImageRecord:
    photo = decode_photo(record.read_bytes(), record, record.bit_depth, linear=record.is_linear)
    height, width = shape = photo.shape[:2]
    if is_aligned is None and (height == width <= _MAX_CROP_SIZE or shape in _OTHER_CROP_SHAPES):
        return record

    from nirvis.photos.faces import format_face_count_warning, locate_face
    from nirvis.photos.networks import load_face_models

    try:
        load_face_models()
    except InputError as error:
        raise InputError(
            f"{record} is {width}x{height}, so its face must be detected. {error} If it is a crop, pass --aligned."
        ) from None
    try:
        face = locate_face(photo if photo.ndim == 3 else photo[..., None].repeat(3, axis=2), Path(record.path))
    except InputError:
        is_small_crop = is_aligned is None and max(shape) <= min(_MAX_CROP_SIZE, MAX_ASPECT_RATIO * min(shape))
        return dataclasses.replace(record, detected=is_small_crop)
    if face.other_face_count:
        log_message(format_face_count_warning(Path(record.path), face))
    return dataclasses.replace(record, landmarks=tuple(map(tuple, face.landmarks.tolist())))
