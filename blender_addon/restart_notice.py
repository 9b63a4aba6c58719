"""The panel that replaces the sidebar between an upgrade and the next start of Blender.

On an upgrade, Blender replaces the files of the bundled wheels but unloads only the extension's own modules. The new
sidebar would run against the old libraries, and a compiled library cannot be reloaded.
"""

import runpy
import sys

import bpy

# The module that declares each bundled library's version, and the variable that contains it.
_VERSION_VARIABLES = {"nirvis.version": "VERSION", "cv2.version": "opencv_version", "PIL._version": "__version__"}


class RestartPanel(bpy.types.Panel):
    bl_idname, bl_label = "NIRVIS_PT_restart", "nirvis"
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "nirvis"

    def draw(self, _: bpy.types.Context) -> None:
        self.layout.label(text="nirvis was upgraded.", icon="INFO")
        self.layout.label(text="Restart Blender to use it.", icon="BLANK1")


def is_restart_required() -> bool:
    """Return True if the loaded version of a bundled library differs from its version on disk."""
    return any(
        getattr(module, variable) != runpy.run_path(str(module.__file__))[variable]
        for module_name, variable in _VERSION_VARIABLES.items()
        if (module := sys.modules.get(module_name))
    )


def register() -> None:
    bpy.utils.register_class(RestartPanel)


def unregister() -> None:
    bpy.utils.unregister_class(RestartPanel)
