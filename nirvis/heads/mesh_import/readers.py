"""Selection of a mesh reader by file suffix.

OBJ and PLY are built in. Other readers are entry points of the group `nirvis.mesh_readers`, named by suffix.
"""

from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path

from nirvis.errors import InputError
from nirvis.io.paths import PathSandbox

from .obj import read_obj
from .ply import read_ply
from .submesh import Submesh

type MeshReader = Callable[[Path, PathSandbox], list[Submesh]]

ENTRY_POINT_GROUP = "nirvis.mesh_readers"

_readers: dict[str, MeshReader] = {".obj": read_obj, ".ply": read_ply}


def register_mesh_reader(suffix: str, reader: MeshReader) -> None:
    """Use `reader` for files that end in `suffix`, such as ".glb". Blender extensions cannot declare entry points."""
    _readers[suffix] = reader


def read_mesh(path: Path, sandbox: PathSandbox) -> list[Submesh]:
    """Read the submeshes of `path`.

    Raises:
        InputError: No reader is installed for the format, the file is invalid, or it refers to a file outside
            `sandbox`.
    """
    sandbox.validate_file(path)
    suffix = path.suffix.lower()
    if suffix in _readers:
        return _readers[suffix](path, sandbox)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=suffix.removeprefix(".")):
        return entry_point.load()(path, sandbox)
    raise InputError(f"{path} has the suffix {suffix!r}, for which no mesh reader is installed. Export it as OBJ.")
