"""Loads the heads and environment maps of a spec. They are cached, so that dragging a slider reads no file again."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from nirvis.config.quality import get_min_texel_mm
from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.heads.head import Head
from nirvis.heads.mesh_import.catalog import SAVED_HEAD_FILE_NAME
from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.sources import HeadSource, load_head_for_spec, open_source
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.version import RENDER_REVISION, VERSION

from . import import_cache


@dataclass(frozen=True)
class LoadedIdentity:
    name: str
    index: int
    identity_count: int  # of the source
    source_warnings: Sequence[str]  # such as the files of a directory that were skipped
    head: Head
    fingerprint: str
    cache_key: str  # differs whenever the head's meshes or VIS textures would


def load_identity(spec: Spec, index: int) -> LoadedIdentity:
    """Return the identity of `spec` at `index`, or the last one if `index` is out of range."""
    _, names, source_warnings = _open_source(_reduce_to_source_settings(spec))
    index = min(index, len(names) - 1)
    head, fingerprint, cache_key = _load_head(_reduce_to_head_settings(spec), names[index])
    return LoadedIdentity(names[index], index, len(names), source_warnings, head, fingerprint, cache_key)


def get_source(spec: Spec) -> HeadSource:
    return _open_source(_reduce_to_source_settings(spec))[0]


def list_identity_names(spec: Spec) -> Sequence[str]:
    return _open_source(_reduce_to_source_settings(spec))[1]


def reject_photos(spec: Spec) -> None:
    """Raise InputError if `spec` has photos as its source. The extension does not bundle the face models' runtime."""
    if spec.photos:
        raise InputError(
            f"photos={spec.photos} is not supported in Blender. Run `nirvis heads OUT --photos PATH`, and import OUT."
        )


@functools.lru_cache(1)
def open_environments(path: str | None) -> EnvironmentLibrary:
    return EnvironmentLibrary(path)


def invalidate_head_cache(reimport_path: str | None = None) -> None:
    """Check the heads' files again on next use. Those at `reimport_path` are imported even if they are unchanged."""
    if reimport_path:
        import_cache.delete_entries(reimport_path)
    _open_source.cache_clear()
    _load_head.cache_clear()


def invalidate_all_caches(reimport_path: str | None = None) -> None:
    invalidate_head_cache(reimport_path)
    open_environments.cache_clear()


def _reduce_to_source_settings(spec: Spec) -> Spec:
    reject_photos(spec)
    return Spec(heads=spec.heads) if spec.heads else Spec(identities=spec.identities)


def _reduce_to_head_settings(spec: Spec) -> Spec:
    """Reset the settings that no head depends on to their defaults, so that changing them is a cache hit."""
    source_settings = {"heads": spec.heads} if spec.heads else {"seed": spec.seed, "people": spec.people.to_dict()}
    camera = {"framing": spec.camera.framing, "portrait_scale": spec.camera.portrait_scale}
    view_settings: dict[str, object] = {"size": spec.size, "camera": camera}
    if spec.camera.framing == "frame":  # the detail suits the nearest face
        frame = {"width": spec.frame.width, "height": spec.frame.height, "fov_deg": spec.frame.fov_deg[0]}
        view_settings = {"camera": {**camera, "distance_m": spec.camera.distance_m[0]}, "frame": frame}
    return Spec().apply_overrides({**source_settings, **view_settings, "quality": spec.quality})


@functools.lru_cache(2)
def _open_source(spec: Spec) -> tuple[HeadSource, Sequence[str], Sequence[str]]:
    source = open_source(spec, lenient=True)
    return source, source.list_names(), source.list_warnings()


@functools.lru_cache(2)
def _load_head(spec: Spec, name: str) -> tuple[Head, str, str]:
    """Return the head, its fingerprint and its cache key."""
    source = get_source(spec) if spec.heads else open_source(spec)
    fingerprint = source.compute_fingerprint(name)
    # A generated head's detail depends on the image size at every quality, and the standard texel size reflects that.
    texel_sizes_mm = get_min_texel_mm(spec), get_min_texel_mm(spec.apply_overrides({"quality": "standard"}))
    cache_key = repr((VERSION, RENDER_REVISION, name, fingerprint, texel_sizes_mm))
    load_head = functools.partial(load_head_for_spec, source, name, spec)
    if isinstance(source, MeshSource) and source.get_mesh_path(name).name != SAVED_HEAD_FILE_NAME:
        return import_cache.load_cached_head(str(spec.heads), cache_key, load_head), fingerprint, cache_key
    return load_head(), fingerprint, cache_key
