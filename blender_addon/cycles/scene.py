"""A Blender scene that shows one head in any shot and spectrum, for the engine and for the sidebar's viewport."""

import bpy
import numpy as np

from nirvis.config.quality import QUALITY_PRESETS
from nirvis.config.spec import Spec, Spectrum
from nirvis.engines import PreparedHead, PreparedShot, prepare_head, prepare_shot
from nirvis.engines.constants import NEAR_CLIP_M
from nirvis.heads.head import Array, Head
from nirvis.optics.camera import PinholeCamera
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.sampling.shots import Shot

from . import session
from .head import BlenderHead
from .lights import LightRig, make_transform_matrix


class CyclesScene:
    """Creates and updates the camera, the lights and the head in `scene`, which should be empty."""

    def __init__(self, scene: bpy.types.Scene, spec: Spec, environments: EnvironmentLibrary) -> None:
        self.scene, self.spec, self.environments = scene, spec, environments
        self.preset = QUALITY_PRESETS[spec.quality]
        self.blender_head: BlenderHead | None = None
        session.configure_scene(scene, spec.image_shape, self.preset)
        self.lights = LightRig(scene, environments, self.preset.is_reference)
        self.camera = scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
        self.camera.data.clip_start = NEAR_CLIP_M
        scene.collection.objects.link(self.camera)

    def load_head(self, head: Head) -> None:
        """Prepare `head` for the current spec, and replace the loaded head with it."""
        self.load_prepared_head(prepare_head(head, self.spec))

    def load_prepared_head(self, prepared_head: PreparedHead) -> None:
        """Replace the loaded head with one that was prepared for the current spec."""
        self._unload_head()
        self.blender_head = BlenderHead(self.scene, prepared_head)

    def update_spec(self, spec: Spec, environments: EnvironmentLibrary) -> None:
        """Rebuild only what `spec` changes. If it needs another head or texture resolution, also call `load_head`."""
        preset = QUALITY_PRESETS[spec.quality]
        if (preset, spec.image_shape, spec.camera.framing) != (
            self.preset,
            self.spec.image_shape,
            self.spec.camera.framing,
        ):
            session.configure_scene(self.scene, spec.image_shape, preset)
        if (environments, preset.is_reference) != (self.environments, self.preset.is_reference):
            self.lights.remove_data_blocks()
            self.lights = LightRig(self.scene, environments, preset.is_reference)
        self.spec, self.environments, self.preset = spec, environments, preset
        if self.blender_head:
            self.blender_head.update_spec(spec)
        self._invalidate_image_cache()

    def show_shot(self, shot: Shot, spectrum: Spectrum) -> None:
        """Prepare `shot` for the loaded head, and apply it to the scene."""
        prepared_shot = prepare_shot(self.blender_head.prepared_head, shot, self.environments, (spectrum,))
        self._show_prepared_shot(prepared_shot, spectrum)

    def render_image(self, prepared_shot: PreparedShot, spectrum: Spectrum) -> Array:
        """Return the loaded head's linear radiance: (H, W, 3) in VIS and (H, W) in NIR."""
        self._show_prepared_shot(prepared_shot, spectrum)
        sample_count = self.preset.get_sample_count(self.blender_head.head, spectrum)
        image = session.render_scene(self.scene, sample_count, prepared_shot.shot.seed)
        return image if spectrum == "vis" else image.mean(axis=2)

    def close(self) -> None:
        """Remove every data block that this object created."""
        self._unload_head()
        self.lights.remove_data_blocks()
        bpy.data.batch_remove([self.camera, self.camera.data])

    def _show_prepared_shot(self, prepared_shot: PreparedShot, spectrum: Spectrum) -> None:
        shot, camera = prepared_shot.shot, prepared_shot.camera
        self.blender_head.show_appearance(shot.look, spectrum, prepared_shot.pupil_albedo, prepared_shot.flood_fraction)
        self.lights.show_lighting(shot.lights.environment, prepared_shot.lighting[spectrum])
        self._set_camera(camera)

    def _unload_head(self) -> None:
        if self.blender_head:
            self.blender_head.remove_data_blocks()
            self.blender_head = None
        self._invalidate_image_cache()

    def _invalidate_image_cache(self) -> None:
        """Cycles caches images by memory address, so a new image at a freed address would get the old pixels."""
        self.scene.render.use_persistent_data = False
        self.scene.render.use_persistent_data = True

    def _set_camera(self, camera: PinholeCamera) -> None:
        self.camera.matrix_world = make_transform_matrix(camera.axes, camera.position)
        if camera.height:  # the undistorted image of a frame has another shape for each lens
            self.scene.render.resolution_y, self.scene.render.resolution_x = camera.shape
        camera_data = self.camera.data
        camera_data.sensor_fit = "HORIZONTAL"
        camera_data.lens = camera.focal_px / camera.size * camera_data.sensor_width
        offset_right, offset_down = (camera.principal_px + 0.5 - np.array(camera.shape[::-1]) / 2) / camera.size
        camera_data.shift_x, camera_data.shift_y = -offset_right, offset_down
