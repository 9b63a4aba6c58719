"""Decoding training images in background threads, with an in-memory cache."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError
from recognition.data.crops import read_crop

_MAX_THREAD_COUNT = 8  # our estimate: OpenCV releases the GIL while decoding, but the Python code around it does not

type _CropsByIndex = dict[int, np.ndarray | None]  # None for an unreadable image


class BatchLoader:
    """Loads batches of crops, one batch ahead of the consumer.

    Args:
        records: the images, which batches refer to by index.
        channel_count: 1 for grey crops, or 3 for RGB.
        size: the side of a crop, in pixels.
        cache_mb: the capacity of the cache of decoded crops.
        on_error: called, from any thread, with the error message of each unreadable image.
    """

    def __init__(
        self, records: list[ImageRecord], channel_count: int, size: int, cache_mb: int, on_error: Callable[[str], None]
    ) -> None:
        self._records, self._channel_count, self._size, self._on_error = records, channel_count, size, on_error
        self._cache_capacity = cache_mb * 2**20 // (channel_count * size * size)
        self._cache: _CropsByIndex = {}

    def load_batches(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each array of image indices, yield the uint8 crops and a mask of the readable ones."""
        thread_count = min(_MAX_THREAD_COUNT, os.cpu_count() or 1)
        with ThreadPoolExecutor(thread_count) as executor:
            pending_batch = None
            for indices in batches:
                uncached_indices = [index for index in dict.fromkeys(indices.tolist()) if index not in self._cache]
                futures = [
                    executor.submit(self._decode_images, uncached_indices[start::thread_count])
                    for start in range(min(thread_count, len(uncached_indices)))
                ]
                if pending_batch:
                    yield self._collect_batch(*pending_batch)
                pending_batch = indices, futures
            if pending_batch:
                yield self._collect_batch(*pending_batch)

    def try_read_crop(self, record: ImageRecord) -> np.ndarray | None:
        """Return the crop, or report the error to `on_error` and return None."""
        try:
            return read_crop(record, self._channel_count, self._size)
        except InputError as error:
            self._on_error(str(error))
            return None

    def _decode_images(self, indices: list[int]) -> _CropsByIndex:
        return {index: self.try_read_crop(self._records[index]) for index in indices}

    def _collect_batch(
        self, indices: np.ndarray, futures: list[Future[_CropsByIndex]]
    ) -> tuple[np.ndarray, np.ndarray]:
        decoded_crops = {index: crop for future in futures for index, crop in future.result().items()}
        crops = [decoded_crops[index] if index in decoded_crops else self._cache[index] for index in indices.tolist()]
        if len(self._cache) + len(decoded_crops) <= self._cache_capacity:
            self._cache.update(decoded_crops)
        placeholder = np.zeros((self._channel_count, self._size, self._size), np.uint8)
        valid_mask = np.array([crop is not None for crop in crops])
        return np.stack([placeholder if crop is None else crop for crop in crops]), valid_mask
