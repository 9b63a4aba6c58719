"""Embeddings of stored images."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError

from .console import create_progress_bar
from .data.crops import read_crop
from .models import Backbone

_MIN_IMAGES_FOR_PROGRESS_BAR = 1000


class Embedder:
    """Reads and embeds image records, and caches the results so that each image is embedded once."""

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self._backbone = backbone.move_to(device)
        self._cache: dict[ImageRecord, np.ndarray] = {}

    def embed_records(self, records: Iterable[ImageRecord]) -> np.ndarray:
        """Return (N, D) unit embeddings. A record without a detected face gets a row of zeros.

        Raises:
            InputError: an image is missing or corrupt, or the model returns NaN.
        """
        records = list(records)
        self._fill_cache([record for record in dict.fromkeys(records) if record.detected and record not in self._cache])
        zeros = np.zeros_like(next(iter(self._cache.values()), np.zeros(1, np.float32)))
        embeddings = np.array([self._cache.get(record, zeros) for record in records])
        return embeddings.reshape(len(records), len(zeros))

    def _fill_cache(self, records: list[ImageRecord]) -> None:
        backbone = self._backbone
        batch_size = backbone.inference_batch_size
        read_input = partial(read_crop, channel_count=backbone.channel_count, size=backbone.input_size)
        with (
            ThreadPoolExecutor(torch.get_num_threads()) as executor,
            create_progress_bar(len(records) > _MIN_IMAGES_FOR_PROGRESS_BAR) as progress,
        ):
            for start in progress.track(range(0, len(records), batch_size), description="Embedding"):
                batch = records[start : start + batch_size]
                embeddings = backbone.embed_crops(np.stack(list(executor.map(read_input, batch))))
                for record, embedding in zip(batch, embeddings, strict=True):
                    if not np.isfinite(embedding).all():
                        raise InputError(f"The model returns NaN for {record}. Use an earlier checkpoint.")
                    self._cache[record] = embedding
