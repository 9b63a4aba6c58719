"""The `RenderEngine` that renders with Cycles."""

from collections.abc import Iterable, Iterator

import bpy

from nirvis.config.spec import EngineName, Spectrum
from nirvis.engines import PreparedHead, PreparedShot
from nirvis.heads.head import Array
from nirvis.optics.environments import EnvironmentLibrary

from .scene import CyclesScene
from .session import set_device


class CyclesEngine:
    """Renders in a private Blender scene, which it reuses for consecutive heads. See `RenderEngine`."""

    name: EngineName = "cycles"

    def __init__(self, device: str = "CPU", thread_count: int = 0) -> None:
        """`device` is "CPU", or any other label for the GPUs that are enabled in Blender's preferences."""
        self.device = device
        self._scene = bpy.data.scenes.new("nirvis engine")
        self._cycles_scene: CyclesScene | None = None
        self.set_thread_count(thread_count)

    def render_shots(
        self, prepared_head: PreparedHead, prepared_shots: Iterable[PreparedShot], environments: EnvironmentLibrary
    ) -> Iterator[dict[Spectrum, Array]]:
        for prepared_shot in prepared_shots:
            # For each shot, because the caller may render another head while this generator is suspended.
            cycles_scene = self._update_scene(prepared_head, environments)
            yield {spectrum: cycles_scene.render_image(prepared_shot, spectrum) for spectrum in prepared_shot.lighting}

    def set_thread_count(self, thread_count: int) -> None:
        set_device(self._scene, self.device, thread_count)

    def close(self) -> None:
        self._clear_scene()
        bpy.data.scenes.remove(self._scene)

    def _update_scene(self, prepared_head: PreparedHead, environments: EnvironmentLibrary) -> CyclesScene:
        spec, cycles_scene = prepared_head.spec, self._cycles_scene
        if cycles_scene:
            is_loaded = cycles_scene.blender_head is not None and cycles_scene.blender_head.head is prepared_head.head
            if cycles_scene.spec == spec and cycles_scene.environments is environments:
                if not is_loaded:
                    cycles_scene.load_prepared_head(prepared_head)
                return cycles_scene
            if is_loaded:
                cycles_scene.update_spec(spec, environments)
                return cycles_scene
        self._clear_scene()
        cycles_scene = self._cycles_scene = CyclesScene(self._scene, spec, environments)
        cycles_scene.load_prepared_head(prepared_head)
        return cycles_scene

    def _clear_scene(self) -> None:
        cycles_scene, self._cycles_scene = self._cycles_scene, None
        if cycles_scene:
            cycles_scene.close()
