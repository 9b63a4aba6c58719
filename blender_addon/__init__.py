"""The Blender extension, and all code that needs bpy: the Cycles engine, the mesh readers and the sidebar.

The sidebar is imported only on registration, so that importing this package does not start Blender.
"""

from types import ModuleType

_registered_modules: list[ModuleType] = []


def register() -> None:
    """Register the sidebar, or only a request to restart if an upgrade replaced libraries that are already loaded."""
    from . import restart_notice

    module: ModuleType = restart_notice
    if not restart_notice.is_restart_required():
        from . import ui

        module = ui
    module.register()
    _registered_modules.append(module)


def unregister() -> None:
    _registered_modules.pop().unregister()
