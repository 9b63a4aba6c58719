"""The sources of a spec's identities: generated people, mesh files and photos."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from nirvis.config.people import PopulationSettings
from nirvis.config.quality import get_min_texel_mm, get_pixel_size_mm
from nirvis.config.spec import Spec
from nirvis.optics.camera import CROP_WIDTH_MM
from nirvis.threads import limit_blas_threads

from .head import Head

type SourceKind = Literal["generated", "heads", "photos"]

# Increment this when a seed yields different faces: it is part of the origin keys of generated people.
GENERATION = 5

_MAX_MAGNIFICATION = 1.5  # our choice, relative to the image size that a head's detail was limited to


class HeadSource(Protocol):
    """A named collection of heads. Listing and fingerprinting it need neither Blender nor the face models."""

    def list_names(self) -> Sequence[str]:
        """Return the identities' names. They are valid directory names, and stay the same when identities are added."""

    def list_warnings(self) -> list[str]:
        """Return the warnings that concern the whole source, such as files that it skips."""

    def compute_fingerprint(self, name: str) -> str:
        """Return a hash of all inputs of the head `name`. It changes whenever the head does."""

    def get_origin_keys(self, name: str) -> set[str]:
        """Return the keys that identify the person, even in a modified head; see `nirvis.dataset.origins`."""

    def load_head(self, name: str, texel_mm: float | None = None) -> Head:
        """Return the head `name`, whose textures need no detail finer than `texel_mm`.

        Raises:
            InputError: Its files are invalid.
        """


class ProceduralSource:
    """The generated people of `spec.seed`. It implements `HeadSource`."""

    def __init__(self, spec: Spec, generation: int = GENERATION) -> None:
        """`generation` affects only the hashes and keys, which it reproduces for older datasets."""
        self._spec, self._generation = spec, generation

    def list_names(self) -> Sequence[str]:
        return [format_identity_name(index) for index in range(self._spec.identities)]

    def list_warnings(self) -> list[str]:
        return []

    def compute_fingerprint(self, name: str) -> str:
        return self._hash_inputs(name, self._spec.people)

    def get_origin_keys(self, name: str) -> set[str]:
        """The keys ignore `spec.people`: one random stream feeds every population, so the faces stay correlated.

        The fingerprint under the default population is a key too, since nirvis 0.3.0 recorded only fingerprints.
        """
        key = f"generated:{self._generation}:{self._spec.seed}:{name}"
        return {key, self._hash_inputs(name, PopulationSettings())}

    def load_head(self, name: str, texel_mm: float | None = None) -> Head:
        """The image size sets the detail, not `texel_mm`, so that every quality renders the same head."""
        from .procedural import generate_person

        crop_size = _get_crop_size(self._spec)
        head = generate_person(self._spec.seed, name, self._spec.people, crop_size)
        return dataclasses.replace(head, detail_size=crop_size)

    def _hash_inputs(self, name: str, population: PopulationSettings) -> str:
        inputs = [self._generation, self._spec.seed, name, population.to_dict()]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def format_identity_name(index: int) -> str:
    """Return the name of the generated person `index`."""
    return f"{index:06}"


def get_source_kind(spec: Spec) -> SourceKind:
    return "heads" if spec.heads else "photos" if spec.photos else "generated"


def open_source(spec: Spec, sandbox_root: Path | None = None, lenient: bool = False) -> HeadSource:
    """Return the source that `spec` names.

    Args:
        sandbox_root: If given, meshes may not read files outside this directory. Photos never leave their own.
        lenient: Load a mesh in which no face is found with a warning, instead of rejecting it.

    Raises:
        InputError: The path does not exist, or contains no heads or photos.
    """
    if spec.photos:
        from .reconstruction.source import PhotoSource

        return PhotoSource(Path(spec.photos), spec.bit_depth or None)
    if spec.heads:
        from .mesh_import.source import MeshSource

        return MeshSource(Path(spec.heads), sandbox_root, lenient)
    return ProceduralSource(spec)


def load_source_models(spec: Spec) -> None:
    """Load the face models if `spec` needs them, so that their absence stops a job instead of failing every head.

    Raises:
        InputError: The `photos` extra is not installed, or the models cannot be downloaded.
    """
    if spec.photos:
        from nirvis.photos.networks import load_face_models

        load_face_models()


@limit_blas_threads()
def load_head_for_spec(source: HeadSource, name: str, spec: Spec) -> Head:
    """Return the head `name`, with the texture detail that the images of `spec` resolve."""
    head = source.load_head(name, get_min_texel_mm(spec))
    messages = list_detail_warnings(head, spec)
    return dataclasses.replace(head, notes=(*head.notes, *messages), warnings=(*head.warnings, *messages))


def list_detail_warnings(head: Head, spec: Spec) -> list[str]:
    """Return a warning if `head` was generated or saved for much smaller images than those of `spec`."""
    if head.detail_size is None or _get_crop_size(spec) <= _MAX_MAGNIFICATION * head.detail_size:
        return []
    return [
        f"The head was generated or saved for {head.detail_size} px crops, and may lack detail with size {spec.size}. "
        "Generate or save it again with that size."
    ]


def _get_crop_size(spec: Spec) -> int:
    """Return the width in pixels of the aligned crop, which is a part of a portrait or a frame."""
    return round(CROP_WIDTH_MM / get_pixel_size_mm(spec))


def describe_origin(source: HeadSource, name: str, spec: Spec) -> dict[str, Any]:
    """Return the `source` record of `shots.json`, which is also the `origin` of a saved head."""
    return {
        "kind": get_source_kind(spec),
        "hash": source.compute_fingerprint(name),
        "origin_keys": sorted(source.get_origin_keys(name)),
    }
