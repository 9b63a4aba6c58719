"""The interface of render engines.

An engine computes light transport only. Textures, cameras and lights are prepared before it, and the sensor model is
applied after it, so every engine shares them.
"""

from .interface import RenderEngine, create_engine, get_engine_version, resolve_engine
from .prepared import PreparedHead, PreparedShot, prepare_head, prepare_shot

__all__ = [
    "PreparedHead",
    "PreparedShot",
    "RenderEngine",
    "create_engine",
    "get_engine_version",
    "prepare_head",
    "prepare_shot",
    "resolve_engine",
]
