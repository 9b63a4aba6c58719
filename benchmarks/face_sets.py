"""Test sets of aligned faces, and a model's accuracy on them. The photos are read from `NIRVIS_SAMPLES`."""

import csv
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from nirvis.heads.head import Array
from recognition import Model
from recognition.evaluation.metrics import compute_accept_rates, compute_thresholds

from .adaptation_data import run_nirvis
from .samples import get_sample_path

FALSE_ACCEPT_RATE = 0.01
LONDON_GROUPS = ("black", "west_asian", "east_asian", "white")  # self-reported


class FaceSet(NamedTuple):
    values: Array  # (N, 112, 112, 3) crops, or their (N, D) embeddings
    identities: Array  # (N,) names
    shots: Array  # (N,) names; two images of one shot are never compared

    def select_rows(self, mask: Array) -> "FaceSet":
        return FaceSet(*(array[mask] for array in self))

    def select_identities(self, names: Collection[str]) -> "FaceSet":
        return self.select_rows(np.isin(self.identities, list(names)))

    def embed_images(self, model: Model) -> "FaceSet":
        return self._replace(values=model.embed_images(self.values))


class Accuracy(NamedTuple):
    rank1: float  # against each identity's first gallery image
    verification_rate: float  # over all pairs, at `FALSE_ACCEPT_RATE`


def read_face_set(dataset: Path, spectrum: str = "vis") -> FaceSet:
    """Return the images of one spectrum in the order of their paths, without London's profiles."""
    paths = sorted(path for path in dataset.glob(f"identities/*/{spectrum}/*") if "profile" not in path.name)
    images = np.array([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    return FaceSet(images, np.array([path.parents[1].name for path in paths]), np.array([path.stem for path in paths]))


def read_sample_photos(directory: Path, name: str) -> FaceSet:
    """Align the sample set `name` into `directory`, and return its crops."""
    if not (directory / name / "dataset.json").exists():
        run_nirvis("align", get_sample_path(name), directory / name)
    return read_face_set(directory / name)


def read_london_groups() -> dict[str, list[str]]:
    """Return the identities of each of `LONDON_GROUPS`."""
    with get_sample_path("london-attributes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {group: [row["face_id"] for row in rows if row["face_eth"] == group] for group in LONDON_GROUPS}


def compute_accuracy(gallery: FaceSet, probes: FaceSet) -> Accuracy:
    """Compare two sets of embeddings, which may be the same set."""
    scores, is_same = probes.values @ gallery.values.T, probes.identities[:, None] == gallery.identities
    is_genuine = is_same & (probes.shots[:, None] != gallery.shots)
    threshold = compute_thresholds(np.sort(scores[~is_same]), [FALSE_ACCEPT_RATE])
    _, columns = np.unique(gallery.identities, return_index=True)
    rows = is_genuine[:, columns].any(1)
    is_correct = gallery.identities[columns][scores[rows][:, columns].argmax(1)] == probes.identities[rows]
    return Accuracy(float(is_correct.mean()), float(compute_accept_rates(np.sort(scores[is_genuine]), threshold)[0]))


def compute_group_accuracies(embeddings: FaceSet, groups: dict[str, list[str]]) -> dict[str, Accuracy]:
    """Return the accuracy within each group of identities, at the group's own threshold."""
    subsets = {title: embeddings.select_identities(names) for title, names in groups.items()}
    return {title: compute_accuracy(subset, subset) for title, subset in subsets.items()}
