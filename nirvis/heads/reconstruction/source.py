"""Photos as a source of heads. Only reconstruction needs the face models, so it is imported on first use."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from nirvis.config.spec import Spec
from nirvis.dataset.origins import compute_photo_key
from nirvis.errors import InputError
from nirvis.heads.head import Array, Head
from nirvis.heads.override_files import OVERRIDES_FILE_NAME
from nirvis.io.files import hash_file
from nirvis.io.paths import fold_name
from nirvis.photos.catalog import PhotoCatalog, format_skipped_files

if TYPE_CHECKING:
    from nirvis.pipeline.renderer import Renderer

    from .assembly import Reconstruction

MAX_PHOTOS_PER_IDENTITY = 40  # bounds the time spent on face detection


class PhotoSource:
    """Heads reconstructed from VIS photos, one for each identity. It implements `HeadSource`.

    Args:
        path: A photo, a directory of photos or of identities, or an identity list. No file outside its directory
            is read.
        bit_depth: The number of bits used in 16-bit files. By default it is inferred.

    Raises:
        InputError: `path` is missing or invalid, or has no VIS photos.
    """

    def __init__(self, path: Path, bit_depth: int | None = None) -> None:
        self._catalog = PhotoCatalog(path, confined=True, bit_depth=bit_depth)
        self._bit_depth = bit_depth
        files_by_name = defaultdict(list)
        self._nir_files: list[PurePosixPath] = []
        for entry in self._catalog.list_entries():
            if entry.spectrum == "nir":
                self._nir_files.append(entry.relative_path)
            else:
                files_by_name[entry.identity].append(entry.relative_path)
        if not files_by_name:
            raise InputError(f"{path} contains only NIR photos, but reconstruction needs VIS photos. Add them.")
        self._files_by_name: dict[str, list[PurePosixPath]] = dict(files_by_name)
        self._override_files = _find_override_files(self._catalog, self._files_by_name)
        self._last_loaded: dict[str, Reconstruction] = {}  # at most one entry, for `render_preview_tiles`

    def list_names(self) -> Sequence[str]:
        return list(self._files_by_name)

    def list_warnings(self) -> list[str]:
        """Return one message for each reason for which files are skipped."""
        return [format_skipped_files(files, reason) for reason, files in self.list_skipped_files().items()]

    def list_skipped_files(self) -> dict[str, list[str]]:
        """Return the relative paths of the files that are not used, grouped by reason."""
        excess_files = [file for files in self._files_by_name.values() for file in files[MAX_PHOTOS_PER_IDENTITY:]]
        used_files = {file for files in self._files_by_name.values() for file in files}
        used_files.update(self._nir_files, *self._override_files.values())
        unmatched_files = [file for file in self._catalog.files if _is_override_file(file) and file not in used_files]
        groups = self._catalog.list_skipped_files(used_files.union(unmatched_files)) | {
            f"it is neither in one person's directory nor named like ann.{OVERRIDES_FILE_NAME}": unmatched_files,
            "heads are reconstructed from VIS photos only": self._nir_files,
            f"only the first {MAX_PHOTOS_PER_IDENTITY} photos of an identity are considered": excess_files,
        }
        return {reason: list(map(str, files)) for reason, files in groups.items() if files}

    def compute_fingerprint(self, name: str) -> str:
        """Return a hash of the photos that the head `name` is built from, its overrides and any stated depth."""
        digest = hashlib.sha256(f"bit_depth={self._bit_depth}".encode() if self._bit_depth else b"")
        for file in self._files_by_name[name][:MAX_PHOTOS_PER_IDENTITY] + self._override_files.get(name, []):
            try:
                digest.update(hash_file(self._catalog.resolve_path(file)))
            except InputError:  # `load_head` reports the cause
                digest.update(b"unread")
        return digest.hexdigest()

    def get_origin_keys(self, name: str) -> set[str]:
        """Return a key for every readable VIS photo of `name`, including those that reconstruction does not use."""
        keys = set()
        for file in self._files_by_name[name]:
            with contextlib.suppress(InputError):
                keys.add(compute_photo_key(self._catalog.resolve_path(file)))
        return keys

    def load_head(self, name: str, texel_mm: float | None = None) -> Head:
        """Return the head of `reconstruct(name, texel_mm)`."""
        self._last_loaded = {name: self.reconstruct(name, texel_mm)}
        return self._last_loaded[name].head

    def reconstruct(self, name: str, texel_mm: float | None = None) -> "Reconstruction":
        """Return the head `name` with its fitted shape and pose. Its textures need no detail finer than `texel_mm`.

        Raises:
            InputError: None of its photos is usable, its `head.toml` is invalid, or the face models are unavailable.
        """
        from .overrides import NO_OVERRIDES, read_person_overrides
        from .selection import reconstruct_from_files

        paths = [self._catalog.resolve_path(file) for file in self._override_files.get(name, [])]
        if len(paths) > 1:
            raise InputError(f"Both {paths[0]} and {paths[1]} apply to {name}. Keep one.")
        overrides = read_person_overrides(paths[0], self._catalog.sandbox) if paths else NO_OVERRIDES
        files = self._files_by_name[name][:MAX_PHOTOS_PER_IDENTITY]
        return reconstruct_from_files(self._catalog, files, texel_mm, overrides)

    def render_preview_tiles(self, name: str, renderer: "Renderer", spec: Spec) -> list[Array]:
        """Return three images with the same framing: the photo, and VIS and NIR renders of the head in its pose."""
        from nirvis.comparison.photo_matching import make_shot_from_pose, warp_portrait_to_camera

        result = self._last_loaded.get(name) or self.reconstruct(name)
        (pair,) = renderer.render_shots(result.head, spec, [make_shot_from_pose(result.pose)])
        photo = warp_portrait_to_camera(result.portrait, result.pose, result.shape, pair.camera)
        return [photo, pair.images["vis"], pair.images["nir"]]


def _is_override_file(file: PurePosixPath) -> bool:
    return fold_name(file.name).endswith(OVERRIDES_FILE_NAME)


def _find_override_files(
    catalog: PhotoCatalog, files_by_name: Mapping[str, list[PurePosixPath]]
) -> dict[str, list[PurePosixPath]]:
    """Return each identity's `<name>.head.toml` and `<photo>.head.toml`, and any `head.toml` beside only its photos."""
    candidates = [file for file in catalog.files if _is_override_file(file)]
    if len(catalog.files) == 1:  # a single photo, whose directory is not listed
        candidates = [
            file
            for file in [catalog.files[0].with_suffix(f".{OVERRIDES_FILE_NAME}")]
            if (catalog.directory / file).exists()
        ]
    owners: defaultdict[str, set[str]] = defaultdict(set)
    for name, files in files_by_name.items() if candidates else ():
        paths = {directory / OVERRIDES_FILE_NAME for file in files for directory in file.parents}
        paths |= {path.with_name(f"{name}.{OVERRIDES_FILE_NAME}") for path in paths}
        paths |= {file.with_suffix(f".{OVERRIDES_FILE_NAME}") for file in files}
        for path in paths:
            owners[fold_name(str(path))].add(name)
    override_files = defaultdict(list)
    for file in candidates:
        if len(names := owners[fold_name(str(file))]) == 1:
            override_files[min(names)].append(file)
    return dict(override_files)
