import pytest

from blender_addon.startup import start_blender
from tests.support.head_exports import ExportStyle, make_export_head


@pytest.fixture
def bpy():
    start_blender()
    import bpy

    return bpy


@pytest.fixture(scope="session")
def anna():
    """The skin and the eyeballs of one generated person."""
    return make_export_head("anna", ExportStyle())
