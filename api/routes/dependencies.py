"""Request parameters, dependencies and OpenAPI declarations that several routes share."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Query, Request, Response
from rich.filesize import decimal

from api.scheduler.job import Job
from api.scheduler.scheduler import Scheduler
from nirvis.config.spec import Spec
from nirvis.config.spec_file import MAX_SPEC_BYTES, parse_spec

TOTAL_COUNT_HEADER = "X-Total-Count"
PNG_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}
PAGE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "headers": {TOTAL_COUNT_HEADER: {"description": "Number of items on all pages", "schema": {"type": "integer"}}}
    }
}
NameQuery = Annotated[str, Query(max_length=200, description="A display name")]
IdentityPath = Annotated[
    str, Path(pattern=r"^[^./\x00][^/\x00]*$", description="The name of a completed identity", examples=["000000"])
]


async def _get_scheduler(request: Request) -> Scheduler:
    return request.app.state.scheduler


SchedulerDependency = Annotated[Scheduler, Depends(_get_scheduler)]


async def _get_job(id: Annotated[str, Path(description="The dataset's id")], scheduler: SchedulerDependency) -> Job:
    if job := scheduler.jobs.get_job(id):
        return job
    raise HTTPException(404, f"Dataset {id!r:.80} does not exist. GET /datasets lists the ids.")


async def _read_spec(request: Request) -> Spec:
    content = b"".join([chunk async for chunk in stream_body(request, MAX_SPEC_BYTES)])
    return parse_spec(content, is_toml=request.headers.get("content-type", "").startswith("application/toml"))


@dataclass
class Page:
    """The requested part of a list."""

    response: Response
    offset: Annotated[int, Query(ge=0, le=10**9, description="Number of items to skip")] = 0
    limit: Annotated[int, Query(ge=1, le=1000, description="Maximum number of items to return")] = 100

    def select_items[T](self, items: list[T]) -> list[T]:
        """Return this page of `items`, and put their total count in the response's header."""
        self.response.headers[TOTAL_COUNT_HEADER] = str(len(items))
        return items[self.offset : self.offset + self.limit]


JobDependency = Annotated[Job, Depends(_get_job)]
SpecDependency = Annotated[Spec, Depends(_read_spec)]
PageDependency = Annotated[Page, Depends()]


async def stream_body(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Yield the body's chunks. Responds with 413 if Content-Length or the received size exceeds `max_bytes`."""
    size_error = HTTPException(413, f"The request body exceeds the limit of {decimal(max_bytes)}. Split it.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    received_bytes = 0
    async for chunk in request.stream():
        received_bytes += len(chunk)
        if received_bytes > max_bytes:
            raise size_error
        yield chunk
