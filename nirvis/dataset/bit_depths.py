"""One bit depth for all the 16-bit photos of a source and spectrum, since each spectrum has its own camera."""

import dataclasses

from nirvis.config.spec import SPECTRA, Spectrum
from nirvis.io.photo_reader import MAX_BIT_DEPTH, infer_bit_depth, validate_bit_depth

from .image_records import Identity, ImageRecord

RENDER_BIT_DEPTH = MAX_BIT_DEPTH  # a 16-bit render uses the full range, however dark it is


def assign_bit_depths(identities: list[Identity], bit_depth: int | None = None) -> list[Identity]:
    """Return `identities` with the `bit_depth` of each photo set. Rendered identities are unchanged.

    Args:
        identities: all identities of one source.
        bit_depth: the user's value. By default, a photo keeps the depth that its shard records, and that of the other
            photos is inferred.

    Raises:
        InputError: a photo exceeds `bit_depth`, or the photos of one spectrum appear to have different depths.
    """

    def needs_bit_depth(record: ImageRecord) -> bool:
        return record.detected and (record.bit_depth is None or bit_depth is not None)

    photos = [record for identity in identities if not identity.is_rendered for record in identity.images]
    bit_depths: dict[Spectrum, int | None] = dict.fromkeys(SPECTRA, bit_depth)
    for spectrum in SPECTRA:
        records = [record for record in photos if record.spectrum == spectrum and needs_bit_depth(record)]
        if bit_depth is None:
            bit_depths[spectrum] = infer_bit_depth(records, ImageRecord.read_bytes)
        else:
            validate_bit_depth(records, ImageRecord.read_bytes, bit_depth)
    if not any(bit_depths.values()):
        return identities

    def update_record(record: ImageRecord) -> ImageRecord:
        return dataclasses.replace(record, bit_depth=bit_depths[record.spectrum]) if needs_bit_depth(record) else record

    return [
        identity
        if identity.is_rendered
        else dataclasses.replace(identity, images=list(map(update_record, identity.images)))
        for identity in identities
    ]
