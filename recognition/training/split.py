"""Division of the identities into a training set and a validation set."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass

import numpy as np

from nirvis.config.spec import SPECTRA
from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError
from recognition.data.identity_hashes import contains_any, is_training_identity
from recognition.data.image_hashes import Hashes

from .classes import IdentityClass, build_classes, collect_hashes
from .recipe import Recipe

MAX_VALIDATION_IDENTITIES = 500  # limits the time that validation adds to each epoch
MIN_IDENTITIES_FOR_VALIDATION = 10  # a smaller dataset gets no validation set
SPLIT_VERSION = 2  # version 1, of nirvis 0.3, compared only identity hashes. A run keeps its version when it resumes


@dataclass(frozen=True)
class DatasetSplit:
    training: list[Identity]  # an identity's index is its class
    validation: list[Identity]
    training_hashes: Hashes  # what the model records, including the initial model's hashes
    class_fingerprint: str  # of the training classes and their image counts
    image_fingerprint: str  # of the content, spectrum and bit depth of each training and validation image
    ambiguous_names: list[str]  # of the classes that may be the same person as another class


def split_identities(
    datasets: list[list[Identity]],
    recipe: Recipe,
    pretraining_hashes: Hashes | None = None,
    version: int = SPLIT_VERSION,
) -> DatasetSplit:
    """Select the validation identities, and apply `recipe.fraction` and `recipe.spectra` to the others.

    Args:
        datasets: the identities of each `--data`.
        recipe: the run's settings.
        pretraining_hashes: the initial model's training identities, which are excluded from validation.
        version: `SPLIT_VERSION`, or that of the run to resume.

    Raises:
        InputError: fewer than two training identities remain, `recipe.fraction` has no identities to apply to, or
            `build_classes` rejects the datasets.
    """
    if pretraining_hashes is None:
        pretraining_hashes = np.empty(0, np.uint64)
    classes = build_classes(datasets, recipe.shared_names, link_identities=version > 1)
    validation_classes = _select_validation_classes(classes, recipe.validation, pretraining_hashes, version)
    validation_persons = {item.person_id for item in validation_classes}
    remaining_classes = [item for item in classes if item.person_id not in validation_persons]
    training_classes, training = [], []
    for item in _apply_fraction(remaining_classes, recipe):
        if records := _select_spectra(item.identity, recipe.spectra):
            training_classes.append(item)
            training.append(dataclasses.replace(item.identity, images=records))
    if len(training) < 2:
        raise InputError(
            f"Training needs at least 2 identities, and has {len(training)} with fraction={recipe.fraction} and "
            f"spectra={recipe.spectra}. Add data, or change those settings."
        )
    training_members = (member for item in training_classes for member in item.members)
    pairs = zip(training_classes, training, strict=True)
    class_description = " ".join(f"{item.class_hash:016x}:{len(identity.images)}" for item, identity in pairs)
    return DatasetSplit(
        training=training,
        validation=list(map(_make_validation_identity, validation_classes)),
        training_hashes=collect_hashes(training_members, pretraining_hashes),
        class_fingerprint=hashlib.sha256(class_description.encode()).hexdigest()[:16],
        image_fingerprint=_compute_image_fingerprint(training_classes + validation_classes),
        ambiguous_names=[item.identity.name for item in classes if item.is_ambiguous],
    )


def _select_validation_classes(
    classes: list[IdentityClass], fraction: float, pretraining_hashes: Hashes, version: int
) -> list[IdentityClass]:
    """Prefer identities with both spectra. The result is independent of the seed, so that runs are comparable."""
    pretrained_persons = {item.person_id for item in classes if _is_recorded(item, pretraining_hashes, version)}
    # Validation needs a gallery image and a probe from another shot, and a rendered shot has two images.
    eligible = [
        item
        for item in classes
        if not item.is_ambiguous
        and item.person_id not in pretrained_persons
        and len(item.identity.images) > (2 if item.identity.is_rendered else 1)
    ]
    candidates = {
        item.person_id: item for item in eligible if item.identity.get_images("vis") and item.identity.get_images("nir")
    }
    if len(candidates) < MIN_IDENTITIES_FOR_VALIDATION:
        candidates = {item.person_id: item for item in eligible if not item.identity.get_images("nir")}
    if not fraction or len(candidates) < MIN_IDENTITIES_FOR_VALIDATION:
        return []
    count = min(max(2, math.ceil(fraction * len(candidates))), MAX_VALIDATION_IDENTITIES)
    # A model of format 1 has another hash of one photo per identity, and finding that requires reading the files.
    return [
        item
        for item in list(candidates.values())[:count]
        if version == 1 or not is_training_identity(item.identity, pretraining_hashes)
    ]


def _is_recorded(item: IdentityClass, model_hashes: Hashes, version: int) -> bool:
    if not len(model_hashes):
        return False
    identity_hashes = np.array([member.identity_hash for member in item.members], np.uint64)
    if contains_any(model_hashes, identity_hashes):
        return True
    return version > 1 and any(contains_any(model_hashes, member.hashes) for member in item.members)


def _apply_fraction(classes: list[IdentityClass], recipe: Recipe) -> list[IdentityClass]:
    rendered_hashes = [item.class_hash for item in classes if item.identity.is_rendered]
    if recipe.fraction < 1 and not rendered_hashes:
        raise InputError(f"--fraction {recipe.fraction} applies to rendered identities, but there are none. Remove it.")
    # The order does not depend on the fraction, so a smaller fraction is a subset of a larger one.
    rendered_hashes.sort(key=lambda class_hash: hashlib.sha256(f"{recipe.seed} {class_hash:016x}".encode()).digest())
    excluded_hashes = set(rendered_hashes[round(recipe.fraction * len(rendered_hashes)) :])
    return [item for item in classes if item.class_hash not in excluded_hashes]


def _make_validation_identity(item: IdentityClass) -> Identity:
    """Take each spectrum from one dataset, because another dataset may have a copy of the gallery image."""
    records: list[ImageRecord] = []
    for spectrum in SPECTRA:
        longest_records = max((member.identity.get_images(spectrum) for member in item.members), key=len)
        records.extend(longest_records)
    return dataclasses.replace(item.identity, images=records)


def _compute_image_fingerprint(classes: list[IdentityClass]) -> str:
    """The result is independent of the paths, so that a run resumes after its data has been moved or packed."""
    digest = hashlib.sha256()
    for item in classes:
        for member in item.members:
            digest.update(member.image_hashes.astype("<u8").tobytes())
        digest.update(" ".join(f"{record.spectrum}{record.bit_depth}" for record in item.identity.images).encode())
    return digest.hexdigest()[:16]


def _select_spectra(identity: Identity, spectra: str) -> list[ImageRecord]:
    match spectra:
        case "vis" | "nir":
            return identity.get_images(spectra)
        case "grey" if identity.get_images("nir"):  # a record that is labelled NIR is decoded as grey
            vis_records = identity.get_images("vis")
            return vis_records + [dataclasses.replace(record, spectrum="nir") for record in vis_records]
    return identity.images
