"""Resolution of the paths that input files refer to, optionally confined to one directory."""

import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nirvis.errors import InputError

MAX_FILE_BYTES = 2**30
_MAX_REFERENCE_COMPONENTS = 32
_GIT_LFS_SIGNATURE = b"version https://git-lfs"


def fold_name(name: str) -> str:
    """Normalize the letter case and the Unicode composition of a file name, as Windows and macOS do to compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def parse_portable_path(text: str) -> PurePosixPath:
    """Parse a path that may be quoted and may use backslashes as separators."""
    return PurePosixPath(text.strip().strip('"').replace("\\", "/").replace("\0", ""))


@dataclass(frozen=True)
class PathSandbox:
    """The set of readable files: those under `root` once symbolic links are resolved, or all if `root` is None."""

    root: Path | None = None

    def is_allowed(self, path: Path) -> bool:
        return self.root is None or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def require_allowed(self, path: Path, referrer: Path) -> None:
        """Raise InputError if `path`, which `referrer` refers to, is outside the sandbox."""
        if not self.is_allowed(path):
            raise InputError(
                f'{referrer} refers to "{path.name}", which is outside the input directory. Move that file into it.'
            )

    def validate_file(self, path: Path) -> None:
        """Check `path` before it is parsed.

        Raises:
            InputError: `path` is outside the sandbox, is not a regular file, is empty, is a Git LFS pointer, or is
                larger than `MAX_FILE_BYTES`.
        """
        self.require_allowed(path, path.parent)
        if not path.is_file():
            raise InputError(f"{path} is missing or is not a regular file. Copy it again.")
        with path.open("rb") as file:
            signature = file.read(len(_GIT_LFS_SIGNATURE))
        if not signature:
            raise InputError(f"{path} is empty. Export or copy it again.")
        if signature == _GIT_LFS_SIGNATURE:
            raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run git lfs pull.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} is {size / 2**30:.1f} GiB, and the limit is 1 GiB. Decimate or downsample it.")

    def resolve_reference(self, reference: str, directory: Path) -> Path | None:
        """Return the allowed file that `reference` names relative to `directory`, ignoring letter case, or None.

        A reference is often a path on its author's machine, so leading components are dropped until the rest exists.
        """
        path = parse_portable_path(reference)
        components = path.parts[-_MAX_REFERENCE_COMPONENTS:]
        candidates: list[Path | None] = [Path(path)] if path.is_absolute() else []
        for start in range(path.is_absolute(), len(components)):
            candidates.append(self._join_ignoring_case(directory, components[start:]))
        for candidate in filter(None, candidates):
            if self.is_allowed(candidate) and os.path.isfile(candidate):  # noqa: PTH113 (pathlib raises on long names)
                return candidate
        return None

    def _join_ignoring_case(self, path: Path, components: tuple[str, ...]) -> Path | None:
        for component in components:
            if not self.is_allowed(path) or not os.path.isdir(path):  # noqa: PTH112 (pathlib raises on long names)
                return None
            if not os.path.lexists(path / component):
                matches = (entry.name for entry in path.iterdir() if fold_name(entry.name) == fold_name(component))
                component = min(matches, default=component)
            path = path / component
        return path
