"""Division of the test images into a gallery and probes."""

from dataclasses import dataclass

import numpy as np

from nirvis.config.spec import Spectrum
from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError

MAX_PAIR_COUNT = 500_000_000  # scores are sorted in memory, at about ten bytes per pair


@dataclass(frozen=True)
class EvaluationSplit:
    """Every probe is compared with every gallery image. Labels are indices into `identities`."""

    identities: list[Identity]
    gallery: list[ImageRecord]
    gallery_labels: np.ndarray
    probes: list[ImageRecord]
    probe_labels: np.ndarray

    @property
    def title(self) -> str:
        return f"{self.probes[0].spectrum.upper()} probes against a {self.gallery[0].spectrum.upper()} gallery"


def make_benchmark_split(identities: list[Identity]) -> EvaluationSplit:
    """Use all VIS images as the gallery, and all NIR images as probes."""
    gallery_groups = [identity.get_images("vis") for identity in identities]
    probe_groups = [identity.get_images("nir") for identity in identities]
    return _make_split(identities, gallery_groups, probe_groups)


def make_dataset_split(identities: list[Identity]) -> EvaluationSplit:
    """Use each identity's first VIS image as the gallery, and the NIR images of its other shots as probes.

    If the dataset has only one spectrum, that spectrum provides both.
    """
    spectra = {record.spectrum for identity in identities for record in identity.images}
    gallery_spectrum: Spectrum = "vis" if "vis" in spectra else "nir"
    probe_spectrum: Spectrum = "nir" if "nir" in spectra else "vis"
    gallery_groups = [identity.get_images(gallery_spectrum)[:1] for identity in identities]
    probe_groups = [
        [
            probe
            for probe in identity.get_images(probe_spectrum)
            if not any(_is_same_shot(identity, probe, record) for record in gallery)
        ]
        for identity, gallery in zip(identities, gallery_groups, strict=True)
    ]
    return _make_split(identities, gallery_groups, probe_groups)


def _is_same_shot(identity: Identity, record_a: ImageRecord, record_b: ImageRecord) -> bool:
    return record_a.shot == record_b.shot if identity.is_rendered else record_a is record_b


def _make_split(
    identities: list[Identity], gallery_groups: list[list[ImageRecord]], probe_groups: list[list[ImageRecord]]
) -> EvaluationSplit:
    enrolled_count = sum(map(bool, gallery_groups))
    probed_count = sum(bool(gallery and probes) for gallery, probes in zip(gallery_groups, probe_groups, strict=True))
    if enrolled_count < 2 or not probed_count:
        raise InputError(
            "Evaluation needs at least 2 identities with a gallery image, 1 of them with a probe from another shot; "
            f"the data has {enrolled_count} and {probed_count}. Add identities or shots."
        )
    pair_count = sum(map(len, gallery_groups)) * sum(map(len, probe_groups))
    if pair_count > MAX_PAIR_COUNT:
        raise InputError(
            f"The evaluation has {pair_count:,} pairs, and the maximum is {MAX_PAIR_COUNT:,}. "
            "Limit the identities with --people."
        )
    return EvaluationSplit(identities, *_flatten_groups(gallery_groups), *_flatten_groups(probe_groups))


def _flatten_groups(groups: list[list[ImageRecord]]) -> tuple[list[ImageRecord], np.ndarray]:
    """Return all records, and the index of each record's group."""
    return [record for group in groups for record in group], np.repeat(range(len(groups)), list(map(len, groups)))
