"""insightface's verification sets, such as `lfw.bin`: a pickle of encoded crops, two for each label.

A pickle can call any function. Here it can call only the stand-ins below, which copy bytes.
"""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nirvis.dataset.image_records import ImageRecord
from nirvis.errors import InputError
from nirvis.io.files import translate_read_errors

from .pair_lists import PairList

_NUMERIC_TYPE_CODES = {"b1", "f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))}


@dataclass(frozen=True, slots=True)
class _EmbeddedImage(ImageRecord):
    content: bytes = field(default=b"", compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.path} (image {self.shot})"

    def read_bytes(self) -> bytes:
        return self.content


class _DataType:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code = code.decode() if isinstance(code, bytes) else code

    def __setstate__(self, _: object) -> None:
        """Ignore the byte order, which does not affect bytes, or whether a label is zero."""


class _Array:
    def __init__(self, *_: object) -> None:
        self.values = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, data_type, _is_fortran, content = state
        self.values = _read_buffer(content, data_type)


def _read_buffer(content: bytes, data_type: _DataType, *_: object) -> np.ndarray:
    if data_type.code not in _NUMERIC_TYPE_CODES:
        raise pickle.UnpicklingError(f"it has an array of type {data_type.code!r:.20}")
    return np.frombuffer(content, data_type.code)


def _copy_bytes(content: str | bytes = b"", *_: object) -> bytes:
    return content.encode("latin1") if isinstance(content, str) else memoryview(content).tobytes()


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        match package, name:
            case ("_codecs", "encode") | ("builtins" | "__builtin__", "bytes" | "bytearray"):
                return lambda *arguments: _copy_bytes(*arguments)
            case "numpy", "dtype":
                return type("DataType", (_DataType,), {})  # a subclass, since a pickle can set attributes of it
            case "numpy", "ndarray" | "_reconstruct":
                return lambda *_: _Array()
            case "numpy", "_frombuffer":
                return lambda *arguments: _read_buffer(*arguments)
            case "numpy", "scalar":
                return lambda data_type, content: _read_buffer(content, data_type).item()
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which could execute code")


def read_insightface_pairs(path: Path) -> PairList:
    """Return the pairs in a `.bin` file. Images with equal content share one record.

    Raises:
        InputError: `path` is unreadable or corrupt, or contains anything but images and labels.
    """
    with translate_read_errors(path), path.open("rb") as file:
        try:
            images, labels = _RestrictedUnpickler(file, encoding="bytes").load()
            contents = [_copy_bytes(_unwrap_array(image)) for image in images]
            is_genuine = np.array([bool(_unwrap_array(label)) for label in _unwrap_array(labels)])
        except Exception as error:  # a corrupt pickle raises many types
            raise InputError(
                f"{path} is not an insightface verification set ({error!s:.120}). Pass a file such as lfw.bin."
            ) from None
    if len(contents) != 2 * len(is_genuine):
        raise InputError(f"{path} has {len(contents):,} images for {len(is_genuine):,} pairs. Copy it again.")
    records: dict[bytes, ImageRecord] = {}
    for index, content in enumerate(contents):
        records.setdefault(content, _EmbeddedImage(str(path), "vis", str(index), content=content))
    pairs = [(records[first], records[second]) for first, second in zip(contents[::2], contents[1::2], strict=True)]
    return PairList(pairs, is_genuine)


def _unwrap_array(value: Any) -> Any:
    return value.values if isinstance(value, _Array) else value
