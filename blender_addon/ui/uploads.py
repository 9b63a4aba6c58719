"""Selects the files that the service needs for a spec. No other file is uploaded."""

import os
from collections.abc import Callable
from pathlib import Path

from nirvis.config.spec import Spec
from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.saved import save_head
from nirvis.heads.sources import describe_origin, load_head_for_spec, open_source
from nirvis.optics.environments import EnvironmentLibrary

from . import assets

# Takes a temporary directory, and returns the files by their member names in the zip. It does not call bpy.
type FileCollector = Callable[[Path], dict[str, Path]]


def plan_uploads(spec: Spec) -> dict[str, FileCollector]:
    """Return a collector for each path setting of `spec` that is set, by the setting's name."""
    assets.reject_photos(spec)
    source, collectors = open_source(spec), {}
    if isinstance(source, MeshSource):
        if len(source.list_names()) == 1:
            collectors["heads"] = _make_single_head_collector(source, spec)
        else:
            collectors["heads"] = _make_head_directory_collector(source, Path(str(spec.heads)))
    if spec.environments:
        path, names = Path(spec.environments), EnvironmentLibrary(spec.environments).names
        directory = path if path.is_dir() else path.parent
        files = {f"{directory.name or 'environments'}/{name}": directory / name for name in names}
        collectors["environments"] = lambda _: files
    return collectors


def _make_single_head_collector(source: MeshSource, spec: Spec) -> FileCollector:
    """Upload the head as a saved head, since the directory of a single mesh may contain unrelated, private images."""
    assets.invalidate_head_cache()  # the files may have changed since the viewport loaded them
    identity = assets.load_identity(spec, 0)
    name = identity.name
    # The viewport's lenient import accepts a mesh without a face, with a warning. The strict import rejects it.
    head = load_head_for_spec(source, name, spec) if identity.head.warnings else identity.head
    origin = describe_origin(source, name, spec)

    def collect_files(temporary_directory: Path) -> dict[str, Path]:
        head_directory = temporary_directory / name
        save_head(head, head_directory, origin)
        return {f"{name}/{path.name}": path for path in MeshSource(head_directory).list_files(name)}

    return collect_files


def _make_head_directory_collector(source: MeshSource, directory: Path) -> FileCollector:
    def collect_files(_: Path) -> dict[str, Path]:
        paths = {Path(os.path.normpath(path)) for name in source.list_names() for path in source.list_files(name)}
        root = Path(os.path.commonpath([directory, *paths]))
        return {Path(root.name or "heads", path.relative_to(root)).as_posix(): path for path in sorted(paths)}

    return collect_files
