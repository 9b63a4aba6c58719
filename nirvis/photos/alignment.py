"""Aligns the photos of a source into a dataset, or into a copy of a benchmark's directory."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nirvis.config.spec import Spectrum
from nirvis.dataset.origins import compute_photo_key
from nirvis.dataset.store import FORMAT, MANIFEST_NAME
from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import (
    check_not_nested,
    delete_temporary_files,
    read_versioned_json,
    translate_read_errors,
    validate_output_directory,
    write_versioned_json,
)
from nirvis.io.layout import get_directory_spectrum
from nirvis.io.lists import GALLERY_LIST_NAMES
from nirvis.io.names import append_hash, sanitize_name
from nirvis.io.paths import fold_name
from nirvis.pipeline.pool import ProcessPool, TaskResult, get_cpu_count
from nirvis.version import VERSION

from .catalog import LIST_SUFFIXES, PhotoCatalog
from .crop_index import CropIndex
from .cropping import CropTask, create_crop_handler, write_output_file
from .landmark_lists import read_landmarks
from .networks import load_face_models

_LOCK_FILENAME = ".align.lock"
_PHOTOS_PER_PROCESS = 50  # our estimate of how many are aligned in the time that another process takes to start


class AlignmentJob:
    """One `nirvis align` command. The constructor validates the input and writes nothing to `output_directory`.

    Args:
        source_path: A photo, an identity list or a directory.
        spectrum: That of photos under no directory named vis or nir. By default it is nir if `source_path` is a
            directory of that name, and otherwise vis.
        size: The side of a crop in pixels.
        landmarks_path: A landmark list to use instead of the face detector.
        keep_layout: Keep the photos' relative paths. It is implied if the source contains a benchmark's lists.
        bit_depth: The bits used in 16-bit files. By default it is inferred.

    Raises:
        InputError: The input is invalid, or `output_directory` contains other data.
    """

    def __init__(
        self,
        source_path: Path,
        output_directory: Path,
        spectrum: Spectrum | None = None,
        size: int = 112,
        landmarks_path: Path | None = None,
        keep_layout: bool = False,
        bit_depth: int | None = None,
    ) -> None:
        self._output_directory, self._size, self._landmarks_path = output_directory, size, landmarks_path
        self._catalog = catalog = PhotoCatalog(source_path, bit_depth=bit_depth)
        spectrum = spectrum or get_directory_spectrum(catalog.directory) or "vis"
        self._source = {"photos": str(source_path.resolve()), "spectrum": spectrum}
        self.keeps_layout = keep_layout or any(file.name.lower() in GALLERY_LIST_NAMES for file in catalog.files)
        self._list_files = [f for f in catalog.files if self.keeps_layout and f.suffix.lower() in LIST_SUFFIXES]
        check_not_nested(output_directory, source_path)
        self._read_manifest()
        self.tasks = self._plan_tasks(spectrum)
        if landmarks_path is None:
            load_face_models()

    def run(self, process_count: int | None = None, warn: Callable[[str], None] = print) -> Generator[TaskResult]:
        """Make the source's crops match its photos, and yield a result for each task, whose events are warnings.

        Crops that are current are not made again, and those of photos that are gone are deleted. Commands on the same
        output directory run one after the other. The records are saved however the generator ends.

        Args:
            process_count: By default, it depends on the number of photos and of cores.
            warn: Receives the messages that concern no single task.
        """
        photo_keys = _compute_photo_keys([task.photo_path for task in self.tasks])
        with self._lock_output_directory(warn):
            index = CropIndex(self._output_directory)
            self._register_source(index, photo_keys, warn)
            for warning in self._list_warnings(photo_keys):
                warn(warning)
            try:
                yield from self._run_tasks(index, process_count)
            finally:
                index.save()

    def _plan_tasks(self, default_spectrum: Spectrum) -> list[CropTask]:
        catalog, uses_detector = self._catalog, self._landmarks_path is None
        landmarks = read_landmarks(self._landmarks_path, catalog.photos) if self._landmarks_path else {}
        if self.keeps_layout:
            plans = [(file, str(file.with_suffix("")), default_spectrum) for file in catalog.photos]
        else:
            plans = []
            for entry in catalog.list_entries():
                spectrum = entry.spectrum or default_spectrum
                stem = f"identities/{entry.identity}/{spectrum}/{sanitize_name(entry.label)}"
                plans.append((entry.relative_path, stem, spectrum))
        tasks, used_stems = [], set()
        for file, stem, spectrum in plans:
            target_stem = append_hash(stem, str(file)) if fold_name(stem) in used_stems else stem
            used_stems.add(fold_name(target_stem))
            parameters = spectrum == "nir", uses_detector, landmarks.get(file), catalog.get_bit_depth(file)
            tasks.append(CropTask(catalog.directory / file, f"{target_stem}.png", *parameters))
        return tasks

    def _read_manifest(self) -> dict[str, Any]:
        """Return the manifest of the output directory, or a new one."""
        directory = self._output_directory
        spec = {"size": self._size, "layout": "kept" if self.keeps_layout else "identities"}
        if not validate_output_directory(directory, MANIFEST_NAME):
            return {"spec": spec, "versions": {"nirvis": VERSION}, "aligned": []}
        manifest = read_versioned_json(directory / MANIFEST_NAME, FORMAT)
        if "aligned" not in manifest:
            raise InputError(f"{directory} contains a rendered dataset. Use another output directory.")
        if manifest["spec"] != spec:
            raise InputError(f"{directory} was created with {manifest['spec']}, not {spec}. Use another directory.")
        return manifest

    @contextlib.contextmanager
    def _lock_output_directory(self, warn: Callable[[str], None]) -> Iterator[None]:
        lock = FileLock(self._output_directory / _LOCK_FILENAME)
        with translate_write_errors(self._output_directory):
            self._output_directory.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                warn(f"Waiting for another `nirvis align` to finish with {self._output_directory}.")
                lock.acquire()
        try:
            delete_temporary_files(self._output_directory)
            yield
        finally:
            lock.release()

    def _register_source(self, index: CropIndex, photo_keys: list[str | None], warn: Callable[[str], None]) -> None:
        """Add the source to the manifest, assign it its targets, and delete the targets that it no longer has."""
        manifest, directory = self._read_manifest(), self._output_directory
        sources = manifest["aligned"]
        source_index = self._find_source_index(manifest, index, photo_keys)
        is_new_source = source_index == len(sources)
        foreign_targets = {target for target, owner in index.source_indices.items() if owner != source_index}
        if not self.keeps_layout:
            self.tasks = _match_identity_spellings(self.tasks, foreign_targets)
        for task in self.tasks:
            if (is_new_source or task.target in foreign_targets) and (directory / task.target).exists():
                raise InputError(
                    f"{directory / task.target} was made from other photos than {task.photo_path}. "
                    "Check --spectrum, or use another output directory."
                )
        sources[source_index : source_index + 1] = [self._source]
        write_versioned_json(directory / MANIFEST_NAME, manifest, FORMAT)

        targets = dict(zip((task.target for task in self.tasks), photo_keys, strict=True))
        targets |= dict.fromkeys(map(str, self._list_files))
        stale_targets = index.list_targets(source_index)
        # The targets that nirvis 0.3.0 left without a source are stale once every source has claimed its own.
        if len({source_index, *index.source_indices.values()}) == len(sources):
            stale_targets |= index.list_targets(None)
        stale_targets -= targets.keys()
        index.delete_targets(stale_targets)
        index.delete_empty_directories(stale_targets)
        index.assign_targets(source_index, targets)
        index.save()
        if stale_targets:
            warn(f"Removed {len(stale_targets):,} stale outputs of an earlier run, such as {min(stale_targets)}.")
        for file in self._list_files:
            with translate_read_errors(path := self._catalog.resolve_path(file)):
                write_output_file(directory / file, path.read_bytes())

    def _find_source_index(self, manifest: dict[str, Any], index: CropIndex, photo_keys: list[str | None]) -> int:
        """Return the index of this source in the manifest, even if it has moved, or else the next free index."""
        sources, available_keys = manifest["aligned"], set(photo_keys)
        if self._source in sources:
            return sources.index(self._source)
        for source_index, source in enumerate(sources):
            if source["photos"] == self._source["photos"]:  # a photo has one spectrum, so this corrects --spectrum
                return source_index
            if source["spectrum"] != self._source["spectrum"]:
                continue
            if targets := index.list_targets(source_index):
                recorded_keys = [index.photo_keys[target] for target in targets if target in index.photo_keys]
                matches = [key in available_keys for key in recorded_keys]
            else:
                matches = self._match_unassigned_crops(index, photo_keys, manifest["versions"]["nirvis"])
            # If the old directory remains, a subset of it must not take its place and delete the other crops.
            has_moved = not Path(source["photos"]).exists()
            if matches and (2 * sum(matches) >= len(matches) if has_moved else all(matches)):
                return source_index
        return len(sources)

    def _match_unassigned_crops(self, index: CropIndex, photo_keys: list[str | None], version: str) -> list[bool]:
        """Return whether each crop of nirvis 0.3.0 that a task would overwrite was made from that task's photo."""
        targets = {target for target in index.list_targets(None) if (self._output_directory / target).exists()}
        return [
            index.is_current(replace(task, bit_depth=None), photo_key, version)
            for task, photo_key in zip(self.tasks, photo_keys, strict=True)
            if task.target in targets
        ]

    def _list_warnings(self, photo_keys: list[str | None]) -> list[str]:
        catalog = self._catalog
        used_paths = {task.photo_path for task in self.tasks}
        landmarks_path = self._landmarks_path and self._landmarks_path.resolve()
        used_files = {
            file
            for file in catalog.files
            if (path := catalog.directory / file) in used_paths or path.resolve() == landmarks_path
        }
        warnings = catalog.list_warnings(used_files.union(self._list_files))
        paths_by_key = defaultdict(list)
        for task, photo_key in zip(self.tasks, photo_keys, strict=True):
            paths_by_key[photo_key].append(task.photo_path)
        if duplicates := [paths for photo_key, paths in paths_by_key.items() if photo_key and len(paths) > 1]:
            warnings.append(
                f"{sum(map(len, duplicates)):,} photos have an identical copy, such as {duplicates[0][0]} and "
                f"{duplicates[0][1]}. Copies distort recognition scores."
            )
        return warnings

    def _run_tasks(self, index: CropIndex, process_count: int | None) -> Iterator[TaskResult]:
        pending_tasks = []
        for task in self.tasks:
            if index.is_current(task, index.photo_keys.get(task.target)):
                yield TaskResult(task, [], None)
            else:
                pending_tasks.append(task)
        if not pending_tasks:
            return
        for directory in {(self._output_directory / task.target).parent for task in pending_tasks}:
            delete_temporary_files(directory)
        process_count = process_count or min(get_cpu_count(), 1 + len(pending_tasks) // _PHOTOS_PER_PROCESS)
        initializer = functools.partial(create_crop_handler, self._output_directory, self._size)
        with ProcessPool(initializer, process_count) as pool:
            for result in pool.collect_results(pending_tasks):
                index.record_result(result.task, result.error)
                yield result


def _compute_photo_keys(paths: list[Path]) -> list[str | None]:
    """Return the origin key of each photo, or None if it is unreadable, which its task then reports."""

    def compute_key(path: Path) -> str | None:
        with contextlib.suppress(InputError):
            return compute_photo_key(path) if path.is_file() else None
        return None

    with ThreadPoolExecutor() as executor:
        return list(executor.map(compute_key, paths))


def _match_identity_spellings(tasks: list[CropTask], foreign_targets: set[str]) -> list[CropTask]:
    """Move tasks to the identities of other sources whose names differ only in letter case."""
    spellings = {fold_name(name): name for name in (target.split("/")[1] for target in foreign_targets)}
    matched_tasks = []
    for task in tasks:
        root, name, subpath = task.target.split("/", 2)
        matched_tasks.append(replace(task, target=f"{root}/{spellings.get(fold_name(name), name)}/{subpath}"))
    return matched_tasks
