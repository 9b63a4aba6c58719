"""The mesh readers that need Blender. Importing this package does not import bpy."""

from pathlib import Path

from nirvis.errors import require_extra
from nirvis.heads.mesh_import.readers import register_mesh_reader
from nirvis.heads.mesh_import.submesh import Submesh
from nirvis.io.paths import PathSandbox

from ..startup import start_blender

SUFFIXES = (".blend", ".fbx", ".glb", ".gltf", ".usd", ".usda", ".usdc", ".usdz")  # as in pyproject.toml's entry points


def read_mesh(path: Path, sandbox: PathSandbox) -> list[Submesh]:
    """Start Blender if necessary, and read `path` with it.

    Raises:
        InputError: bpy is not installed, the file is invalid, or it refers to a file outside `sandbox`.
    """
    require_extra("cycles", f"Reading {path}", "bpy")
    start_blender()
    from .files import read_with_blender

    return read_with_blender(path, sandbox)


def register_mesh_readers() -> None:
    """Register `read_mesh` for `SUFFIXES`. The extension must call this, because it has no entry points."""
    for suffix in SUFFIXES:
        register_mesh_reader(suffix, read_mesh)
