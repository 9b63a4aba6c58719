"""Starting Blender as a Python module. Call `start_blender` before anything imports bpy."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from nirvis.errors import require_extra


def start_blender() -> None:
    """Import bpy with a temporary user profile and an empty scene. Do nothing if bpy is already imported.

    Raises:
        InputError: bpy is not installed.
    """
    if sys.modules.get("bpy"):
        return
    require_extra("cycles", "Blender", "bpy")
    # In the user's profile, their extensions' wheels would shadow nirvis's, and a factory reset would delete them.
    profile_directory = os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="nirvis-")
    atexit.register(shutil.rmtree, profile_directory, ignore_errors=True)
    # A child inherits `sys.path` from a parent that imported bpy, and there Blender's scripts shadow the bpy module.
    sys.path[:] = [entry for entry in sys.path if not Path(entry, "bpy", "ops.py").exists()]
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
