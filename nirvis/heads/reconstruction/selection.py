"""Selection of the role of each of a person's photos, and reconstruction from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from nirvis.errors import InputError
from nirvis.optics.camera import CROP_WIDTH_MM
from nirvis.photos.catalog import PhotoCatalog
from nirvis.photos.faces import DetectedFace, format_face_count_warning
from nirvis.photos.networks import load_face_models

from .assembly import Reconstruction, reconstruct_head
from .overrides import NO_OVERRIDES, PersonOverrides
from .portrait import Portrait, compute_face_normal, crop_portrait, detect_portrait, score_face

_MAX_PORTRAITS = 3  # the photos whose pixels are used; the others contribute their landmarks
_GRAYSCALE_PENALTY = 1  # in the units of `score_face`
_NEW_VIEW_BONUS_PER_RAD = 8  # the same; a view that differs from the selected ones shows more of the head
_TEXELS_PER_PIXEL = 1.5
# Bounds on the `image_size` that sets the detail of the textures and the hair.
_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE, _MAX_DEFAULT_IMAGE_SIZE = 112, 336, 224


class _Candidate(NamedTuple):
    score: float
    file: PurePosixPath
    face: DetectedFace


def reconstruct_from_files(
    catalog: PhotoCatalog,
    files: Sequence[PurePosixPath],
    texel_mm: float | None,
    overrides: PersonOverrides = NO_OVERRIDES,
) -> Reconstruction:
    """Reconstruct a person from all usable `files`. Each unusable photo adds a warning to the head.

    Args:
        catalog: The catalog that `files` belong to.
        files: One or more photos of the person.
        texel_mm: The finest texel size that is needed. If None, the best photo's resolution sets it.
        overrides: Values that replace the estimates.

    Raises:
        InputError: No photo is usable, `overrides.photo` is not, or the face models are unavailable.
    """
    load_face_models()  # outside the loop, so that their absence is not reported as an unusable photo
    stated_file = overrides.find_photo(files)
    candidates: list[_Candidate] = []
    errors = []
    best_portrait: Portrait | None = None
    for file in files:
        try:
            portrait, face = detect_portrait(catalog.read_photo(file), catalog.resolve_path(file))
        except InputError as error:
            if file == stated_file:
                raise
            errors.append(str(error))
            continue
        score = np.inf if file == stated_file else score_face(face) - _GRAYSCALE_PENALTY * portrait.is_grayscale
        if all(score > candidate.score for candidate in candidates):
            best_portrait = portrait
        candidates.append(_Candidate(score, file, face))
    if not best_portrait:
        suffix = f" None of the identity's {len(files)} photos is usable." if len(files) > 1 else ""
        raise InputError(errors[0] + suffix)

    best, *others = candidates = _order_candidates(candidates)
    extra_views, landmark_views = others[: _MAX_PORTRAITS - 1], others[_MAX_PORTRAITS - 1 :]
    reconstruction = reconstruct_head(
        [best_portrait, *(crop_portrait(catalog.read_photo(file), face) for _, file, face in extra_views)],
        catalog.resolve_path(best.file),
        _choose_image_size(best_portrait, texel_mm),
        overrides,
        [candidate.face.points for candidate in landmark_views],
    )
    warnings = list(reconstruction.head.warnings)
    warnings += [format_face_count_warning(file, face) for _, file, face in candidates if face.other_face_count]
    # Warnings are saved with the head, so they must contain only relative paths.
    warnings += [f"Skipped a photo: {error.replace(f'{catalog.directory}/', '')}" for error in errors]
    notes = [f"Built from {best.file.name}" + (f", the best of {len(files)} photos." if len(files) > 1 else ".")]
    notes += [f"The shape was also fitted to {', '.join(other.file.name for other in others)}."] if others else []
    if best_portrait.is_grayscale:
        notes.append("The photo is grayscale, so the colors are estimated from its luminance.")
    notes += overrides.list_notes()
    head = replace(reconstruction.head, notes=(*notes, *warnings), warnings=tuple(warnings))
    return replace(reconstruction, head=head)


def _order_candidates(candidates: list[_Candidate]) -> list[_Candidate]:
    """Return the best candidate, then greedily those that are good and differ in view from the previous ones."""
    remaining = sorted(candidates, key=lambda candidate: -candidate.score)
    ordered = [remaining.pop(0)]
    while remaining and len(ordered) < _MAX_PORTRAITS:
        normals = np.array([compute_face_normal(candidate.face.points) for candidate in ordered + remaining])
        angles = np.arccos((normals[len(ordered) :] @ normals[: len(ordered)].T).max(axis=1).clip(max=1))
        scores = [candidate.score for candidate in remaining] + _NEW_VIEW_BONUS_PER_RAD * angles
        ordered.append(remaining.pop(int(np.argmax(scores))))
    return ordered + remaining


def _choose_image_size(portrait: Portrait, texel_mm: float | None) -> int:
    default_size = min(_MAX_DEFAULT_IMAGE_SIZE, portrait.face_width_px)
    size = CROP_WIDTH_MM / texel_mm / _TEXELS_PER_PIXEL if texel_mm else default_size
    return round(np.clip(size, _MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE))
