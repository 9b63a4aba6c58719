"""Fixtures for the checks that test_extension.py runs in an environment with only bpy and pytest."""

from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def installed_extension():
    import addon_utils
    import bpy
    from sidebar_driver import ADDON_NAME, CONFIG

    assert not any(map(find_spec, ("nirvis", "blender_addon", "render_worker", "cv2", "OpenEXR", "PIL", "filelock")))
    assert bpy.ops.extensions.package_install_files(filepath=CONFIG["zip"], repo="user_default") == {"FINISHED"}
    assert ADDON_NAME in bpy.context.preferences.addons
    yield
    addon_utils.disable(ADDON_NAME)  # bpy hangs on exit while a panel is registered


@pytest.fixture(autouse=True)
def factory_scene(installed_extension, capfd):
    """Start each check from Blender's default scene, and fail it if a traceback was printed."""
    import bpy
    from sidebar_driver import import_ui_module

    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.context.preferences.system.use_online_access = False
    yield
    import_ui_module("tasks").stop_all_tasks()
    assert "Traceback" not in "".join(capfd.readouterr())
