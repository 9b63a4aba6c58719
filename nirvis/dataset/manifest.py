"""The manifest, `dataset.json`, and the checks that a dataset can be resumed."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nirvis.config.spec import EngineName, Spec
from nirvis.engines import get_engine_version
from nirvis.errors import InputError, require_extra
from nirvis.heads.sources import HeadSource, get_source_kind
from nirvis.io.files import validate_output_directory, write_json
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.version import RENDER_REVISION, VERSION

from .store import FORMAT, MANIFEST_NAME, Dataset, read_manifest

# The key in the manifest's `versions` of the library on which each engine runs.
ENGINE_VERSION_KEYS: dict[EngineName, str] = {"cycles": "blender", "batch": "mitsuba"}
_USE_NEW_DIRECTORY = "Render into a new directory."


def get_versions() -> dict[str, Any]:
    """Return the versions that determine the pixels. That of an engine that is not installed is None."""
    engine_versions = {key: get_engine_version(engine) for engine, key in ENGINE_VERSION_KEYS.items()}
    return {"nirvis": VERSION, "revision": RENDER_REVISION, **engine_versions}


def create_manifest(spec: Spec, versions: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the manifest of a dataset of `spec`, with those of `versions` (default: `get_versions()`) that it uses."""
    unused_keys = {key for engine, key in ENGINE_VERSION_KEYS.items() if spec.engine not in (engine, "auto")}
    return {
        "format": FORMAT,
        "spec": spec.to_dict(),
        "versions": {key: value for key, value in (versions or get_versions()).items() if key not in unused_keys},
        "environments_hash": EnvironmentLibrary(spec.environments).compute_hash() if spec.environments else None,
    }


def write_manifest(dataset: Dataset, manifest: Mapping[str, Any]) -> None:
    """Write `manifest` atomically. `dataset.work_directory` must exist."""
    write_json(dataset.root / MANIFEST_NAME, manifest, dataset.work_directory)


def check_resumable(dataset: Dataset, manifest: Mapping[str, Any], source: HeadSource) -> None:
    """Raise `InputError` unless `dataset.root` is missing, is empty or contains a part of this same dataset."""
    root, spec = dataset.root, dataset.spec
    if not validate_output_directory(root, MANIFEST_NAME):
        return
    stored_spec = Dataset.open(root).spec
    if stored_spec.engine == "cycles" and read_manifest(root)["versions"]["revision"] == RENDER_REVISION:
        require_extra("cycles", f"Resuming {root}, which Cycles rendered,", "bpy")
    check_versions(root)
    for name, stored, requested in _find_differences(_get_fixed_settings(stored_spec), _get_fixed_settings(spec)):
        raise InputError(
            f"{root} was created with {name} = {stored}, not {requested}. Use that value, or a new directory."
        )
    if read_manifest(root)["environments_hash"] != manifest["environments_hash"]:
        raise InputError(f"{root} was created with different environment files. {_USE_NEW_DIRECTORY}")
    if get_source_kind(spec) != "generated":
        _check_source_files(dataset, source)
    elif spec.identities < stored_spec.identities:
        raise InputError(
            f"{root} was created with identities = {stored_spec.identities}, and cannot shrink to {spec.identities}. "
            f"{_USE_NEW_DIRECTORY}"
        )


def check_versions(root: Path, versions: Mapping[str, Any] | None = None) -> None:
    """Raise `InputError` if `versions`, by default `get_versions()`, render other pixels than the dataset has.

    Only the render revision and the version of the dataset's own engine are compared.
    """
    stored, current = read_manifest(root)["versions"], versions or get_versions()
    dataset_engine = Dataset.open(root).spec.engine
    engine_keys = [key for engine, key in ENGINE_VERSION_KEYS.items() if engine == dataset_engine]  # none for auto
    if any(stored.get(key) != current.get(key) for key in ("revision", *engine_keys)):
        raise InputError(
            f"{root} was created by {_format_versions(stored, engine_keys)}, and "
            f"{_format_versions(current, engine_keys)} renders differently. "
            f"Its identities can still be packed and trained on. {_USE_NEW_DIRECTORY}"
        )


def _format_versions(versions: Mapping[str, Any], engine_keys: list[str]) -> str:
    description = f"nirvis {versions['nirvis']} (revision {versions['revision']})"
    for key in engine_keys:
        description += f" with {key.title()} {versions[key]}" if versions.get(key) else f" without {key.title()}"
    return description


def _check_source_files(dataset: Dataset, source: HeadSource) -> None:
    """Raise `InputError` if the source files of a published identity were removed or changed."""
    names, source_path = sorted(dataset.list_completed()), dataset.spec.heads or dataset.spec.photos
    if removed_names := set(names).difference(source.list_names()):
        raise InputError(
            f"{dataset.root} contains the identity {min(removed_names)}, which is not in {source_path}. "
            f"{_USE_NEW_DIRECTORY}"
        )
    with ThreadPoolExecutor() as executor:
        for name, fingerprint in zip(names, executor.map(source.compute_fingerprint, names), strict=True):
            if dataset.read_shots(name)["source"]["hash"] != fingerprint:
                executor.shutdown(cancel_futures=True)
                raise InputError(
                    f"The files of {name} in {source_path} have changed since it was rendered. "
                    f"Delete {dataset.identities_directory / name} to render it again, or use a new directory."
                )


def _get_fixed_settings(spec: Spec) -> dict[str, Any]:
    """Return the settings that must not change. Input files are compared by content instead, so they may move."""
    ignored_settings = dict.fromkeys(("identities", "heads", "photos", "environments"))
    return {"source": get_source_kind(spec), **spec.to_dict(), **ignored_settings}


def _find_differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted name, the old value and the new value of each setting that differs."""
    for name, value in new.items():
        if isinstance(value, dict):
            yield from _find_differences(old[name], value, f"{prefix}{name}.")
        elif old[name] != value:
            yield prefix + name, old[name], value
