"""Error responses: JSON with the message in `detail`, and the invalid setting or parameter in `field`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nirvis.config.settings import SettingError
from nirvis.errors import InputError, StorageError

from .previews import PreviewRateError, PreviewUnavailableError
from .scheduler.job import ConflictError
from .unzip import LimitExceededError


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, and how to fix it")
    field: str | None = Field(None, description="The invalid parameter, or the dotted name of the invalid setting")


def describe_errors(descriptions: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """Return a route's OpenAPI `responses` from a description of each error status code."""
    return {code: {"model": ErrorResponse, "description": text} for code, text in descriptions.items()}


def make_error_response(
    status_code: int, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    # json.dumps escapes to ASCII. JSONResponse would fail on a lone surrogate from the request.
    return Response(json.dumps({"detail": detail, "field": field}), status_code, headers, "application/json")


def register_error_handlers(app: FastAPI) -> None:
    error_types = (HTTPException, RequestValidationError, InputError, ConflictError, StorageError, ClientDisconnect)
    for error_type in (*error_types, PreviewRateError, PreviewUnavailableError):
        app.add_exception_handler(error_type, _handle_error)


def _handle_error(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return make_error_response(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            first_error = error.errors()[0]
            parameter = str(first_error["loc"][-1])
            return make_error_response(422, f"{parameter}: {first_error['msg']}.", parameter)
        case SettingError():
            return make_error_response(422, str(error), ".".join(error.path) or None)
        case ConflictError():
            return make_error_response(409, str(error))
        case LimitExceededError():
            return make_error_response(413, str(error))
        case PreviewRateError(retry_after_s=delay_s):
            return make_error_response(429, f"{error} Retry in {delay_s} s.", headers={"Retry-After": str(delay_s)})
        case PreviewUnavailableError():
            return make_error_response(503, str(error))
        case StorageError():
            return make_error_response(507, f"{error} Free disk space, and retry the request.")
    return make_error_response(422, str(error))
