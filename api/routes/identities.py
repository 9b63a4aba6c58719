"""The routes that browse a dataset's identities, shots and images."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field

from api.errors import describe_errors
from api.identity_index import get_identity_index
from api.scheduler.job import Job
from api.visualization import Layer, list_layers, visualize_layer
from nirvis.config.spec import Spectrum
from nirvis.dataset.preview import read_thumbnail
from nirvis.errors import InputError
from nirvis.io.images import encode_png
from render_worker.service.identity_warnings import read_warning

from .dependencies import PAGE_RESPONSES, PNG_RESPONSES, IdentityPath, JobDependency, PageDependency

router = APIRouter(
    prefix="/datasets/{id}",
    tags=["Identities and images"],
    responses=describe_errors({404: "The dataset, identity or file does not exist"}),
)
_CACHE_HEADERS = {"Cache-Control": "private, max-age=86400"}  # a completed identity never changes
_MEDIA_TYPES = {".png": "image/png", ".json": "application/json", ".npy": "application/octet-stream"}

SpectrumPath = Annotated[Spectrum, Path(description="`vis` is visible light, and `nir` is near infrared")]
IndexPath = Annotated[int, Path(ge=0, le=10**6, description="The shot's index, from 0; leading zeros are allowed")]
AnnotationName = Literal["masks", "depth", "normal", "landmarks", "camera"]


class IdentityDetails(BaseModel):
    identity: str = Field(description="The identity's name")
    source: dict[str, Any] = Field(description="The kind of source, its hash and its origin keys")
    attributes: dict[str, Any] = Field(description="What is known about the person, such as age and ancestry")
    notes: list[str] = Field(description="The assumptions that were made when the head was loaded")
    warning: str | None = Field(description="Its warnings, such as a missing colour map")
    layers: list[Layer] = Field(description="The visualizations that each shot has")
    annotations: list[str] = Field(description="The values of `annotation` for which each shot has a file")
    shots: list[dict[str, Any]] = Field(description="The requested page of its shots' parameters, as in `shots.json`")


@router.get("/identities", responses=PAGE_RESPONSES)
def list_identities(
    job: JobDependency,
    page: PageDependency,
    search: Annotated[str, Query(max_length=200, description="Text that a name must contain, in any case")] = "",
) -> list[str]:
    """List the names of the completed identities, sorted. In a large active dataset, the list lags by some seconds."""
    return page.select_items(get_identity_index(job).search_names(search))


@router.get("/identities/{identity}", responses=PAGE_RESPONSES)
def get_identity(job: JobDependency, identity: IdentityPath, page: PageDependency) -> IdentityDetails:
    """Return an identity's attributes, and a page of its shots' parameters."""
    with _translate_missing_file(job, identity, "shots.json"):
        record = job.dataset.read_shots(identity)
    return IdentityDetails(
        identity=identity,
        source=record["source"],
        attributes=record["attributes"],
        notes=record["notes"],
        warning=read_warning(job.dataset, identity),
        layers=list_layers(job.dataset.spec),
        annotations=job.dataset.list_annotation_directories(),
        shots=page.select_items(record["shots"]),
    )


@router.get("/images/{identity}/{spectrum}/{index}.png", response_class=Response, responses=PNG_RESPONSES)
def get_image(job: JobDependency, identity: IdentityPath, spectrum: SpectrumPath, index: IndexPath) -> Response:
    """Return an image as it is stored."""
    with _translate_missing_file(job, identity, f"{spectrum} image {index}"):
        path = job.dataset.identities_directory / identity / spectrum / job.dataset.get_image_name(index)
        return _make_png_response(path.read_bytes())


@router.get(
    "/annotations/{identity}/{annotation}/{index}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def get_annotation(
    job: JobDependency,
    identity: IdentityPath,
    annotation: Annotated[
        AnnotationName,
        Path(description="`masks` is a PNG, `depth` and `normal` are NumPy files, `landmarks` and `camera` are JSON"),
    ],
    index: IndexPath,
) -> Response:
    """Return a ground-truth file as it is stored. The spec's `masks` and `passes` select which ones exist."""
    with _translate_missing_file(job, identity, f"{annotation} file {index}"):
        path = job.dataset.get_annotation_path(annotation, identity, index)
        headers = _CACHE_HEADERS | {"Content-Disposition": f'inline; filename="{annotation}-{path.name}"'}
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix], headers=headers)


@router.get("/visualizations/{identity}/{layer}/{index}.png", response_class=Response, responses=PNG_RESPONSES)
def get_visualization(
    job: JobDependency,
    identity: IdentityPath,
    layer: Annotated[
        Layer,
        Path(
            description="`vis` and `nir` are sRGB even if they are stored linear; `masks` has a colour for each label; "
            "`depth` is yellow at the nearest point; `normal` has the colours of a normal map; "
            "`landmarks` are green if visible and red if not, on the VIS image"
        ),
    ],
    index: IndexPath,
    size: Annotated[int | None, Query(ge=16, le=4096, description="Downscale to at most this many pixels")] = None,
) -> Response:
    """Return an image or its ground truth as an 8-bit picture for display."""
    with _translate_missing_file(job, identity, f"{layer} file {index}"):
        return _make_png_response(encode_png(visualize_layer(job.dataset, identity, layer, index, size)))


@router.get("/previews/{identity}/{spectrum}.png", response_class=Response, responses=PNG_RESPONSES)
def get_thumbnail(job: JobDependency, identity: IdentityPath, spectrum: SpectrumPath) -> Response:
    """Return the first image of a completed identity, at most 160 pixels wide."""
    with _translate_missing_file(job, identity, f"{spectrum} image 0"):
        return _make_png_response(encode_png(read_thumbnail(job.dataset, identity, spectrum, 0)))


def _make_png_response(content: bytes) -> Response:
    return Response(content, media_type="image/png", headers=_CACHE_HEADERS)


@contextlib.contextmanager
def _translate_missing_file(job: Job, identity: str, description: str) -> Iterator[None]:
    """Respond with 404 to a read error, whose own message would contain the server's paths."""
    try:
        yield
    except (InputError, OSError):
        raise HTTPException(
            404, f"Dataset {job.id} has no completed identity {identity!r:.80} with a readable {description}."
        ) from None
