"""A PyTorch dataset that renders new people while a user's own loop trains."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor, distributed
from torch.utils.data import IterableDataset, get_worker_info

from nirvis.config.spec import Device, Spec
from nirvis.config.spec_file import resolve_spec_paths
from nirvis.errors import InputError
from nirvis.pipeline.background import run_in_background
from nirvis.pipeline.estimate import estimate_timeout_s
from nirvis.pipeline.pool import get_cpu_count

from .dataset import validate_image_shape
from .rendered_crops import render_crops


class IdentitySample(NamedTuple):
    """One person of a `GeneratedFaceDataset`. A DataLoader adds a first axis for the people of a batch."""

    vis: Tensor  # float32 (pairs, channels, size, size) in [0, 1], unless a transform changes it
    nir: Tensor  # the same shots in NIR, with the same shape
    label: int  # the person's index, as in `nirvis.generate_head`


class GeneratedFaceDataset(IterableDataset[IdentitySample]):
    """An endless stream of generated people, each rendered when it is read. It writes no images to disk.

    The person with label i has the images of identity i in `nirvis render` with the same spec, whatever the number of
    workers. DataLoader workers, and the processes of `torch.distributed`, get disjoint people. Each renders in a child
    process of its own, and keeps only one person in memory.

    Args:
        spec: the settings, including `seed` and the number of `pairs` per person. `identities` is not used.
        start: the first label. Every iteration starts there, so pass the number of people already used to resume.
        count: the number of people after which the stream ends, or None for no end.
        size: the side of the aligned crops, in pixels.
        channels: 3 for RGB, with grey NIR images repeated in each channel, or 1 for grey.
        transform: a function that is applied to each image tensor.
        device: where to render: "cpu", "gpu", or "auto" for a GPU if there is one.

    Raises:
        InputError: an argument is invalid.

    Example:
        >>> dataset = GeneratedFaceDataset(nirvis.Spec(pairs=4, seed=1))
        >>> for vis, nir, labels in torch.utils.data.DataLoader(dataset, batch_size=16, num_workers=2):
        ...     vis.shape
        torch.Size([16, 4, 3, 112, 112])
    """

    def __init__(
        self,
        spec: Spec | None = None,
        *,
        start: int = 0,
        count: int | None = None,
        size: int = 112,
        channels: Literal[1, 3] = 3,
        transform: Callable[[Tensor], Tensor] | None = None,
        device: Device = "cpu",
    ) -> None:
        validate_image_shape(size, channels)
        for name, value in (("start", start), ("count", 0 if count is None else count)):
            if not isinstance(value, int) or value < 0:
                raise InputError(f"{name} must be a non-negative integer, got {value!r}.")
        if device not in get_args(Device):
            raise InputError(f"device must be one of {', '.join(get_args(Device))}, got {device!r}.")
        spec = Spec() if spec is None else spec
        if not isinstance(spec, Spec):
            raise InputError(f"spec must be a nirvis.Spec, got {spec!r:.80}.")
        if spec.heads or spec.photos:
            raise InputError("spec has heads or photos, which are not generated. Render them, and use FaceDataset.")
        if spec.sensor.encoding == "linear16":
            raise InputError('spec has sensor.encoding = "linear16", but networks take 8-bit sRGB images. Remove it.')
        self.spec, self.start, self.count = resolve_spec_paths(spec, Path.cwd()), start, count
        self._size, self._channel_count, self._transform, self._device = size, channels, transform, device
        # Read here, because a worker that was spawned has no process group.
        is_distributed = distributed.is_available() and distributed.is_initialized()
        self._rank, self._world_size = (
            (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)
        )

    def __iter__(self) -> Iterator[IdentitySample]:
        worker = get_worker_info()
        worker_index, worker_count = (worker.id, worker.num_workers) if worker else (0, 1)
        reader_count = worker_count * self._world_size
        thread_count = max(1, get_cpu_count() // reader_count)
        first_label = self.start + worker_index * self._world_size + self._rank
        for label in itertools.count(first_label, reader_count):
            if self.count is not None and label >= self.start + self.count:
                return
            arguments = (self.spec, label, self._channel_count, self._size, self._device, thread_count)
            pairs = run_in_background(functools.partial(render_crops, *arguments), estimate_timeout_s(self.spec))
            vis, nir = (
                torch.stack([self._convert_crop(torch.from_numpy(crop)) for crop in crops])
                for crops in zip(*pairs, strict=True)
            )
            yield IdentitySample(vis, nir, label)

    def _convert_crop(self, crop: Tensor) -> Tensor:
        return crop / 255 if self._transform is None else self._transform(crop / 255)
