"""The threshold of a decision in `verify` and `match`, and where it comes from."""

import contextlib
import hashlib
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from nirvis.config.spec import SPECTRA, Spec, Spectrum
from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError
from nirvis.io.cache import get_cache_directory
from nirvis.io.files import read_versioned_json, write_versioned_json
from nirvis.version import VERSION
from recognition.console import create_progress_bar, log_message
from recognition.data.crops import read_crop
from recognition.data.sources import read_identities
from recognition.embedding import Embedder
from recognition.models.imported import make_test_images
from recognition.models.model import Model
from recognition.models.thresholds import Thresholds, decode_thresholds, encode_thresholds, measure_thresholds

DEFAULT_FAR = 1e-4
MIN_GENERATED_FAR = 1e-6  # it takes 1,415 people
_MIN_IDENTITY_COUNT = 150  # 11,175 pairs, enough for the default FAR
_SEED = 8_675_311  # any seed that users are unlikely to train on
_CACHE_FORMAT = 1
_MAX_GREY_CHROMA = 2  # our estimate of what compression adds to a grey image, as a mean in 8-bit levels


class Threshold(NamedTuple):
    cosine: float
    far: float | None  # None if the user stated the cosine
    source: str

    def __str__(self) -> str:
        far = "" if self.far is None else f" for a FAR of {self.far:g},"
        return f"{self.cosine:.4f},{far} from {self.source}"


def detect_spectrum(record: ImageRecord) -> Spectrum:
    """Return "nir" for a grey image, and "vis" for a colour image."""
    crop = read_crop(record, channel_count=3)
    return "nir" if (crop.max(0) - crop.min(0)).mean() <= _MAX_GREY_CHROMA else "vis"


def find_threshold(model: Model, embedder: Embedder, spectra: tuple[Spectrum, Spectrum], far: float) -> Threshold:
    """Return the threshold that `model` stores for `far`, or else one that is measured on generated people.

    Raises:
        InputError: `model` stores none, and `far` is below `MIN_GENERATED_FAR`.
    """
    comparison = "-".join(sorted(spectra))
    thresholds = model.thresholds.get(comparison)
    if thresholds is None or thresholds.get_cosine(far) is None:
        if far < MIN_GENERATED_FAR:
            raise InputError(
                f"The model has no threshold for a FAR of {far:g}, and none below {MIN_GENERATED_FAR:g} is measured "
                "on generated people. Measure it on your data, and pass --threshold."
            )
        thresholds = _load_generated_thresholds(model, embedder, far)[comparison]
        log_message(
            f"The model file has no {comparison.upper()} threshold for this FAR, so it is that of generated people. "
            "For your camera and population, run recognition.evaluate on your data and pass --threshold."
        )
    cosine = thresholds.get_cosine(far)
    assert cosine is not None
    return Threshold(
        cosine, far, f"{thresholds.impostor_pair_count:,} {comparison.upper()} pairs of {thresholds.source}"
    )


def find_gallery_threshold(
    model: Model, embedder: Embedder, gallery: dict[str, list[ImageRecord]], probes: list[ImageRecord], far: float
) -> Threshold:
    """Return the highest threshold among the pairs of spectra that occur, so that `far` bounds every comparison."""
    gallery_spectra = {detect_spectrum(record) for records in gallery.values() for record in records}
    comparisons = itertools.product(sorted(gallery_spectra), sorted(set(map(detect_spectrum, probes))))
    return max(find_threshold(model, embedder, spectra, far) for spectra in comparisons)


def _load_generated_thresholds(model: Model, embedder: Embedder, far: float) -> dict[str, Thresholds]:
    identity_count = max(_MIN_IDENTITY_COUNT, math.ceil(math.sqrt(2 / 10 ** math.floor(math.log10(far)))) + 1)
    directory = get_cache_directory() / "thresholds" / f"{VERSION}-{identity_count}"
    directory.mkdir(parents=True, exist_ok=True)
    # The embeddings of two images identify the weights and the preprocessing, whatever file they came from.
    fingerprint = model.backbone.embed_crops((255 * make_test_images(model.backbone)).round().byte().cpu().numpy())
    path = directory / f"{hashlib.sha256(fingerprint.astype(np.float16).tobytes()).hexdigest()[:32]}.json"
    with FileLock(directory / "lock"):
        with contextlib.suppress(InputError):  # a missing or corrupt file is written again
            return decode_thresholds(read_versioned_json(path, _CACHE_FORMAT)["thresholds"])
        log_message(
            f"Measuring thresholds on {identity_count:,} generated people, once. They are cached in {directory}."
        )
        thresholds = _measure_on_dataset(_render_people(directory / "people", identity_count), embedder)
        write_versioned_json(path, {"thresholds": encode_thresholds(thresholds)}, _CACHE_FORMAT)
    return thresholds


def _render_people(directory: Path, identity_count: int) -> Path:
    from nirvis.python_api import render_dataset

    with create_progress_bar() as progress:
        task = progress.add_task("Rendering", total=identity_count)
        spec = Spec(identities=identity_count, pairs=1, seed=_SEED)
        return render_dataset(directory, spec, on_progress=lambda count, _: progress.update(task, completed=count))


def _measure_on_dataset(path: Path, embedder: Embedder) -> dict[str, Thresholds]:
    identities = read_identities(path)
    embeddings = {
        spectrum: embedder.embed_records(identity.get_images(spectrum)[0] for identity in identities)
        for spectrum in SPECTRA
    }
    thresholds = {}
    for first, second in itertools.combinations_with_replacement(sorted(SPECTRA), 2):
        is_counted = (
            np.tri(len(identities), k=-1, dtype=bool) if first == second else ~np.eye(len(identities), dtype=bool)
        )
        cosines = (embeddings[first] @ embeddings[second].T)[is_counted]
        thresholds[f"{first}-{second}"] = measure_thresholds(cosines, f"{len(identities):,} generated people")
    return thresholds
