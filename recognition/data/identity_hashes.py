"""The hashes by which a model file records its training identities, so that evaluation can detect leakage.

A model has one sorted array, with the hashes of each identity's origin keys and of each of its image files.
"""

import numpy as np

from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError

from .crops import read_crop
from .image_hashes import Hashes, hash_bytes, hash_image_content, read_image_content


def compute_identity_hash(identity: Identity) -> int:
    """Return the hash of `identity.key`, or else of the first image. It orders the classes of a run."""
    if identity.key:
        return hash_bytes(identity.key.encode())
    return hash_bytes(read_image_content(identity.images[0]) or str(identity.images[0]).encode())


def hash_origin_keys(identity: Identity) -> Hashes:
    """Return the hashes of `identity.key` and of the origin keys."""
    # Each "photo:" key is accompanied by an equivalent fingerprint, which is what `hash_image_content` hashes.
    keys = [key for key in (identity.key, *identity.origin_keys) if key and not key.startswith("photo:")]
    return np.array([hash_bytes(key.encode()) for key in keys], np.uint64)


def is_training_identity(identity: Identity, training_hashes: Hashes) -> bool:
    """Return True if `identity` has an origin key or an image file in common with a model's training identities."""
    if not len(training_hashes):
        return False
    if contains_any(training_hashes, hash_origin_keys(identity)):
        return True
    return any(_is_training_image(record, training_hashes) for record in identity.images)


def contains_any(sorted_hashes: Hashes, hashes: Hashes) -> bool:
    """Return True if the arrays intersect, in a time that is logarithmic in the length of `sorted_hashes`."""
    return bool((sorted_hashes.searchsorted(hashes, "right") > sorted_hashes.searchsorted(hashes)).any())


def _is_training_image(record: ImageRecord, training_hashes: Hashes) -> bool:
    content = read_image_content(record)
    hashes = np.array([hash_image_content(content), hash_bytes(content)], np.uint64)  # format 1 recorded the second
    return contains_any(training_hashes, hashes) and not is_blank_or_corrupt(record)


def is_blank_or_corrupt(record: ImageRecord) -> bool:
    """Different people can have such a file in common, for example a camera's black frame."""
    try:
        crop = read_crop(record, channel_count=1)
    except InputError:
        return True
    return bool(crop.min() == crop.max())
