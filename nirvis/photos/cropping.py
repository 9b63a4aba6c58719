"""Crops one photo to the alignment template. This is the work of a child process of `nirvis align`."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from nirvis.errors import InputError, translate_write_errors
from nirvis.geometry.alignment import fit_similarity, scale_template
from nirvis.heads.head import Array
from nirvis.io.files import write_atomic
from nirvis.io.images import encode_png
from nirvis.io.photo_reader import read_photo

from .faces import format_face_count_warning, locate_face
from .landmark_lists import validate_landmarks
from .warping import warp_image


@dataclass(frozen=True, eq=False)
class CropTask:
    photo_path: Path
    target: str  # the crop's path, relative to the output directory
    is_grey: bool
    uses_detector: bool
    landmarks: Array | None  # (5, 2), from the user's list
    bit_depth: int | None

    def describe_parameters(self) -> str:
        """Return the parameters that determine the crop, as they are hashed into `stamps.json`."""
        parameters = (
            f"{self.uses_detector} {self.is_grey} {None if self.landmarks is None else self.landmarks.tolist()}"
        )
        return f"{parameters} {self.bit_depth}" if self.bit_depth else parameters


def crop_to_template(photo: Array, landmarks: Array, size: int) -> Array:
    """Return the square crop of `size` pixels that maps the (5, 2) `landmarks` of `photo` to the template.

    Pixels outside the photo are black, as in the training data of ArcFace networks.
    """
    return warp_image(photo, fit_similarity(landmarks, scale_template(size)), size, cv2.BORDER_CONSTANT)


def create_crop_handler(output_directory: Path, size: int) -> Callable[[CropTask], Iterator[str]]:
    """Return the task handler for a `ProcessPool`. It writes a crop and yields warnings."""
    return functools.partial(_write_crop, output_directory, size)


def write_output_file(path: Path, content: bytes) -> None:
    """Write `path` atomically, creating its directories."""
    with translate_write_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, content)


def _write_crop(output_directory: Path, size: int, task: CropTask) -> Iterator[str]:
    photo = read_photo(task.photo_path, task.bit_depth)
    if task.uses_detector:
        face = locate_face(photo, task.photo_path)
        landmarks = face.landmarks
        if face.other_face_count:
            yield format_face_count_warning(task.photo_path, face)
    elif task.landmarks is None:
        raise InputError(f"{task.photo_path} has no line in the --landmarks file. Add one.")
    else:
        landmarks = validate_landmarks(task.landmarks, task.photo_path, photo.shape)
    crop = crop_to_template(photo, landmarks, size)
    if task.is_grey:
        crop = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    write_output_file(output_directory / task.target, encode_png(crop))
