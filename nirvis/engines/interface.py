"""The `RenderEngine` protocol, and the lookup of engines by name."""

import functools
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions, entry_points
from importlib.util import find_spec
from typing import Protocol

from nirvis.config.spec import Device, EngineName, Spec, Spectrum
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.optics.environments import EnvironmentLibrary

from .prepared import PreparedHead, PreparedShot

# Each entry point is a function (device: Device, thread_count: int) -> RenderEngine.
ENTRY_POINT_GROUP = "nirvis.engines"
_ENGINE_DISTRIBUTIONS = {"batch": "mitsuba", "cycles": "bpy"}


class RenderEngine(Protocol):
    """Renders linear images. A process keeps one engine for all of its heads and specs. It is not thread-safe."""

    name: EngineName
    device: str  # "CPU", or a description of the GPU, as `shots.json` records it

    def render_shots(
        self, prepared_head: PreparedHead, prepared_shots: Iterable[PreparedShot], environments: EnvironmentLibrary
    ) -> Iterator[dict[Spectrum, Array]]:
        """Yield the images of each shot, in order. The caller may stop iterating at any point.

        An image depends only on its head and shot: never on the other shots, earlier calls or the thread count.

        Args:
            prepared_head: The head and the spec.
            prepared_shots: Shots prepared for this head.
            environments: The library that contains each shot's environment map.

        Yields:
            Linear float32 radiance for each spectrum in the shot's `lighting`: (H, W, 3) in VIS and (H, W) in NIR.
        """

    def set_thread_count(self, thread_count: int) -> None:
        """Use `thread_count` CPU threads from the next image on, or one for each core if it is 0."""

    def close(self) -> None:
        """Release the engine's resources. The engine cannot be used afterward."""


def create_engine(name: str = "cycles", device: Device = "auto", thread_count: int = 0) -> RenderEngine:
    """Create the engine that is registered as `name` in the entry-point group `nirvis.engines`.

    Args:
        name: The engine's name.
        device: "cpu", "gpu", or "auto" for a GPU if there is one.
        thread_count: Number of CPU threads, or 0 for one for each core.

    Raises:
        InputError: No engine has this name, its dependencies are not installed, or `device` is "gpu" and there is none.
    """
    factories = entry_points(group=ENTRY_POINT_GROUP)
    if name not in factories.names:
        installed_names = ", ".join(sorted(factories.names)) or "none; install nirvis with pip to register them"
        raise InputError(f"There is no render engine named {name!r}. Installed engines: {installed_names}.")
    return factories[name].load()(device, thread_count)


def resolve_engine(spec: Spec, device: Device = "auto") -> EngineName:
    """Return the engine that renders `spec` on this machine.

    An explicit `spec.engine` is returned unchecked. "auto" gives Cycles for the reference quality. Otherwise it gives
    the batch engine if that can run on `device`, and else Cycles if bpy is installed.

    Raises:
        InputError: `spec.engine` is "auto" and neither engine can run. The message says what to install for batch.
    """
    if spec.engine != "auto":
        return spec.engine
    if spec.quality == "reference" or "batch" not in entry_points(group=ENTRY_POINT_GROUP).names:
        return "cycles"
    from .batch.device import check_backend  # it imports Dr.Jit, which takes 0.2 s

    try:
        check_backend(device)
    except InputError:
        if sys.modules.get("bpy") or find_spec("bpy"):
            return "cycles"
        raise
    return "batch"


def get_engine_version(name: EngineName) -> str | None:
    """Return the version of the engine's library, Mitsuba or Blender, without importing it. None if it is missing."""
    if name == "cycles" and (bpy := sys.modules.get("bpy")):  # inside Blender, bpy has no package metadata
        return ".".join(map(str, bpy.app.version))
    return _get_distribution_version(_ENGINE_DISTRIBUTIONS[name])


@functools.cache
def _get_distribution_version(name: str) -> str | None:
    return next((distribution.version for distribution in distributions(name=name)), None)
