"""Converts a received zip into an upload directory."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from nirvis.errors import InputError
from nirvis.io.files import read_versioned_json, sync_directory, write_json, write_versioned_json
from nirvis.io.names import sanitize_name
from nirvis.photos.catalog import format_skipped_files
from render_worker.service.data_directory import FORMAT, UPLOAD_FILES_NAME, UPLOAD_ITEMS_NAME, UPLOAD_RECORD_NAME

from .unzip import extract_zip
from .upload_inspection import inspect_upload

ZIP_NAME = "zip"
UploadKind = Literal["heads", "photos", "environments"]
KIND_DESCRIPTION = "`heads` is meshes with their textures, `photos` is photos of people, `environments` is HDR maps"
_SKIPPED_FILES_NAME = "skipped.json"


class Upload(BaseModel):
    id: str = Field(description="The value for a spec's `heads`, `photos` or `environments`")
    kind: UploadKind = Field(description=KIND_DESCRIPTION)
    name: str = Field(description="The display name, or else the name of the zipped directory")
    items: int = Field(description="Number of heads, people or environment maps")
    files: int = Field(description="Number of extracted files")
    bytes: int = Field(description="Extracted size, in bytes")
    created: str = Field(description="Creation time, in ISO 8601")
    hash: str | None = Field(description="For environments: the value of `environments_hash` in dataset.json")
    warnings: list[str] = Field(default=[], description="The first skipped files for each reason")


class SkippedFile(BaseModel):
    file: str = Field(description="The path in the zipped directory")
    reason: str = Field(description="Why the file is not used")


def import_upload(staging_directory: Path, kind: UploadKind, name: str, max_extracted_bytes: int) -> Upload:
    """Replace `staging_directory / ZIP_NAME` with its extracted files and the upload's records.

    Raises:
        InputError: The zip is invalid, exceeds a limit, or has no usable content of this `kind`.
        StorageError: The disk is full.
    """
    zip_path, extracted_directory = staging_directory / ZIP_NAME, staging_directory / "extracted"
    file_count, total_bytes = extract_zip(zip_path, extracted_directory, max_extracted_bytes)
    zip_path.unlink()
    upload_root = staging_directory / UPLOAD_FILES_NAME
    source_directory = _move_extracted_files(extracted_directory, upload_root, name.removesuffix(".zip") or kind)
    try:
        contents = inspect_upload(kind, source_directory, upload_root)
    except InputError as error:
        raise InputError(str(error).replace(f"{upload_root}{os.sep}", "")) from None
    upload = Upload(
        id=staging_directory.name,
        kind=kind,
        name=name or source_directory.name,
        items=len(contents.item_names),
        files=file_count,
        bytes=total_bytes,
        created=datetime.now(UTC).isoformat(),
        hash=contents.environments_hash,
        warnings=[format_skipped_files(paths, reason) for reason, paths in contents.skipped_files.items()],
    )
    record = {"format": FORMAT, **upload.model_dump(), "top": source_directory.name}
    write_json(staging_directory / UPLOAD_ITEMS_NAME, {"format": FORMAT, "names": contents.item_names})
    write_json(staging_directory / _SKIPPED_FILES_NAME, {"format": FORMAT, "files": contents.skipped_files})
    write_json(staging_directory / UPLOAD_RECORD_NAME, record)
    sync_directory(staging_directory)
    return upload


def read_skipped_files(upload_directory: Path) -> list[tuple[str, str]]:
    """Return (path, reason) for each skipped file. An upload from before nirvis 0.5.0 is inspected again, once."""
    path = upload_directory / _SKIPPED_FILES_NAME
    if not path.exists():
        record = read_versioned_json(upload_directory / UPLOAD_RECORD_NAME, FORMAT)
        upload_root = upload_directory / UPLOAD_FILES_NAME
        contents = inspect_upload(record["kind"], upload_root / record["top"], upload_root)
        write_versioned_json(path, {"files": contents.skipped_files}, FORMAT)
    return [(file, reason) for reason, files in read_versioned_json(path, FORMAT)["files"].items() for file in files]


def _move_extracted_files(extracted_directory: Path, upload_root: Path, default_name: str) -> Path:
    """Recreate the zipped directory in `upload_root`, so that identity names match those of `nirvis render`."""
    visible_paths = [path for path in extracted_directory.iterdir() if not path.name.startswith(".")]
    if len(visible_paths) == 1 and visible_paths[0].is_dir():
        return extracted_directory.rename(upload_root) / visible_paths[0].name
    upload_root.mkdir()
    return extracted_directory.rename(upload_root / sanitize_name(default_name))
