"""Validation and import of glTF files."""

import logging
import re
import tempfile
from pathlib import Path
from typing import Any

import bpy

from nirvis.errors import InputError
from nirvis.heads.mesh_import.gltf_files import get_uri_path, read_gltf_document
from nirvis.heads.mesh_import.submesh import validate_mesh_size
from nirvis.io.paths import PathSandbox

from .gltf_compression import COMPRESSION_EXTENSIONS, write_decompressed_gltf


def import_gltf(path: Path, sandbox: PathSandbox) -> None:
    """Import the .gltf or .glb file `path` into the current scene.

    Raises:
        InputError: The file is too large, refers to a file outside `sandbox`, or requires an unsupported extension.
    """
    document = read_gltf_document(path)
    for item in (*document.get("buffers", ()), *document.get("images", ())):
        if uri_path := get_uri_path(item, path):
            sandbox.require_allowed(uri_path, path)
    primitives = [primitive for mesh in document.get("meshes", ()) for primitive in mesh["primitives"]]
    position_indices = {primitive["attributes"].get("POSITION") for primitive in primitives} - {None}
    validate_mesh_size(path, sum(document["accessors"][index]["count"] for index in position_indices))

    # The Blender application decompresses meshes itself, but the bpy wheels omit the libraries that it uses.
    application: Any = bpy.app
    with tempfile.TemporaryDirectory() as directory:
        import_path = path
        if application.module and COMPRESSION_EXTENSIONS.intersection(document.get("extensionsUsed", ())):
            import_path = write_decompressed_gltf(document, path, Path(directory))
        try:
            _run_importer(import_path)
        except RuntimeError as error:
            if match := re.search(r"Extension (\w+) is not available", str(error)):
                raise InputError(
                    f"{path} requires the glTF extension {match[1]}, which Blender {bpy.app.version_string} does not "
                    "support. Export it without that extension."
                ) from None
            raise


def _run_importer(path: Path) -> None:
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        bpy.ops.import_scene.gltf(filepath=str(path), import_pack_images=False, disable_bone_shape=True)
    finally:
        logging.disable(previous_level)
