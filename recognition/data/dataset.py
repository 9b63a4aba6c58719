"""A PyTorch dataset, for training loops other than `recognition.train`."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from nirvis.config.spec import SPECTRA, Spectrum
from nirvis.errors import InputError

from .crops import read_crop
from .sources import read_identities


class FaceSample(NamedTuple):
    """One item of a `FaceDataset`. A DataLoader collates items into a `FaceSample` of batched tensors."""

    image: Tensor  # float32 (channels, size, size) in [0, 1], unless a transform changes it
    label: int  # an index into `FaceDataset.classes`
    is_nir: bool


class FaceDataset(Dataset[FaceSample]):
    """The aligned face images of a dataset, labelled by identity.

    Portraits are aligned by their landmarks, and linear 16-bit images are converted to sRGB. Photos in which
    `nirvis align` detected no face are omitted. Images are decoded on access, which raises `InputError` for a missing
    or corrupt file. Files that are skipped are reported in a `UserWarning`.

    Args:
        path: a dataset written by `nirvis render` or `nirvis align`, a directory with one subdirectory per identity,
            a WebDataset shard, or a directory of shards.
        size: the side of the images, in pixels.
        channels: 3 for RGB, with grey NIR images repeated in each channel, or 1 for grey.
        spectrum: "vis" or "nir" for the images of one spectrum, or None for both. It does not change the labels.
        transform: a function that is applied to each image tensor.
        bit_depth: the bits used in 16-bit photos, such as 10 or 12. By default it is inferred for each spectrum.

    Attributes:
        classes: the identity names, indexed by label.
        targets: the label of each item.

    Raises:
        InputError: an argument is invalid, or `path` contains no images of `spectrum`.

    Example:
        >>> loader = torch.utils.data.DataLoader(FaceDataset("out"), batch_size=64, shuffle=True)
        >>> images, labels, is_nir = next(iter(loader))
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        size: int = 112,
        channels: Literal[1, 3] = 3,
        spectrum: Spectrum | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
        bit_depth: int | None = None,
    ) -> None:
        validate_image_shape(size, channels)
        if spectrum not in (*SPECTRA, None):
            raise InputError(f"spectrum must be 'vis', 'nir' or None, got {spectrum!r}.")
        identities = read_identities(Path(path), bit_depth, warnings.warn)
        samples = [
            (record, label)
            for label, identity in enumerate(identities)
            for record in identity.images
            if record.detected and spectrum in (record.spectrum, None)
        ]
        if not samples:
            raise InputError(f"{path} contains no face images for spectrum={spectrum!r}.")
        self.classes = [identity.name for identity in identities]
        self.targets = [label for _, label in samples]
        self._records = [record for record, _ in samples]
        self._size, self._channel_count, self._transform = size, channels, transform

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> FaceSample:
        record = self._records[index]
        image = torch.from_numpy(read_crop(record, self._channel_count, self._size)).contiguous() / 255
        if self._transform is not None:
            image = self._transform(image)
        return FaceSample(image, self.targets[index], record.spectrum == "nir")


def validate_image_shape(size: int, channels: int) -> None:
    if not isinstance(size, int) or size < 1:
        raise InputError(f"size must be a positive integer, got {size!r}.")
    if channels not in (1, 3):
        raise InputError(f"channels must be 1 or 3, got {channels!r}.")
