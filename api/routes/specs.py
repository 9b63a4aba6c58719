"""The routes that take a spec and store nothing."""

from typing import Any

from fastapi import APIRouter, Request

from api.errors import describe_errors
from api.previews import MAX_REQUESTS_PER_MINUTE, Preview

from .dependencies import SpecDependency
from .spec_schema import SPEC_BODY

router = APIRouter(tags=["Specs and previews"], responses=describe_errors({413: "The spec exceeds 1 MB"}))


@router.post("/specs", openapi_extra=SPEC_BODY)
def expand_spec(spec: SpecDependency) -> dict[str, Any]:
    """Validate a spec, and return it with its preset and all default values filled in. Upload ids are not checked."""
    return spec.to_dict()


@router.post(
    "/previews",
    openapi_extra=SPEC_BODY,
    responses=describe_errors(
        {
            429: f"The workers are rendering other previews, or {MAX_REQUESTS_PER_MINUTE} were started in the last "
            "minute. `Retry-After` gives the seconds to wait",
            503: "No suitable worker is ready, or Redis is unavailable",
        }
    ),
)
def create_preview(request: Request, spec: SpecDependency) -> Preview:
    """Render the first pairs of a spec within seconds, in a process that does not wait for the queued datasets."""
    return request.app.state.preview_dispatcher.render_preview(spec)
