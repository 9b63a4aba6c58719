"""The render engine of a dataset in the service. The API assigns it once, and only workers with that version use it."""

from typing import NamedTuple

from nirvis.config.spec import EngineName
from nirvis.dataset.manifest import ENGINE_VERSION_KEYS
from nirvis.dataset.store import Dataset, read_manifest
from nirvis.version import RENDER_REVISION, VERSION

from .heartbeats import WorkerInfo

# The part of a manifest's `versions` that the API and all workers must share.
NIRVIS_VERSIONS = {"nirvis": VERSION, "revision": RENDER_REVISION}


class EngineRequirement(NamedTuple):
    name: EngineName
    version: str  # of Blender or Mitsuba

    def is_met_by(self, worker: WorkerInfo) -> bool:
        return worker.engines.get(self.name) == self.version


def read_engine_requirement(dataset: Dataset) -> EngineRequirement | None:
    """Return the engine that the manifest of `dataset` records, or None if the API has not assigned one yet."""
    name = dataset.spec.engine
    if name == "auto":
        return None
    version = read_manifest(dataset.root)["versions"].get(ENGINE_VERSION_KEYS[name])
    return EngineRequirement(name, version) if version else None


def has_current_revision(dataset: Dataset) -> bool:
    """Return True if this version of nirvis renders the same pixels as the one that created `dataset`."""
    return read_manifest(dataset.root)["versions"]["revision"] == RENDER_REVISION
