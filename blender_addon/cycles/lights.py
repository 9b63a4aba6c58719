"""The world shader and the lights.

Cycles takes about a second to rebuild a world's importance map, so only the reference quality uses one. At other
qualities the world emits the environment's residual map, and sun lights replace its bright regions.
"""

import math
from typing import Literal

import bpy
from mathutils import Matrix, Vector

from nirvis.config.spec import SPECTRA
from nirvis.engines.constants import FLOOD_EDGE_FRACTION
from nirvis.heads.head import Array
from nirvis.optics.background import WALL_RANGE
from nirvis.optics.environment_map import MAX_DIRECTIONAL_LIGHTS, DirectionalLights
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.optics.lighting import Lighting

from .nodes import NodeTreeBuilder, create_image

_MAX_CACHED_MAPS, _MAX_CACHED_REFERENCE_MAPS = 8, 2  # reference maps have their full resolution
# Node labels of the world's two branches: for lighting, and for camera rays. Saved .blend files contain them.
_WORLD_BRANCHES = ("Light", "Backdrop")


class LightRig:
    """The world, the flood and the sun lights of a scene."""

    def __init__(self, scene: bpy.types.Scene, environments: EnvironmentLibrary, is_reference: bool) -> None:
        self._environments, self._is_reference = environments, is_reference
        self._image_cache: dict[str, tuple[bpy.types.Image, ...]] = {}  # least recently used first
        self.world = scene.world = _create_world(is_reference)
        self._scene, self.emitters = scene, [_create_light(scene, "Flood", "SPOT")]
        sun_count = 1 if is_reference else 1 + MAX_DIRECTIONAL_LIGHTS  # one is the key light
        self.sun_lights = [_create_light(scene, f"Sun {index + 1}", "SUN") for index in range(sun_count)]

    def show_lighting(self, environment: str, lighting: Lighting) -> None:
        """Apply `lighting` with the map named `environment`."""
        self._set_environment(environment)
        nodes = self.world.node_tree.nodes
        rotation = Matrix(lighting.environment_to_head.T.tolist()).to_euler()
        for branch, gain in zip(_WORLD_BRANCHES, (lighting.residual_gain, lighting.background_gain), strict=True):
            nodes[branch].texture_mapping.rotation = rotation
            nodes[f"{branch}: VIS tint"].inputs[1].default_value = lighting.color_matrix.diagonal().tolist()
            nodes[f"{branch}: NIR level"].inputs[1].default_value = lighting.color_matrix[0].tolist()
            nodes[f"{branch}: VIS (0) or NIR (1)"].inputs[0].default_value = SPECTRA.index(lighting.spectrum)
            nodes[f"{branch}: strength"].inputs["Strength"].default_value = gain
        if wall := nodes.get("Wall"):  # a world that the user edited is kept, and may predate these nodes
            wall.inputs["Strength"].default_value = lighting.wall.level
            nodes["Wall: red + median"].inputs[1].default_value = lighting.wall.median_red
        _set_sun_lights(self.sun_lights, lighting.directional_lights)
        self._set_flood(lighting)

    def remove_data_blocks(self) -> None:
        """Remove the lights, the world and its images."""
        lights = [*self.emitters, *self.sun_lights]
        images = [image for cached_images in self._image_cache.values() for image in cached_images]
        bpy.data.batch_remove([*lights, *(light.data for light in lights), self.world, *images])

    def _set_flood(self, lighting: Lighting) -> None:
        flood, count = lighting.flood, len(lighting.flood.emitter_positions)
        while len(self.emitters) < count:
            self.emitters.append(_create_light(self._scene, f"Flood {len(self.emitters) + 1}", "SPOT"))
        while len(self.emitters) > count:
            emitter = self.emitters.pop()
            bpy.data.batch_remove([emitter, emitter.data])
        for emitter, position in zip(self.emitters, flood.emitter_positions, strict=True):
            emitter.matrix_world = make_transform_matrix(flood.axes, position)
            spot = emitter.data
            spot.energy, spot.shadow_soft_size = 4 * math.pi * lighting.flood_intensity / count, flood.radius_m
            spot.spot_size, spot.spot_blend = math.radians(flood.cone_deg), FLOOD_EDGE_FRACTION

    def _set_environment(self, name: str) -> None:
        images = self._image_cache.pop(name) if name in self._image_cache else self._create_images(name)
        self._image_cache[name] = images
        for branch, image in zip(_WORLD_BRANCHES, (images[-1], images[0]), strict=True):
            self.world.node_tree.nodes[branch].image = image
        # Eviction comes last: Cycles caches images by address, and a new image could reuse a freed one's.
        if len(self._image_cache) > (_MAX_CACHED_REFERENCE_MAPS if self._is_reference else _MAX_CACHED_MAPS):
            bpy.data.batch_remove(self._image_cache.pop(next(iter(self._image_cache))))

    def _create_images(self, name: str) -> tuple[bpy.types.Image, ...]:
        """Return the background and the residual, or at the reference quality one image that serves as both."""
        if self._is_reference:
            radiance_maps = [self._environments.read_radiance(name)]
        else:
            environment_map = self._environments.load_map(name)
            radiance_maps = [environment_map.background, environment_map.residual]
        return tuple(create_image(name, radiance, is_radiance=True) for radiance in radiance_maps)


