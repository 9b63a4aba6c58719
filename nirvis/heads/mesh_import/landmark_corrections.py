"""Storage of the landmarks that a user has corrected."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.override_files import OVERRIDES_FILE_NAME
from nirvis.heads.saved import load_saved_head, read_saved_origin, save_head
from nirvis.io.files import write_atomic
from nirvis.io.paths import PathSandbox

from .catalog import SAVED_HEAD_FILE_NAME, Catalog
from .overrides import get_mesh_overrides_path, read_overrides
from .transforms import transform_points

_LANDMARKS_KEY_PATTERN = re.compile(r"(?ims)^[ \t]*landmarks\s*=\s*\[(?:#[^\n]*|\[[^\]]*\]|[^\[\]#])*+\][ \t]*\n?")


def write_landmarks(mesh_path: Path, landmarks: Array) -> Path:
    """Store (5, 3) `landmarks`, in file coordinates, in the overrides of `mesh_path` or in the saved head.

    Other keys and comments are preserved.

    Returns:
        The path of the file that was written.

    Raises:
        InputError: The existing overrides are invalid.
    """
    sandbox = PathSandbox()
    entry = next(iter(Catalog(mesh_path, sandbox).entries.values()))
    if entry.mesh_path.name == SAVED_HEAD_FILE_NAME:
        directory = entry.mesh_path.parent
        head = load_saved_head(directory, sandbox)
        file_to_head = np.linalg.inv(head.attributes.get("to_file", np.eye(4)))
        head = dataclasses.replace(head, landmarks=transform_points(file_to_head, landmarks).astype(np.float32))
        save_head(head, directory, read_saved_origin(directory, sandbox))
        return entry.mesh_path

    read_overrides(entry.overrides_path, sandbox)  # an invalid file must not be edited
    text = entry.overrides_path.read_text(encoding="utf-8-sig") if entry.overrides_path else ""
    if entry.shares_directory or entry.unused_paths:
        path = get_mesh_overrides_path(entry.mesh_path)
    else:
        path = entry.overrides_path or entry.mesh_path.with_name(OVERRIDES_FILE_NAME)
    rows = "".join(f"    [{', '.join(f'{value:.9g}' for value in point)}],\n" for point in landmarks)
    write_atomic(path, f"landmarks = [\n{rows}]\n{_LANDMARKS_KEY_PATTERN.sub('', text)}".encode())
    return path
