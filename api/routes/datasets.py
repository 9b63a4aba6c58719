"""The dataset routes."""

import contextlib
import re
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse

from api.archive import stream_tar
from api.errors import describe_errors
from api.scheduler.job import Job
from nirvis.dataset.preview import build_preview
from nirvis.dataset.store import PREVIEW_NAME
from nirvis.errors import InputError
from nirvis.io.images import encode_png
from nirvis.io.names import sanitize_name

from .dataset_status import (
    DatasetEstimate,
    DatasetStatus,
    IdentityFailure,
    IdentityWarning,
    build_estimate,
    build_status,
    list_failures,
)
from .dependencies import (
    PAGE_RESPONSES,
    PNG_RESPONSES,
    JobDependency,
    NameQuery,
    PageDependency,
    SchedulerDependency,
    SpecDependency,
)
from .spec_schema import SPEC_BODY

collection_router = APIRouter(prefix="/datasets", tags=["Datasets"])
item_router = APIRouter(
    prefix="/datasets/{id}", tags=["Datasets"], responses=describe_errors({404: "The dataset or image does not exist"})
)


@collection_router.post(
    "",
    status_code=202,
    response_model=DatasetStatus,
    responses={200: {"model": DatasetEstimate, "description": "The estimate of a dry run"}}
    | describe_errors({409: "The Idempotency-Key was used with another spec", 413: "The spec exceeds 1 MB"}),
    openapi_extra=SPEC_BODY,
)
def create_dataset(
    scheduler: SchedulerDependency,
    spec: SpecDependency,
    response: Response,
    name: NameQuery = "",
    dry_run: Annotated[bool, Query(description="Return an estimate, and create nothing")] = False,
    idempotency_key: Annotated[
        str, Header(max_length=255, description="A request with a previously used key returns that key's dataset")
    ] = "",
) -> DatasetStatus | Response:
    """Queue a spec in the format of `nirvis render --spec`, with upload ids instead of paths."""
    if dry_run:
        return JSONResponse(build_estimate(scheduler, spec).model_dump())
    job = scheduler.jobs.create_job(spec, name, idempotency_key or None)
    response.headers["Location"] = f"/datasets/{job.id}"
    return build_status(scheduler, job)


@collection_router.get("")
def list_datasets(scheduler: SchedulerDependency) -> list[DatasetStatus]:
    """List the status of every dataset, newest first."""
    return [build_status(scheduler, job) for job in reversed(scheduler.jobs.list_jobs())]


@item_router.get("")
def get_dataset(scheduler: SchedulerDependency, job: JobDependency) -> DatasetStatus:
    """Return the state, counts, rate, remaining time and first errors."""
    return build_status(scheduler, job)


@item_router.delete("", status_code=204)
def delete_dataset(scheduler: SchedulerDependency, job: JobDependency) -> None:
    """Stop rendering, and delete the dataset's files."""
    scheduler.jobs.delete_job(job)


@item_router.post("/cancel")
def cancel_dataset(scheduler: SchedulerDependency, job: JobDependency) -> DatasetStatus:
    """Stop rendering. Completed identities remain."""
    job.cancel()
    return build_status(scheduler, job)


@item_router.post("/resume", responses=describe_errors({409: "An upload is deleted, or another version created it"}))
def resume_dataset(scheduler: SchedulerDependency, job: JobDependency) -> DatasetStatus:
    """Resume a cancelled dataset, and retry failed identities."""
    scheduler.jobs.resume_job(job)
    return build_status(scheduler, job)


@item_router.get("/spec")
def get_spec(job: JobDependency) -> dict[str, Any]:
    """Return the spec, including default values."""
    return job.dataset.spec.to_dict()


@item_router.get("/errors", responses=PAGE_RESPONSES)
def list_errors(job: JobDependency, page: PageDependency) -> list[IdentityFailure]:
    """List the error of each failed identity, sorted by name."""
    return list_failures(job, page.select_items(job.progress.failed_identities))


@item_router.get("/warnings", responses=PAGE_RESPONSES)
def list_warnings(job: JobDependency, page: PageDependency) -> list[IdentityWarning]:
    """List the warnings of the completed identities, sorted by name."""
    texts = job.progress.read_warnings(page.select_items(job.progress.warned_identities))
    return [IdentityWarning(identity=identity, text=text) for identity, text in texts.items()]


@item_router.get("/preview.png", response_class=Response, responses=PNG_RESPONSES)
def get_preview(job: JobDependency) -> Response:
    """Return a contact sheet, with each VIS image above its NIR image."""
    preview_path = job.dataset.root / PREVIEW_NAME
    with contextlib.suppress(OSError, InputError):  # the dataset may be deleted concurrently
        if not job.is_active and preview_path.exists():
            return Response(preview_path.read_bytes(), media_type="image/png")
        if (sheet := build_preview(job.dataset, sorted(job.progress.latest_identities))) is not None:
            return Response(encode_png(sheet), media_type="image/png")
    raise HTTPException(404, f"Dataset {job.id} has no preview, because no identity is complete.")


@item_router.get("/archive", response_class=Response, responses={200: {"content": {"application/x-tar": {}}}})
def get_archive(job: JobDependency) -> Response:
    """Stream the completed identities as a tar archive. The file has the dataset's name, and its directory the id."""
    headers = {"Content-Disposition": _format_attachment_header(job)}
    return StreamingResponse(stream_tar(job.dataset), media_type="application/x-tar", headers=headers)


def _format_attachment_header(job: Job) -> str:
    """Give the name in UTF-8 (RFC 6266), and an ASCII name for clients such as curl, which read only that one."""
    stem = sanitize_name(job.name) if re.search(r"\w", job.name) else job.id
    return f"attachment; filename=\"{stem if stem.isascii() else job.id}.tar\"; filename*=UTF-8''{quote(stem)}.tar"
