"""Directories of face images: which files they contain, and the identity and spectrum that each path implies."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from nirvis.config.spec import SPECTRA, Spectrum
from nirvis.errors import InputError

from .files import translate_read_errors
from .lists import make_natural_sort_key
from .paths import fold_name

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class LayoutEntry:
    relative_path: PurePosixPath
    identity: str
    label: str  # distinguishes the image from the identity's others in the same spectrum
    spectrum: Spectrum | None  # None if no directory is named vis or nir


def walk_directories(
    directory: Path, is_allowed: Callable[[Path], bool] | None = None
) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """Yield the relative path and the file names of `directory` and of each directory under it, in no set order.

    Hidden and system files are omitted. Symbolic links are followed, except into one of their own ancestors. A
    subdirectory for which `is_allowed` returns False is listed as a file.

    Raises:
        InputError: A directory cannot be listed.
    """
    pending: list[tuple[PurePosixPath, tuple[Path, ...]]] = [(PurePosixPath(), ())]
    while pending:
        relative_path, ancestors = pending.pop()
        real_path = Path(os.path.realpath(directory / relative_path))
        if any(ancestor.is_relative_to(real_path) for ancestor in ancestors):
            continue
        with translate_read_errors(directory / relative_path), os.scandir(real_path) as iterator:
            entries = [entry for entry in iterator if entry.name[0] != "." and entry.name not in _SYSTEM_NAMES]
        file_names = []
        for entry in entries:
            # `entry.is_dir` needs no system call, but raises for a link to itself.
            is_directory = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
            if is_directory and (is_allowed is None or is_allowed(Path(entry))):
                pending.append((relative_path / entry.name, (*ancestors, real_path)))
            else:
                file_names.append(entry.name)
        yield relative_path, file_names


def walk_files(directory: Path, is_allowed: Callable[[Path], bool] | None = None) -> list[PurePosixPath]:
    """Return the relative paths of the files that `walk_directories` finds, in natural order."""
    paths = (parent / name for parent, file_names in walk_directories(directory, is_allowed) for name in file_names)
    return sorted(paths, key=lambda path: make_natural_sort_key(str(path)))


def reject_aliased_directories(directories: Iterable[Path]) -> None:
    """Raise an InputError if two of `directories` are the same directory, through a symbolic link."""
    paths_by_real_path: dict[str, Path] = {}
    for path in directories:
        if (other_path := paths_by_real_path.setdefault(os.path.realpath(path), path)) != path:
            raise InputError(
                f"{other_path} and {path} are the same directory, so its images would count twice. "
                "Remove the symbolic link."
            )


def get_directory_spectrum(directory: Path) -> Spectrum | None:
    """Return the spectrum that is the name of `directory`, in any letter case."""
    return get_path_spectrum(PurePosixPath(directory.absolute().name, "image"))


def get_path_spectrum(path: PurePosixPath) -> Spectrum | None:
    """Return the spectrum of the outermost directory of `path` that is named vis or nir, in any letter case."""
    return next((spectrum for part in path.parts[:-1] for spectrum in SPECTRA if part.lower() == spectrum), None)


def parse_layout(paths: Sequence[PurePosixPath]) -> list[LayoutEntry]:
    """Return an entry for each of the relative image `paths`, in their order.

    The identity is the first directory that is not a spectrum and does not enclose all identities. An image without
    such a directory is an identity of its own, named by its stem.
    """
    components = [[*(part for part in path.parts[:-1] if part.lower() not in SPECTRA), path.stem] for path in paths]
    while components and all(len(parts) > 2 and parts[0] == components[0][0] for parts in components):
        components = [parts[1:] for parts in components]
    entries = [
        LayoutEntry(path, parts[0], "_".join(parts[1:] or parts), get_path_spectrum(path))
        for path, parts in zip(paths, components, strict=True)
    ]
    return _merge_case_variants(entries)


def _merge_case_variants(entries: list[LayoutEntry]) -> list[LayoutEntry]:
    """Treat vis/Ann and nir/ann as one identity. Names that also coexist within one spectrum stay distinct."""
    spellings: dict[str, dict[Spectrum | None, set[str]]] = defaultdict(lambda: defaultdict(set))
    for entry in entries:
        spellings[fold_name(entry.identity)][entry.spectrum].add(entry.identity)
    canonical_names = {
        folded_name: min(by_spectrum.get("vis") or set.union(*by_spectrum.values()))
        for folded_name, by_spectrum in spellings.items()
        if all(len(names) == 1 for names in by_spectrum.values())
    }
    return [
        replace(entry, identity=canonical_names.get(fold_name(entry.identity), entry.identity)) for entry in entries
    ]