def make_transform_matrix(axes: Array, position: Array) -> Matrix:
    """Return the 4x4 matrix of an object with the (3, 3) `axes` as columns, at the (3,) `position`."""
    return Matrix.Translation(position.tolist()) @ Matrix(axes.tolist()).to_4x4()


def _create_world(is_reference: bool) -> bpy.types.World:
    world = bpy.data.worlds.new("nirvis")
    world.cycles.sampling_method = "AUTOMATIC" if is_reference else "NONE"
    builder = NodeTreeBuilder(world)
    shaders = []
    for row, branch in zip((0, 2), _WORLD_BRANCHES, strict=True):
        # The texture's own mapping rotates it. A Mapping node would recompute the rotation for every ray.
        radiance = {0: builder.add_node("TexEnvironment", branch, (0, row), {}).outputs[0]}
        vis = builder.add_node("VectorMath", f"{branch}: VIS tint", (1, row), radiance, operation="MULTIPLY")
        nir = builder.add_node("VectorMath", f"{branch}: NIR level", (1, row + 1), radiance, operation="DOT_PRODUCT")
        switch_inputs = {1: vis.outputs["Vector"], 2: nir.outputs["Value"]}
        color = builder.add_node("MixRGB", f"{branch}: VIS (0) or NIR (1)", (2, row), switch_inputs).outputs[0]
        shaders.append(builder.add_node("Background", f"{branch}: strength", (3, row), {"Color": color}).outputs[0])
    shaders[1] = _add_wall(builder, radiance[0], shaders[1])
    is_camera_ray = builder.add_node("LightPath", "Camera ray", (3, -1.5), {}).outputs["Is Camera Ray"]
    mix_inputs = {0: is_camera_ray, 1: shaders[0], 2: shaders[1]}
    surface = builder.add_node("MixShader", "Light or backdrop", (4, 1), mix_inputs).outputs[0]
    builder.add_node("OutputWorld", "Output", (5, 1), {"Surface": surface})
    return world


def _add_wall(
    builder: NodeTreeBuilder, radiance: bpy.types.NodeSocket, background: bpy.types.NodeSocket
) -> bpy.types.NodeSocket:
    """Return the shader `background` plus `Wall.compute_radiance` of the environment map's `radiance`."""
    red = builder.add_node("SeparateXYZ", "Wall: red", (0, 4), {0: radiance}).outputs[0]
    total = builder.add_node("Math", "Wall: red + median", (1, 4), {0: red}, operation="ADD").outputs[0]
    fraction = builder.add_node("Math", "Wall: fraction", (2, 4), {0: red, 1: total}, operation="DIVIDE").outputs[0]
    range_inputs = {0: fraction, 1: WALL_RANGE[1] - WALL_RANGE[0], 2: WALL_RANGE[0]}
    color = builder.add_node("Math", "Wall: contrast", (3, 4), range_inputs, operation="MULTIPLY_ADD").outputs[0]
    wall = builder.add_node("Background", "Wall", (4, 4), {"Color": color}).outputs[0]
    return builder.add_node("AddShader", "Backdrop and wall", (4, 2.5), {0: background, 1: wall}).outputs[0]


def _create_light(scene: bpy.types.Scene, name: str, light_type: Literal["SPOT", "SUN"]) -> bpy.types.Object:
    light = bpy.data.objects.new(name, bpy.data.lights.new(name, light_type))
    light.rotation_mode, light.visible_camera = "QUATERNION", False
    scene.collection.objects.link(light)
    return light


def _set_sun_lights(sun_lights: list[bpy.types.Object], lights: DirectionalLights) -> None:
    """Unused lights get zero energy. Hiding them would reorder Cycles' lights and change the noise of later shots."""
    for index, sun in enumerate(sun_lights):
        energy = sun.data.energy = float(lights.irradiance[index].max()) if index < len(lights.angles) else 0.0
        if energy:
            sun.location = direction = Vector(lights.directions[index].tolist())
            sun.rotation_quaternion = direction.to_track_quat("Z", "Y")
            sun.data.color, sun.data.angle = (lights.irradiance[index] / energy).tolist(), lights.angles[index]
