"""Discovery of the heads in a directory tree, with their names and files. No mesh is opened."""

import contextlib
import dataclasses
import functools
import os
from collections import Counter, defaultdict
from pathlib import Path

from nirvis.errors import InputError
from nirvis.heads.override_files import OVERRIDES_FILE_NAME
from nirvis.io.names import append_hash, sanitize_name
from nirvis.io.paths import PathSandbox, fold_name

from . import naming
from .mesh_versions import MESH_SUFFIXES, HeadEntry, group_meshes, select_preferred_version
from .overrides import get_mesh_overrides_path, read_overrides

SAVED_HEAD_FILE_NAME = "nirvis-head.json"
SAVED_PREVIEW_MESH_NAME = "head.glb"
MAX_DEPTH = 12

type _PathComponents = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class DirectoryListing:
    files: dict[str, str]  # names by `fold_name`
    directories: list[str]

    @property
    def is_dataset(self) -> bool:
        """True for a rendered dataset, which has many directories and images but no meshes or textures."""
        return "dataset.json" in self.files and "identities" in self.directories

    @functools.cached_property
    def mesh_names(self) -> list[str]:
        return [name for key, name in self.files.items() if key.endswith(MESH_SUFFIXES)]


class Catalog:
    """The heads at `path`, which is a mesh file, the directory of one head, or a directory tree of heads."""

    def __init__(self, path: Path, sandbox: PathSandbox) -> None:
        self.path, self.sandbox = path, sandbox
        self.list_directory = functools.cache(self._list_directory)
        self.list_entries = functools.cache(self._list_entries)
        self._searched_directories: list[Path] = []

    @functools.cached_property
    def entries(self) -> dict[str, HeadEntry]:
        """The heads by name. A name depends only on the head's own path, so adding heads does not change it."""
        self.sandbox.require_allowed(self.path, self.path.parent)
        if not self.path.exists():
            raise InputError(f"{self.path} does not exist. Specify a mesh file or a directory that contains some.")
        if self.path.is_dir():
            located_entries = self._search_tree(self.path, (), set())
        else:
            located_entries = [((), self._make_file_entry(self.path))]
        if not located_entries:
            raise InputError(f"{self.path} contains no heads. Add files that end in {', '.join(MESH_SUFFIXES)}.")

        labels = [self._make_label(components, entry) for components, entry in located_entries]
        has_labels = any(labels)
        versions: dict[_PathComponents, list[tuple[str, HeadEntry]]] = defaultdict(list)
        for label, (components, entry) in zip(labels, located_entries, strict=True):
            # Among other people's directories, one with a generic name such as "scan" or "fbx" is a person too.
            label = label or (components[:1] if has_labels else ()) or (self._get_root_name(entry),)
            key = (*label[:-1], " ".join(naming.tokenize_name(label[-1])) if entry.person else label[-1])
            versions[key].append(("-".join(label), entry))
        return _assign_unique_names({key: select_preferred_version(group) for key, group in versions.items()})

    def list_files(self) -> list[Path]:
        """Return every file that the search for heads encountered, except those of saved heads and datasets."""
        directories = self._searched_directories if self.entries else []
        return [directory / name for directory in directories for name in self.list_directory(directory).files.values()]

    def _list_directory(self, directory: Path) -> DirectoryListing:
        listing = DirectoryListing({}, [])
        if self.sandbox.is_allowed(directory):
            with contextlib.suppress(OSError), os.scandir(directory) as children:
                for child in sorted(children, key=lambda child: child.name):
                    if child.name.startswith(".") or child.name == "__MACOSX":
                        continue
                    if child.is_dir():
                        listing.directories.append(child.name)
                    else:
                        key = fold_name(child.name)
                        listing.files[child.name + key if key in listing.files else key] = child.name
        return listing

    def _search_tree(
        self, directory: Path, components: _PathComponents, ancestor_inodes: set[int]
    ) -> list[tuple[_PathComponents, HeadEntry]]:
        """Return each head under `directory`, with the path of its directory relative to `self.path`."""
        listing = self.list_directory(directory)
        if SAVED_HEAD_FILE_NAME in listing.files:
            return [(components, HeadEntry(directory / SAVED_HEAD_FILE_NAME))]
        if len(components) > MAX_DEPTH:
            raise InputError(f"{directory} is over {MAX_DEPTH} levels deep. Specify a directory closer to the heads.")
        located_entries = [(components, entry) for entry in self.list_entries(directory)]
        if not listing.is_dataset:
            self._searched_directories.append(directory)
        if listing.directories and not listing.is_dataset:
            ancestor_inodes = ancestor_inodes | {directory.stat().st_ino}  # symbolic links may form a cycle
            for name in listing.directories:
                if not (inode := (directory / name).stat().st_ino) or inode not in ancestor_inodes:
                    located_entries += self._search_tree(directory / name, (*components, name), ancestor_inodes)
        return located_entries

    def _make_file_entry(self, path: Path) -> HeadEntry:
        saved_head_path = path.with_name(SAVED_HEAD_FILE_NAME)
        if path.name in (SAVED_HEAD_FILE_NAME, SAVED_PREVIEW_MESH_NAME) and saved_head_path.exists():
            return HeadEntry(saved_head_path)
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise InputError(f"{path} is not a supported mesh format. Export it as one of {', '.join(MESH_SUFFIXES)}.")
        overrides_path = self._find_overrides(path)
        for entry in self.list_entries(path.parent):
            if path in entry.version_paths:
                unused_paths = tuple(other for other in entry.version_paths if other != path)
                return dataclasses.replace(
                    entry, mesh_path=path, unused_paths=unused_paths, overrides_path=overrides_path
                )
        return HeadEntry(path, naming.extract_person_from_file(path.stem), overrides_path, shares_directory=True)

    def _find_overrides(self, mesh_path: Path) -> Path | None:
        files = self.list_directory(mesh_path.parent).files
        name = files.get(fold_name(get_mesh_overrides_path(mesh_path).name)) or files.get(OVERRIDES_FILE_NAME)
        return mesh_path.with_name(name) if name else None

    def _list_entries(self, directory: Path) -> list[HeadEntry]:
        """Return the heads whose meshes are directly in `directory`."""
        listing = self.list_directory(directory)
        mesh_paths = [directory / name for name in listing.mesh_names]
        entries = group_meshes({path: self._find_overrides(path) for path in mesh_paths}, listing.files)
        if overrides_name := listing.files.get(OVERRIDES_FILE_NAME):
            overrides_path = directory / overrides_name
            with contextlib.suppress(InputError):  # reported when the head is loaded
                if mesh_name := read_overrides(overrides_path, self.sandbox).mesh:  # the directory is then one head
                    mesh_path = self.sandbox.resolve_reference(mesh_name, directory) or directory / mesh_name
                    owners = (entry for entry in entries if mesh_path in entry.version_paths)
                    part_paths = tuple(path for entry in owners for path in entry.part_paths)
                    return [HeadEntry(mesh_path, "", overrides_path, part_paths)]
        return entries

    def _make_label(self, components: _PathComponents, entry: HeadEntry) -> _PathComponents:
        """Return the components of a head's name. They are empty if no directory or file name identifies a person."""
        if entry.mesh_path.name == SAVED_HEAD_FILE_NAME:
            return components
        with contextlib.suppress(InputError):  # reported when the head is loaded
            if identity := read_overrides(entry.overrides_path, self.sandbox).identity:
                return (identity,)
        label = tuple(filter(None, map(naming.extract_person_from_directory, components)))
        directory_person = naming.extract_person_from_file(label[-1] if label else self._get_root_name(entry))
        is_repeated = "".join(naming.tokenize_name(directory_person)) == "".join(naming.tokenize_name(entry.person))
        return label if is_repeated or not entry.person else (*label, entry.person)

    @functools.cached_property
    def _root_names(self) -> list[str]:
        """The names of the root directory and of its parent."""
        path = Path(os.path.abspath(self.path))  # noqa: PTH100 (`resolve` would replace the name of a symbolic link)
        return list((path if path.is_dir() else path.parent).parts[:-3:-1])

    def _get_root_name(self, entry: HeadEntry) -> str:
        if entry.mesh_path.name == SAVED_HEAD_FILE_NAME:
            return self._root_names[0]
        return next(filter(None, map(naming.extract_person_from_directory, self._root_names)), self._root_names[0])


def _assign_unique_names(labelled_entries: dict[_PathComponents, tuple[str, HeadEntry]]) -> dict[str, HeadEntry]:
    """Sanitize each label. Where names collide, one label that is already valid is kept and the others get a hash."""
    name_counts = Counter(fold_name(sanitize_name(label)) for label, _ in labelled_entries.values())
    claimed_names = set()
    entries = {}
    for key in sorted(labelled_entries, key=lambda key: (len(key), key)):
        label, entry = labelled_entries[key]
        name = sanitize_name(label)
        if name_counts[fold_name(name)] > 1:
            if name == label and fold_name(name) not in claimed_names:
                claimed_names.add(fold_name(name))
            else:
                name = append_hash(name, "/".join(key))
        entries[name] = entry
    return dict(sorted(entries.items()))
