"""Detection of copied images and identities in a test set, which would match each other perfectly."""

import dataclasses

from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError
from recognition.console import log_message
from recognition.data.identity_hashes import is_blank_or_corrupt
from recognition.data.image_hashes import hash_bytes


def remove_duplicate_images(identities: list[Identity]) -> list[Identity]:
    """Return `identities` without the photos that repeat an earlier photo of the same identity and spectrum.

    Blank images are kept, because a camera can produce the same one for anybody.

    Raises:
        InputError: a photo is in two identities or in both spectra, or a rendered identity occurs twice.
    """
    _reject_repeated_renders(identities)
    originals: dict[int, tuple[Identity, ImageRecord]] = {}
    copies: dict[ImageRecord, ImageRecord] = {}
    for identity in identities:
        for record in identity.images:
            if identity.is_rendered or not record.detected:
                continue
            owner, original = originals.setdefault(hash_bytes(record.read_bytes()), (identity, record))
            if original is record or is_blank_or_corrupt(record):
                continue
            if owner is not identity or original.spectrum != record.spectrum:
                raise InputError(
                    f"{original} and {record} are identical, but a photo has one identity and one spectrum. Remove one."
                )
            copies[record] = original
    if not copies:
        return identities
    copy, original = next(iter(copies.items()))
    log_message(f"Skipped copies of other photos: {len(copies):,}, such as {copy}, which equals {original}.")
    return [
        dataclasses.replace(identity, images=[record for record in identity.images if record not in copies])
        for identity in identities
    ]


def _reject_repeated_renders(identities: list[Identity]) -> None:
    names_by_key: dict[str, str] = {}
    for identity in identities:
        if identity.key and (name := names_by_key.setdefault(identity.key, identity.name)) != identity.name:
            raise InputError(f"The identities {name} and {identity.name} were rendered from one head. Remove one.")
