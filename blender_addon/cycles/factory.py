"""The entry point of the Cycles engine. This module can be imported without bpy."""

from nirvis.config.spec import Device
from nirvis.engines import RenderEngine
from nirvis.errors import require_extra

from ..startup import start_blender


def create_cycles_engine(device: Device = "auto", thread_count: int = 0) -> RenderEngine:
    """Start Blender if it is not running, enable `device` in its preferences, and return an engine.

    Raises:
        InputError: bpy is not installed, or `device` is "gpu" and Cycles finds none.
    """
    require_extra("cycles", "Rendering with Cycles", "bpy")
    start_blender()
    from .engine import CyclesEngine
    from .session import select_device

    return CyclesEngine(select_device(device), thread_count)
