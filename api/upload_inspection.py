"""Lists the contents of an upload, in a child process, so that a malformed file cannot crash the API."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nirvis.errors import InputError
from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.reconstruction.source import PhotoSource
from nirvis.io.layout import walk_files
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.pipeline.pool import ProcessPool, get_cpu_count


@dataclass(frozen=True)
class UploadContents:
    item_names: list[str]  # identities or environment maps
    skipped_files: dict[str, list[str]]  # relative paths, by reason
    environments_hash: str | None = None


type _InspectionTask = tuple[str, Path, Path]


def inspect_upload(kind: str, directory: Path, sandbox_root: Path) -> UploadContents:
    """List the items of `kind` in `directory`, reading no file outside `sandbox_root`.

    Raises:
        InputError: `directory` has no such item, or has an invalid environment map.
    """
    with ProcessPool(_get_task_handler, 1) as pool:
        (result,) = pool.collect_results([(kind, directory, sandbox_root)])
    if result.error:
        raise InputError(result.error)
    return result.events[-1]


def _get_task_handler() -> Callable[[_InspectionTask], Iterator[UploadContents | None]]:
    return _inspect_directory


def _inspect_directory(task: _InspectionTask) -> Iterator[UploadContents | None]:
    kind, directory, sandbox_root = task
    if kind != "environments":
        source = MeshSource(directory, sandbox_root) if kind == "heads" else PhotoSource(directory)
        yield UploadContents(list(source.list_names()), source.list_skipped_files())
        return
    library = EnvironmentLibrary(str(directory))
    for _ in library.validate_files(get_cpu_count()):
        yield None  # each event resets the supervisor's timeout
    used_names = set(library.names)
    skipped_paths = [str(path) for path in walk_files(directory) if str(path) not in used_names]
    skipped_files = {"not .hdr or .exr": skipped_paths} if skipped_paths else {}
    yield UploadContents(library.names, skipped_files, library.compute_hash())
