"""Mesh files and saved heads as a source of identities."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from nirvis.dataset.origins import compute_geometry_key, get_saved_origin_keys
from nirvis.errors import InputError
from nirvis.heads.head import Head, MaterialType
from nirvis.heads.saved import ARRAYS_FILE_NAME, load_saved_head, read_saved_origin
from nirvis.io.files import hash_file, translate_read_errors
from nirvis.io.paths import MAX_FILE_BYTES, PathSandbox
from nirvis.photos.catalog import format_skipped_files

from .assembly import assemble_head
from .catalog import SAVED_HEAD_FILE_NAME, Catalog
from .dependencies import list_dependencies
from .gltf_writer import read_glb_origin
from .image_index import IMAGE_SUFFIXES, ImageIndex
from .mesh_versions import MESH_SUFFIXES, HeadEntry
from .naming import tokenize_name
from .overrides import read_overrides
from .readers import read_mesh
from .submesh import Submesh

_MAX_LISTED_NAMES = 5
# Besides meshes and images: materials (FFHQ-UV spells it .mlt), glTF buffers, overrides, licences and READMEs.
_KNOWN_SUFFIXES = (*MESH_SUFFIXES, *IMAGE_SUFFIXES, ".mtl", ".mlt", ".bin", ".toml", ".txt", ".md", "")


class MeshSource:
    """The heads in a mesh file, a saved head, or a directory tree of either.

    Args:
        path: The file or directory.
        root: If given, no file outside this directory is read.
        lenient: If True, a mesh in which no face is found is loaded with a warning instead of being rejected.
    """

    def __init__(self, path: Path, root: Path | None = None, lenient: bool = False) -> None:
        self._sandbox, self._lenient = PathSandbox(root), lenient
        self._catalog = Catalog(path, self._sandbox)
        self._image_index = ImageIndex(self._catalog)
        self._geometry_keys: dict[str, str] = {}

    def list_names(self) -> Sequence[str]:
        return list(self._catalog.entries)

    def list_warnings(self) -> list[str]:
        return [format_skipped_files(paths, reason) for reason, paths in self.list_skipped_files().items()]

    def list_skipped_files(self) -> dict[str, list[str]]:
        """Return the relative paths of the files in the directory that are skipped, by reason. No mesh is opened."""
        paths = self._catalog.list_files()
        entries = self._catalog.entries.values()
        used_paths = {path for entry in entries for path in (entry.mesh_path, *entry.part_paths)}
        skipped_paths = {
            "other versions of a head": [
                path for path in paths if path.suffix.lower() in MESH_SUFFIXES and path not in used_paths
            ],
            "not a mesh or texture in a supported format": [
                path for path in paths if path.suffix.lower() not in _KNOWN_SUFFIXES
            ],
        }
        return {
            reason: [path.relative_to(self._catalog.path).as_posix() for path in paths]
            for reason, paths in skipped_paths.items()
            if paths
        }

    def get_mesh_path(self, name: str) -> Path:
        """Return the main mesh file of the head `name`, or the JSON file of a saved head."""
        return self._get_entry(name).mesh_path

    def list_files(self, name: str) -> list[Path]:
        """Return the meshes, overrides and materials of the head `name`, and every image that may be its texture."""
        entry = self._get_entry(name)
        if entry.mesh_path.name == SAVED_HEAD_FILE_NAME:
            return [entry.mesh_path, entry.mesh_path.with_name(ARRAYS_FILE_NAME)]
        roots = [entry.mesh_path, *entry.part_paths, *filter(None, [entry.overrides_path])]
        paths = list_dependencies(roots, self._sandbox) + self._image_index.list_images(entry)
        return list(filter(self._sandbox.is_allowed, dict.fromkeys(paths)))

    def compute_fingerprint(self, name: str) -> str:
        """Return the SHA-256 of the names and contents of `list_files(name)`."""
        digests = set()
        for path in self.list_files(name):
            with contextlib.suppress(InputError, OSError):  # reported by `load_head`
                if self._sandbox.is_allowed(path) and path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
                    digests.add(os.fsencode(path.name) + hash_file(path))
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    def get_origin_keys(self, name: str) -> set[str]:
        """Return the keys that identify the person. A saved head has those of the source that it was saved from."""
        path = self.get_mesh_path(name)
        if path.name == SAVED_HEAD_FILE_NAME:
            if keys := get_saved_origin_keys(read_saved_origin(path.parent, self._sandbox)):
                return keys
            skin_parts = (part for part in self.load_head(name).parts if part.material_type is MaterialType.SKIN)
            return {compute_geometry_key([part.mesh.vertices for part in skin_parts])}
        if name not in self._geometry_keys:
            with translate_read_errors(path):
                self._read_main_mesh(name)
        # The glTF copy of a saved head may have been moved out of its directory.
        origin = read_glb_origin(path) if path.suffix.lower() == ".glb" else None
        return {self._geometry_keys[name], *get_saved_origin_keys(origin)}

    def load_head(self, name: str, texel_mm: float | None = None) -> Head:
        """Load the head `name`.

        Args:
            name: One of `list_names()`.
            texel_mm: The finest detail required. Larger textures are downsampled and denser meshes are decimated.
                None keeps all detail.

        Raises:
            InputError: A file is missing or invalid, or the mesh contains no face.
        """
        entry = self._get_entry(name)
        with translate_read_errors(entry.mesh_path):
            if entry.mesh_path.name == SAVED_HEAD_FILE_NAME:
                return dataclasses.replace(self._load_saved_head(entry.mesh_path.parent), name=name)
            overrides = dataclasses.replace(read_overrides(entry.overrides_path, self._sandbox), lenient=self._lenient)
            submeshes = self._read_main_mesh(name)
            for path in entry.part_paths:
                submeshes += self._read_part_mesh(path, entry.person)
            image_paths = self._image_index.list_images(entry)
            head = assemble_head(submeshes, entry.mesh_path, image_paths, overrides, self._sandbox, texel_mm)
        notes = [f"Mesh: {', '.join(path.name for path in (entry.mesh_path, *entry.part_paths))}."]
        if entry.unused_paths:
            unused_names = _format_names([path.name for path in entry.unused_paths])
            notes.append(f"Unused versions of the same person: {unused_names}")
        return dataclasses.replace(
            head,
            name=name,
            notes=_replace_unprintable([*notes, *head.notes]),
            warnings=_replace_unprintable(head.warnings),
        )

    def _get_entry(self, name: str) -> HeadEntry:
        if name not in self._catalog.entries:
            raise InputError(f"{self._catalog.path} no longer contains the head {name}. Restore its files.")
        return self._catalog.entries[name]

    def _load_saved_head(self, directory: Path) -> Head:
        head = load_saved_head(directory, self._sandbox)
        saved_size = (read_saved_origin(directory, self._sandbox) or {}).get("size")
        return dataclasses.replace(head, detail_size=saved_size if isinstance(saved_size, int) else None)

    def _read_main_mesh(self, name: str) -> list[Submesh]:
        submeshes = read_mesh(self.get_mesh_path(name), self._sandbox)
        vertex_arrays = {id(submesh.vertices): submesh.vertices for submesh in submeshes}
        self._geometry_keys[name] = compute_geometry_key(list(vertex_arrays.values()))
        return submeshes

    def _read_part_mesh(self, path: Path, person: str) -> list[Submesh]:
        """Read a file of eyeballs, teeth or hair. Its name is appended to each submesh's, for classification."""
        part_name = path.stem.replace(person, "")
        if "ball" in tokenize_name(part_name):  # FFHQ-UV's L_ball.obj and R_ball.obj
            part_name += " eye"
        submeshes = read_mesh(path, self._sandbox)
        return [dataclasses.replace(submesh, name=f"{submesh.name} {part_name}") for submesh in submeshes]


def load_single_head(path: Path, texel_mm: float | None = None) -> Head:
    """Load the only head at `path`, a file or a directory, as `MeshSource.load_head` does.

    Raises:
        InputError: `path` contains no head or several, or the head is invalid.
    """
    source = MeshSource(path)
    names = source.list_names()
    if len(names) > 1:
        raise InputError(f"{path} contains {len(names)} heads ({_format_names(names)}). Specify the path of one.")
    return dataclasses.replace(source.load_head(names[0], texel_mm), name=names[0])


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")


def _replace_unprintable(messages: Iterable[str]) -> tuple[str, ...]:
    """Names in messages come from files in any encoding, and may contain terminal control codes."""
    return tuple("".join(char if char.isprintable() else "?" for char in message) for message in messages)
