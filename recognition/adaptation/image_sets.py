"""Labelled crops in memory, and their embeddings."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from nirvis.config.spec import Spectrum
from nirvis.dataset.image_records import Identity
from nirvis.errors import InputError
from recognition.data.crops import read_crop
from recognition.models import Backbone


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Crops of one spectrum.

    Attributes:
        crops: uint8 (N, C, S, S). NIR crops have one channel.
        labels: (N,) the person in each crop.
        shots: (N,) equal for two images of one moment, such as a rendered pair, which are never compared.
    """

    crops: np.ndarray
    labels: np.ndarray
    shots: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.crops[rows], self.labels[rows], self.shots[rows])

    def compute_embeddings(self, backbone: Backbone) -> np.ndarray:
        """Return (N, D) unit embeddings, as `evaluate` computes them.

        Raises:
            InputError: the network returns NaN.
        """
        repeat_count, batch_size = backbone.channel_count // self.crops.shape[1], backbone.inference_batch_size
        batches = (self.crops[start : start + batch_size] for start in range(0, len(self), batch_size))
        embeddings = np.concatenate([backbone.embed_crops(batch.repeat(repeat_count, axis=1)) for batch in batches])
        if not np.isfinite(embeddings).all():
            raise InputError("The model returns NaN. Check its preprocessing, or adapt it with a lower --set lr.")
        return embeddings


@dataclass(frozen=True, eq=False)
class PairedSet:
    """The VIS and NIR crops of `identities`, which their labels index. The crops are sorted by label."""

    identities: list[Identity]
    vis: ImageSet
    nir: ImageSet


def read_paired_set(identities: Sequence[Identity], backbone: Backbone) -> PairedSet:
    """Decode all images of `identities` at the input size of `backbone`.

    Raises:
        InputError: an image is missing, corrupt or not an aligned crop.
    """
    shot_ids: dict[tuple[int, str], int] = {}

    def read_spectrum(spectrum: Spectrum, channel_count: int) -> ImageSet:
        rows = [
            (record, label, (label, record.shot if identity.is_rendered else str(record)))
            for label, identity in enumerate(identities)
            for record in identity.get_images(spectrum)
            if record.detected
        ]
        crops = np.empty((len(rows), channel_count, backbone.input_size, backbone.input_size), np.uint8)

        def read_row(index: int) -> None:
            crops[index] = read_crop(rows[index][0], channel_count, backbone.input_size)

        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            list(executor.map(read_row, range(len(rows))))
        shots = [shot_ids.setdefault(shot, len(shot_ids)) for _, _, shot in rows]
        return ImageSet(crops, np.array([label for _, label, _ in rows], int), np.array(shots, int))

    return PairedSet(list(identities), read_spectrum("vis", backbone.channel_count), read_spectrum("nir", 1))
