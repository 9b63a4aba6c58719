"""Stores each identity's warnings, such as a missing colour map, for the API. The CLI prints them instead."""

import contextlib

from nirvis.dataset.store import Dataset
from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import read_versioned_json, write_json

from .data_directory import FORMAT

_DIRECTORY_NAME = "remarks"


def write_warning(dataset: Dataset, identity: str, text: str) -> None:
    directory = dataset.root / _DIRECTORY_NAME
    with translate_write_errors(directory):
        directory.mkdir(exist_ok=True)
    write_json(directory / f"{identity}.json", {"format": FORMAT, "text": text})


def read_warning(dataset: Dataset, identity: str) -> str | None:
    """Return the warning text of `identity`, or None if it has none."""
    with contextlib.suppress(InputError):
        return read_versioned_json(dataset.root / _DIRECTORY_NAME / f"{identity}.json", FORMAT)["text"]
    return None


def list_identities_with_warnings(dataset: Dataset) -> set[str]:
    return {path.stem for path in (dataset.root / _DIRECTORY_NAME).glob("*.json")}
