"""The files that a mesh refers to, found without Blender."""

import mmap
import os
import re
from pathlib import Path
from urllib.parse import unquote

from nirvis.errors import InputError
from nirvis.io.paths import PathSandbox

from .image_index import IMAGE_SUFFIXES
from .mtl import find_material_files

_SUFFIX_PATTERN = re.compile(
    rf"\.(?:{'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)}|bin|usd[ac]?)\b".encode(), re.IGNORECASE
)
_MAX_FILE_COUNT = 1000
_MAX_REFERENCE_BYTES = 300
_MAX_PLY_HEADER_BYTES = 2**16


def list_dependencies(paths: list[Path], sandbox: PathSandbox) -> list[Path]:
    """Return `paths` and the files that they refer to, directly or indirectly."""
    paths = list(paths)
    for path in paths:  # the list grows during the loop
        if not path.name.lower().endswith((*IMAGE_SUFFIXES, ".bin")) and len(paths) < _MAX_FILE_COUNT:
            paths += [reference for reference in _find_references(path, sandbox) if reference not in paths]
    return paths


def _find_references(path: Path, sandbox: PathSandbox) -> list[Path]:
    """Search the bytes of `path` for file names, which every uncompressed format stores as plain text."""
    try:
        sandbox.validate_file(path)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if path.suffix.lower() == ".obj":
                library_names = [os.fsdecode(name).strip() for name in re.findall(rb"mtllib[ \t]+([^\r\n]+)", data)]
                return find_material_files(path, library_names, sandbox)
            search_end = _MAX_PLY_HEADER_BYTES if path.suffix.lower() == ".ply" else len(data)
            contexts = [
                data[max(match.start() - _MAX_REFERENCE_BYTES, 0) : match.end()]
                for match in _SUFFIX_PATTERN.finditer(data, 0, search_end)
            ][:_MAX_FILE_COUNT]
    except (InputError, OSError):  # reported when the head is loaded
        return []
    strings = [os.fsdecode(re.split(rb'[\0-\x1f"\'@]', context)[-1]).removeprefix("//") for context in contexts]
    # A keyword and its options may precede the file name, which may itself contain spaces.
    references = {unquote(text.split(" ", count)[-1]) for text in strings for count in range(text.count(" ") + 1)}
    return sorted(filter(None, (sandbox.resolve_reference(reference, path.parent) for reference in references)))
