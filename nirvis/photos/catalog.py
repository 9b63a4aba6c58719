"""The photos of a source, with the identity and spectrum of each. Only `read_photo` and `get_bit_depth` open them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from nirvis.config.spec import Spectrum
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.io.layout import LayoutEntry, get_path_spectrum, parse_layout, walk_files
from nirvis.io.lists import has_image_suffix, read_list
from nirvis.io.names import append_hash, sanitize_name
from nirvis.io.paths import PathSandbox, fold_name
from nirvis.io.photo_reader import infer_bit_depth, read_photo

from .path_index import PhotoPathIndex

LIST_SUFFIXES = (".txt", ".csv", ".tsv")
_IDENTITY_LIST_NAME = re.compile(r"identit(y|ies).*\.(txt|csv|tsv)", re.IGNORECASE)
_SIXTEEN_BIT_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".jp2")
_MAX_NAMED_FILES = 5


class PhotoCatalog:
    """The photos at `path`, which is a photo, an identity list or a directory.

    Args:
        confined: Reject files that resolve to outside the directory.
        bit_depth: The bits used in 16-bit files. By default it is inferred for each spectrum.

    Attributes:
        directory: The directory to which all paths are relative.
        files: Every file that is not hidden, in natural order.
        photos: The subset of `files` with the suffix of a photo.

    Raises:
        InputError: `path` does not exist, cannot be listed or contains no photos.
    """

    def __init__(self, path: Path, confined: bool = False, bit_depth: int | None = None) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a photo, a directory of photos or an identity list.")
        is_list = path.is_file() and path.suffix.lower() in LIST_SUFFIXES
        is_single_photo = not (path.is_dir() or is_list)
        self.directory = path if path.is_dir() else path.parent
        self.sandbox = PathSandbox(self.directory if confined and not is_single_photo else None)
        if is_single_photo:
            self.files = self.photos = [PurePosixPath(path.name)]
        else:
            self.files = walk_files(self.directory, self.sandbox.is_allowed)
            # A directory outside the sandbox counts as a photo, so that its identity fails and is not just omitted.
            self.photos = [f for f in self.files if has_image_suffix(f.name) or (self.directory / f).is_dir()]
        if not self.photos:
            example = f" It contains other files, such as {self.files[0]}." if self.files else ""
            raise InputError(f"{self.directory} contains no photos with a suffix such as .jpg or .png.{example}")
        if is_list:
            self._identity_lists = [PurePosixPath(path.name)]
        else:
            self._identity_lists = [file for file in self.files if _IDENTITY_LIST_NAME.fullmatch(file.name)]
        self._is_dataset = any(photo.parts[0] == "identities" for photo in self.photos)
        self._stated_bit_depth = bit_depth
        self._inferred_bit_depths: dict[Spectrum | None, int | None] = {}

    def list_entries(self) -> list[LayoutEntry]:
        """Return an entry for each photo of an identity. Identity names are valid directory names on every system.

        An identity list may name a photo that does not exist; `resolve_path` rejects it.

        Raises:
            InputError: There are several identity lists, or the identity list is invalid.
        """
        if len(self._identity_lists) > 1:
            first, second = (self.directory / file for file in self._identity_lists[:2])
            raise InputError(f"Both {first} and {second} are identity lists. Keep one.")
        if self._identity_lists:
            entries = self._read_identity_list(self._identity_lists[0])
        else:
            # A dataset's preview is not a photo of an identity.
            entries = parse_layout([f for f in self.photos if not self._is_dataset or f.parts[0] == "identities"])
        directory_names = _assign_directory_names({entry.identity for entry in entries})
        return [replace(entry, identity=directory_names[entry.identity]) for entry in entries]

    def list_skipped_files(self, used_files: Collection[PurePosixPath] | None = None) -> dict[str, list[PurePosixPath]]:
        """Return the files that are not used, grouped by reason.

        Args:
            used_files: By default, the photos of `list_entries`. The identity list always counts as used.
        """
        if used_files is None:
            used_files = {entry.relative_path for entry in self.list_entries()}
        photos, skipped_files = set(self.photos), defaultdict(list)
        for file in self.files:
            is_dataset_metadata = self._is_dataset and (file.suffix == ".json" or str(file) == "preview.png")
            if file in used_files or file in self._identity_lists or is_dataset_metadata:
                continue
            if file not in photos:
                skipped_files["not a photo in a supported format"].append(file)
            else:
                skipped_files["not in the identity list" if self._identity_lists else "not in identities/"].append(file)
        return dict(skipped_files)

    def list_warnings(self, used_files: Collection[PurePosixPath] | None = None) -> list[str]:
        """Return one message for each group of `list_skipped_files`. It contains only relative paths."""
        return [format_skipped_files(files, reason) for reason, files in self.list_skipped_files(used_files).items()]

    def resolve_path(self, file: PurePosixPath) -> Path:
        """Return the full path of `file`.

        Raises:
            InputError: `file` is outside the sandbox, is missing or is not a regular file.
        """
        path = self.directory / file
        if not self.sandbox.is_allowed(path):
            raise InputError(f"{path} resolves to outside the photo directory. Copy the photo into the directory.")
        if not path.is_file():
            raise InputError(f"{path} is missing or is not a file. Copy it again.")
        return path

    def get_bit_depth(self, file: PurePosixPath) -> int | None:
        """Return the `bit_depth` with which to decode `file`. It is the same for all photos of a spectrum.

        Raises:
            InputError: The photos of that spectrum appear to have different bit depths.
        """
        if file.suffix.lower() not in _SIXTEEN_BIT_SUFFIXES:
            return None
        if self._stated_bit_depth:
            return self._stated_bit_depth
        spectrum = get_path_spectrum(file)
        if spectrum not in self._inferred_bit_depths:
            candidates = [photo for photo in self.photos if photo.suffix.lower() in _SIXTEEN_BIT_SUFFIXES]
            self._inferred_bit_depths[spectrum] = infer_bit_depth(
                [photo for photo in candidates if get_path_spectrum(photo) == spectrum],
                lambda photo: self.resolve_path(photo).read_bytes(),
            )
        return self._inferred_bit_depths[spectrum]

    def read_photo(self, file: PurePosixPath) -> Array:
        """Return `file` as (H, W, 3) uint8 RGB, or raise InputError."""
        return read_photo(self.resolve_path(file), self.get_bit_depth(file))

    def _read_identity_list(self, list_file: PurePosixPath) -> list[LayoutEntry]:
        path_index = PhotoPathIndex(self.photos)
        labels: dict[PurePosixPath, str] = {}
        for line in read_list(self.resolve_path(list_file)):
            if line.label is None:
                raise InputError(
                    f"{line.origin}: {line} has no label. Add it after the path, or give its column the header label."
                )
            file = path_index.find_photo(str(line), line.origin) or PurePosixPath(str(line))
            if labels.setdefault(file, line.label) != line.label:
                raise InputError(f"{line.origin}: {line} is labelled both {labels[file]} and {line.label}. Keep one.")
        return [LayoutEntry(file, label, file.stem, get_path_spectrum(file)) for file, label in labels.items()]


def format_skipped_files(paths: Sequence[object], reason: str) -> str:
    """Return a warning that gives the number of `paths`, the `reason` and the first few paths."""
    names = ", ".join(map(str, paths[:_MAX_NAMED_FILES]))
    if len(paths) > _MAX_NAMED_FILES:
        names += f" and {len(paths) - _MAX_NAMED_FILES:,} more"
    return f"Skipped {len(paths):,} {'file' if len(paths) == 1 else 'files'} ({reason}): {names}."


def _assign_directory_names(identities: set[str]) -> dict[str, str]:
    """Sanitize `identities`, and append a hash to those that would share a directory on some file system."""
    groups = defaultdict(list)
    for identity in identities:
        groups[fold_name(sanitize_name(identity))].append(identity)
    return {
        identity: append_hash(sanitize_name(identity), identity) if len(group) > 1 else sanitize_name(identity)
        for group in groups.values()
        for identity in group
    }
