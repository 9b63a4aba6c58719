"""Ranking a gallery's identities for each probe."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nirvis.config.spec import Spectrum
from nirvis.dataset.bit_depths import assign_bit_depths
from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.dataset.listing import find_dataset_root, list_identities, read_rendered_identities
from nirvis.dataset.store import SHOTS_NAME
from nirvis.errors import InputError
from nirvis.io.layout import get_directory_spectrum
from nirvis.io.lists import has_image_suffix
from nirvis.photos.catalog import format_skipped_files
from recognition.console import log_message
from recognition.data.photos import locate_faces
from recognition.data.shards import find_shards
from recognition.data.sources import read_identities
from recognition.embedding import Embedder

_PROBE_BATCH_SIZE = 256  # limits the size of the similarity matrix


def load_gallery_and_probes(
    gallery_path: Path, probes_path: Path, bit_depth: int | None = None, is_aligned: bool | None = None
) -> tuple[dict[str, list[ImageRecord]], list[ImageRecord]]:
    """Return the gallery's images by identity name, and the probes.

    A dataset, or a directory that is given as both paths, contributes its VIS images to the gallery and its NIR images
    to the probes, if it has them. An image outside any identity directory is an identity, named after the file.
    See `locate_faces` for `is_aligned`.

    Raises:
        InputError: a path contains no images, or its photos do not fit one bit depth.
    """
    is_same_source = gallery_path.resolve() == probes_path.resolve()
    gallery_identities = _read_faces(gallery_path, bit_depth, is_aligned)
    probe_identities = gallery_identities if is_same_source else _read_faces(probes_path, bit_depth, is_aligned)
    gallery = _select_images(gallery_path, gallery_identities, "vis", is_same_source)
    probe_groups = _select_images(probes_path, probe_identities, "nir", is_same_source)
    probes = [record for records in probe_groups.values() for record in records]
    gallery_files = {_locate_image(record) for records in gallery.values() for record in records}
    if enrolled_probes := [probe for probe in probes if _locate_image(probe) in gallery_files]:
        log_message(
            f"Probes that are themselves in the gallery: {len(enrolled_probes):,}, such as {enrolled_probes[0]}."
        )
    return gallery, probes


def load_face(path: Path, bit_depth: int | None, is_aligned: bool | None) -> ImageRecord:
    """Return the face in one image file. See `locate_faces` for `is_aligned`.

    Raises:
        InputError: `path` is not an image, or no face is detected in it.
    """
    if not path.is_file() or not has_image_suffix(path.name):
        raise InputError(f"{path} is not an image file. Pass a photo, such as a JPEG or a PNG.")
    records = [record for identity in _read_faces(path, bit_depth, is_aligned) for record in identity.images]
    if not records or not records[0].detected:
        raise InputError(f"No face was detected in {path}. Use a sharper photo or, if it is a crop, pass --aligned.")
    return records[0]


def rank_gallery(
    gallery: dict[str, list[ImageRecord]],
    probes: list[ImageRecord],
    embedder: Embedder,
    match_count: int,
    threshold: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield each probe's `match_count` best identities. An identity's score is that of its most similar image.

    With a `threshold`, a ranking also has an `identity`: the best one if its score exceeds that, and otherwise None.
    """
    names = list(gallery)
    gallery_records = [record for records in gallery.values() for record in records]
    offsets = np.cumsum([0, *map(len, gallery.values())])
    gallery_embeddings, probe_embeddings = embedder.embed_records(gallery_records), embedder.embed_records(probes)
    for start in range(0, len(probes), _PROBE_BATCH_SIZE):
        rows = slice(start, start + _PROBE_BATCH_SIZE)
        for probe, scores in zip(probes[rows], probe_embeddings[rows] @ gallery_embeddings.T, strict=True):
            identity_scores = np.maximum.reduceat(scores, offsets[:-1])
            matches = []
            for label in np.argsort(-identity_scores, kind="stable")[:match_count]:
                index = offsets[label] + scores[offsets[label] : offsets[label + 1]].argmax()
                matches.append(
                    {"identity": names[label], "similarity": float(scores[index]), "image": str(gallery_records[index])}
                )
            decision = {}
            if threshold is not None:
                is_known = float(identity_scores.max()) > threshold
                decision = {"identity": matches[0]["identity"] if is_known else None, "threshold": threshold}
            yield {"probe": str(probe), **decision, "matches": matches}


def _locate_image(record: ImageRecord) -> tuple[str, tuple[int, int] | None]:
    return os.path.realpath(record.path), record.byte_range


def is_dataset(path: Path) -> bool:
    return bool(find_dataset_root(path) or find_shards(path))


def _read_faces(path: Path, bit_depth: int | None, is_aligned: bool | None) -> list[Identity]:
    identities = _read_source(path, bit_depth)
    real_path = path.resolve()
    if is_dataset(path) or any(parent.name == "identities" and is_dataset(parent) for parent in real_path.parents[:3]):
        return identities  # nirvis aligned or rendered them, at any size
    photos = (record for identity in identities if not identity.is_rendered for record in identity.images)
    located = locate_faces(photos, is_aligned)
    return [
        dataclasses.replace(identity, images=[located.get(record, record) for record in identity.images])
        for identity in identities
    ]


def _read_source(path: Path, bit_depth: int | None) -> list[Identity]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass a dataset, a directory of images or one image.")
    if is_dataset(path):
        return read_identities(path, bit_depth)
    real_path = path.resolve()
    # Part of a rendered identity still needs its dataset's encoding and landmarks.
    for directory in (real_path, *real_path.parents[:2]):
        if (directory / SHOTS_NAME).exists():
            identities = read_rendered_identities(directory.parent, [directory.name])
            return [_restrict_to_path(identity, path) for identity in identities]
    if path.is_dir():
        identities = list_identities(path, log_message, allow_unlabelled=True)
    else:
        record = ImageRecord(str(path), get_directory_spectrum(path.parent) or "vis", path.stem)
        identities = [Identity(path.stem, [record])] if has_image_suffix(path.name) else []
    return assign_bit_depths(identities, bit_depth)


def _restrict_to_path(identity: Identity, path: Path) -> Identity:
    """Keep the images at or under `path`, and replace their resolved prefix with `path`."""
    real_path = path.resolve()
    records = [
        dataclasses.replace(record, path=str(path / Path(record.path).relative_to(real_path)))
        for record in identity.images
        if Path(record.path).is_relative_to(real_path)
    ]
    return dataclasses.replace(identity, images=records)


def _select_images(
    path: Path, identities: list[Identity], preferred_spectrum: Spectrum, is_same_source: bool
) -> dict[str, list[ImageRecord]]:
    has_preferred_spectrum = any(identity.get_images(preferred_spectrum) for identity in identities)
    selects_spectrum = has_preferred_spectrum and (is_same_source or is_dataset(path))
    records_by_name, undetected_records = {}, []
    for identity in identities:
        candidates = identity.get_images(preferred_spectrum) if selects_spectrum else identity.images
        undetected_records += [record for record in candidates if not record.detected]
        if records := [record for record in candidates if record.detected]:
            records_by_name[identity.name] = records
    if undetected_records and not records_by_name:
        raise InputError(f"No face was detected in {path}. Use sharper photos or, if they are crops, pass --aligned.")
    if not records_by_name:
        raise InputError(f"{path} contains no images. Pass a directory of photos or of aligned crops.")
    if undetected_records:
        log_message(format_skipped_files(undetected_records, "no face was detected"))
    return records_by_name
