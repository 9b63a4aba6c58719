"""The upload routes."""

import contextlib
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request

from api.errors import describe_errors
from api.upload_import import (
    KIND_DESCRIPTION,
    ZIP_NAME,
    SkippedFile,
    Upload,
    UploadKind,
    import_upload,
    read_skipped_files,
)
from nirvis.errors import InputError

from .dependencies import PAGE_RESPONSES, NameQuery, PageDependency, SchedulerDependency, stream_body

router = APIRouter(prefix="/uploads", tags=["Uploads"])
_ZIP_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_IMPORT_LIMITER = anyio.CapacityLimiter(2)  # further uploads wait without occupying the other routes' threads


def _get_upload_id(id: Annotated[str, Path(description="The upload's id")], scheduler: SchedulerDependency) -> str:
    if not scheduler.data_directory.has_upload(id):
        raise HTTPException(404, f"Upload {id!r:.80} does not exist. GET /uploads lists the ids.")
    return id


UploadIdDependency = Annotated[str, Depends(_get_upload_id)]


@router.post(
    "",
    status_code=201,
    responses=describe_errors({413: "The zip exceeds a limit", 415: "The body is a multipart form"}),
    openapi_extra={"requestBody": {"required": True, "content": _ZIP_CONTENT}},
)
async def create_upload(
    request: Request,
    scheduler: SchedulerDependency,
    kind: Annotated[UploadKind, Query(description=KIND_DESCRIPTION)],
    name: NameQuery = "",
) -> Upload:
    """Upload a zip as the request body. To use it, set the spec's `heads`, `photos` or `environments` to its id."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "The body is a multipart form. Send the raw zip: curl -X POST -T heads.zip URL.")
    max_zip_bytes, max_extracted_bytes = int(scheduler.config.upload_gb * 1e9), int(scheduler.config.unpacked_gb * 1e9)
    with scheduler.data_directory.create_staging_directory() as staging_directory:
        async with await anyio.open_file(staging_directory / ZIP_NAME, "wb") as file:
            async for chunk in stream_body(request, max_zip_bytes):
                await file.write(chunk)
        upload = await anyio.to_thread.run_sync(
            import_upload, staging_directory, kind, name, max_extracted_bytes, limiter=_IMPORT_LIMITER
        )
        staging_directory.rename(scheduler.data_directory.uploads / upload.id)
    return upload


@router.get("")
def list_uploads(scheduler: SchedulerDependency) -> list[Upload]:
    """List every upload, newest first."""
    uploads = []
    for directory in scheduler.data_directory.uploads.iterdir():
        with contextlib.suppress(InputError):  # deleted concurrently
            uploads.append(Upload(**scheduler.data_directory.read_upload_record(directory.name)))
    return sorted(uploads, key=lambda upload: upload.created, reverse=True)


@router.get("/{id}/skipped", responses=PAGE_RESPONSES | describe_errors({404: "The upload does not exist"}))
def list_skipped_files(
    scheduler: SchedulerDependency, upload_id: UploadIdDependency, page: PageDependency
) -> list[SkippedFile]:
    """List every file of the zip that is not used, with the reason. Hidden files are not listed."""
    skipped_files = page.select_items(read_skipped_files(scheduler.data_directory.uploads / upload_id))
    return [SkippedFile(file=file, reason=reason) for file, reason in skipped_files]


@router.delete(
    "/{id}",
    status_code=204,
    responses=describe_errors({404: "The upload does not exist", 409: "An active dataset is using the upload"}),
)
def delete_upload(scheduler: SchedulerDependency, upload_id: UploadIdDependency) -> None:
    """Delete an upload. Datasets that were rendered from it remain."""
    scheduler.jobs.delete_upload(upload_id)
