"""References to stored face images, grouped by identity. They are the same for directories, shards and benchmarks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nirvis.config.spec import Spectrum
from nirvis.errors import InputError

type Landmarks = tuple[tuple[float, float], ...]  # five (x, y) points, in pixels


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """The location of one image, and what is needed to decode it."""

    path: str  # not a Path, which takes five times the memory; a training set has millions of records
    spectrum: Spectrum
    shot: str
    byte_range: tuple[int, int] | None = None  # (offset, length), if `path` is a shard
    landmarks: Landmarks | None = None  # set only for a portrait or a frame, which is not aligned yet
    is_linear: bool = False
    detected: bool = True  # False if `nirvis align` detected no face, and therefore wrote no file
    bit_depth: int | None = None  # the bits used if the file has 16; see `assign_bit_depths`
    accessories: tuple[str, ...] = ()  # what a rendered person wears in this shot, such as "cap"

    def __str__(self) -> str:
        return f"{self.path} ({self.shot})" if self.byte_range else self.path

    def read_bytes(self) -> bytes:
        """Return the encoded image.

        Raises:
            InputError: the file is missing or unreadable.
        """
        offset, length = self.byte_range or (0, -1)
        try:
            with Path(self.path).open("rb") as file:
                file.seek(offset)
                return file.read(length)
        except OSError as error:
            raise InputError(f"{self} cannot be read: {error.strerror}. Restore or regenerate it.") from None


@dataclass(frozen=True, slots=True)
class Identity:
    """One person's images."""

    name: str
    images: list[ImageRecord]
    key: str | None = None  # identifies the person across datasets: a source hash or a benchmark label
    is_rendered: bool = False  # if True, the VIS and NIR images with the same `shot` are a pair
    attributes: dict[str, Any] = field(default_factory=dict)
    origin_keys: frozenset[str] = frozenset()  # see `nirvis.dataset.origins`

    def get_images(self, spectrum: Spectrum) -> list[ImageRecord]:
        return [image for image in self.images if image.spectrum == spectrum]


def parse_landmarks(shot_record: dict[str, Any]) -> Landmarks:
    """Return the landmarks of one entry of `shots.json`."""
    return tuple((float(x), float(y)) for x, y in shot_record["landmarks"])
