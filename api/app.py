"""The FastAPI application."""

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from nirvis.version import VERSION

from .auth import AuthMiddleware
from .dashboard import pages
from .errors import describe_errors, register_error_handlers
from .previews import PreviewDispatcher
from .routes import datasets, identities, monitoring, specs, uploads
from .scheduler.scheduler import Scheduler


def create_app(scheduler: Scheduler, token: str) -> FastAPI:
    """Return the application that serves the datasets of `scheduler` to clients that send `token`."""
    app = FastAPI(
        title="nirvis",
        summary="Renders datasets of paired near-infrared and visible faces.",
        version=VERSION,
        docs_url=None,  # FastAPI's pages would load third-party scripts into the origin that stores the token
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # only for OpenAPI; AuthMiddleware checks the token
        responses=describe_errors(
            {401: "The token is missing or wrong", 422: "The input is invalid", 507: "The disk is full"}
        ),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.scheduler, app.state.token = scheduler, token
    app.state.preview_dispatcher = PreviewDispatcher(scheduler)
    dataset_routers = (datasets.collection_router, datasets.item_router, identities.router)
    for router in (*dataset_routers, specs.router, uploads.router, monitoring.router, pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=pages.STATIC_DIRECTORY))
    app.add_middleware(AuthMiddleware, token=token, reject_request=pages.reject_request)
    register_error_handlers(app)
    app.openapi()["paths"]["/health"]["get"]["security"] = []
    return app
