"""The dashboard, the datasets' pages, the API reference and the sign-in page. They load no third-party resources."""

import contextlib
import secrets
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.templating import Jinja2Templates

from api.auth import derive_session_cookie
from api.errors import make_error_response
from api.routes.dependencies import SchedulerDependency
from api.routes.spec_schema import PRESET_SCHEMA
from api.visualization import MASK_COLORS, list_layers
from nirvis.config.spec import Spec
from nirvis.dataset.store import read_manifest
from nirvis.errors import InputError
from nirvis.sampling.masks import MaskLabel
from nirvis.version import VERSION
from render_worker.service.data_directory import get_upload_ids

from . import reference
from .setting_entries import format_number, list_entries, list_preset_options, list_stored_entries

router = APIRouter(include_in_schema=False)
STATIC_DIRECTORY = Path(__file__).with_name("static")
_PAGE_PATHS = ("/", "/browse", "/docs")
_CHALLENGE_HEADERS = {"WWW-Authenticate": "Bearer"}
_templates = Jinja2Templates(Path(__file__).with_name("templates"))
_templates.env.filters |= {"number": format_number, "code": reference.format_code_spans}
_templates.env.globals |= {"version": VERSION, "settings": {entry.path: entry for entry in list_entries(Spec())}}


@router.get("/")
def get_dashboard(request: Request) -> Response:
    return _templates.TemplateResponse(request, "dashboard.html", {"presets": list_preset_options()})


@router.get("/browse")
def get_dataset_page(request: Request, scheduler: SchedulerDependency, dataset: str = "") -> Response:
    if not (job := scheduler.jobs.get_job(dataset)):
        return _templates.TemplateResponse(request, "not_found.html", status_code=404)
    spec, uploads = job.dataset.spec, {}
    for kind, upload_id in get_upload_ids(spec).items():
        with contextlib.suppress(InputError):  # the upload may be deleted
            uploads[kind] = scheduler.data_directory.read_upload_record(upload_id)
    context: dict[str, Any] = {
        "job": job,
        "layers": list_layers(spec),
        "mask_colors": {label.name.replace("_", " ").lower(): MASK_COLORS[label] for label in MaskLabel if label},
        "stored_settings": list_stored_entries(spec, read_manifest(job.dataset.root)["spec"]),
        "uploads": uploads,
    }
    return _templates.TemplateResponse(request, "browse.html", context)


@router.get("/docs")
def get_reference(request: Request) -> Response:
    openapi = request.app.openapi()
    context = {
        "openapi": openapi,
        "routes_by_tag": reference.group_routes(openapi),
        "preset_schema": PRESET_SCHEMA,
        "build_example": reference.build_example,
        "describe_schema": reference.describe_schema,
        "get_model_name": reference.get_model_name,
    }
    return _templates.TemplateResponse(request, "reference.html", context)


@router.post("/session", status_code=204)
def start_session(request: Request, response: Response) -> None:
    """Exchange the bearer token for the read-only cookie."""
    name, value = derive_session_cookie(request.app.state.token)
    # Behind a TLS proxy, only the browser's Origin header is sure to have the public scheme.
    is_https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, httponly=True, samesite="strict", secure=is_https)


@router.get("/session/end", status_code=204)
def end_session(request: Request, response: Response) -> None:
    """Delete the cookie. This is a GET, so that a browser that has the cookie but no token can call it."""
    cookie_name, _ = derive_session_cookie(request.app.state.token)
    response.delete_cookie(cookie_name)


def reject_request(request: Request) -> Response:
    """Return a 401 response: the sign-in page for a page request, and JSON otherwise."""
    if request.method != "GET" or request.scope["path"] not in _PAGE_PATHS:
        detail = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
        return make_error_response(401, detail, headers=_CHALLENGE_HEADERS)
    nonce = secrets.token_urlsafe()
    policy = f"default-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    # The style and the script are inline, because /static requires authentication.
    style, script = ((STATIC_DIRECTORY / name).read_text() for name in ("base.css", "token.js"))
    context = {"nonce": nonce, "style": style, "script": script}
    headers = {**_CHALLENGE_HEADERS, "Content-Security-Policy": policy}
    return _templates.TemplateResponse(request, "sign_in.html", context, 401, headers)
