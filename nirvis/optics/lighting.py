"""The lights of a shot in one spectrum, in the head's frame, scaled so that the face's irradiance is about π."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nirvis.config.quality import QUALITY_PRESETS
from nirvis.config.spec import Spec, Spectrum
from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.sampling.shots import Condition, Shot

from .background import Wall, build_wall
from .camera import PinholeCamera, make_axis_rotation
from .environment_map import DirectionalLights, EnvironmentMap
from .environments import infer_light_kind
from .flood import Flood, build_flood
from .spectra import compute_nir_to_red_ratio

# The numeric constants in this module are our own choices.
# A directional light below this fraction of the total is folded into the residual: sampling it mostly adds noise.
_MIN_LIGHT_FRACTION = {"vis": 0.005, "nir": 0.02}
_MAX_RESIDUAL_BOOST = 20  # limits `residual_gain` if the residual is nearly black
_COLOR_CAST_EXPONENT = 0.25  # white balance removes the rest of an environment's color cast
_MIN_CHANNEL_FRACTION = 0.05  # of the luminance; limits the gain on a channel that an environment lacks
_OMNIDIRECTIONAL_WEIGHT = 0.03  # keeps the exposure finite if the environment is black behind the camera
_WORLD_CAMERA_DIRECTION = np.array([0.0, -1.0, 0.0])  # from the head toward the camera


@dataclass(frozen=True, eq=False)
class Lighting:
    """All light sources of one image. The irradiance of the directional lights already includes `color_matrix`."""

    spectrum: Spectrum
    environment_to_head: Array  # (3, 3) rotation of directions
    color_matrix: Array  # (3, 3) from the environment map's RGB to radiance; in NIR its rows are equal
    residual_gain: float  # on the residual map; compensates for the directional lights that were culled
    directional_lights: DirectionalLights  # the key light and the environment's; at the reference quality, only the key
    key_light: DirectionalLights  # the key light alone, never culled, for engines that use the complete environment map
    flood: Flood
    flood_intensity: float  # irradiance of all emitters at 1 m
    # Camera rays that miss the person see the environment times `background_gain`, plus `wall`. Both are for NIR only.
    background_gain: float
    wall: Wall


def compute_lighting(
    shot: Shot, spectra: Iterable[Spectrum], environment_map: EnvironmentMap, camera: PinholeCamera, spec: Spec
) -> dict[Spectrum, Lighting]:
    """Return the lights of `shot` in each of `spectra`, given the shot's environment map and camera."""
    key, world_to_head = shot.lights.key, shot.world_to_head
    environment_to_world = make_axis_rotation(2, shot.lights.rotation_deg)
    environment_to_head = world_to_head @ environment_to_world
    flood = build_flood(shot, camera, spec)

    # Directions are in the environment's frame until `transform_lights`.
    camera_direction = environment_to_world.T @ _WORLD_CAMERA_DIRECTION
    residual_irradiance = environment_map.compute_residual_irradiance(camera_direction)
    face_irradiance = residual_irradiance + environment_map.directional_lights.compute_irradiance(camera_direction)
    face_irradiance += _OMNIDIRECTIONAL_WEIGHT * environment_map.power
    color_cast = np.maximum(face_irradiance / (face_irradiance @ LUMINANCE_WEIGHTS), _MIN_CHANNEL_FRACTION)
    channel_gains = color_cast ** (_COLOR_CAST_EXPONENT - 1) * shot.lights.tint

    azimuth, elevation = make_axis_rotation(2, key.azimuth_deg), make_axis_rotation(0, -key.elevation_deg)
    key_direction = environment_to_world.T @ azimuth @ elevation @ _WORLD_CAMERA_DIRECTION
    key_irradiance = key.ratio * (face_irradiance * channel_gains @ LUMINANCE_WEIGHTS) / channel_gains
    key_light = DirectionalLights(key_direction[None], key_irradiance[None], np.radians([key.angle_deg]))
    ambient_irradiance = (face_irradiance + key_irradiance * max(key_direction @ camera_direction, 0)) * channel_gains

    all_lights = key_light.concatenate_lights(environment_map.directional_lights)
    cosines = all_lights.directions @ camera_direction
    visibility, frontal_cosines = _estimate_visibility(cosines), np.maximum(cosines, 0)

    def compute_spectrum_lighting(spectrum: Spectrum) -> Lighting:
        color_matrix, flood_irradiance = _compute_color_and_flood(
            shot, spectrum, channel_gains, ambient_irradiance, spec
        )
        lights, residual_gain = key_light, 1.0
        if not QUALITY_PRESETS[spec.quality].is_reference:
            channel_weights = LUMINANCE_WEIGHTS @ color_matrix
            luminances = all_lights.irradiance @ channel_weights
            importance = luminances * visibility
            keep_mask = importance > _MIN_LIGHT_FRACTION[spectrum] * (importance.sum() + flood_irradiance)
            culled_luminance = (~keep_mask * frontal_cosines) @ luminances
            residual_luminance = max(
                residual_irradiance @ channel_weights, culled_luminance / _MAX_RESIDUAL_BOOST, 1e-9
            )
            residual_gain += culled_luminance / residual_luminance
            lights = all_lights.select_lights(keep_mask)
        wall_level = shot.lights.nir_background_level if spectrum == "nir" else 0.0
        return Lighting(
            spectrum=spectrum,
            environment_to_head=environment_to_head,
            color_matrix=color_matrix,
            residual_gain=float(residual_gain),
            directional_lights=lights.transform_lights(environment_to_head, color_matrix),
            key_light=key_light.transform_lights(environment_to_head, color_matrix),
            flood=flood,
            flood_intensity=flood_irradiance * shot.distance_m**2,
            background_gain=shot.lights.nir_background_gain if spectrum == "nir" else 1.0,
            wall=build_wall(wall_level, environment_map, environment_to_head, camera),
        )

    return {spectrum: compute_spectrum_lighting(spectrum) for spectrum in spectra}


def get_ambient_nir_ratio(environment: str, spec: Spec, condition: Condition = "any") -> float:
    """Return the ratio of NIR to red light for the map named `environment`. The paper's model uses 1."""
    if spec.nir_model == "paper":
        return 1.0
    kind = infer_light_kind(environment) if spec.ambient.kind == "auto" else spec.ambient.kind
    if condition == "sunlight":
        kind = "daylight"
    elif condition == "night" and kind == "daylight":
        kind = "led"
    return compute_nir_to_red_ratio(kind, spec.wavelength_nm)


def _estimate_visibility(cosines: Array) -> Array:
    """Return a heuristic weight of each light from the cosine of its angle to the camera. A rim light gets 0.1."""
    return 0.1 + 0.9 * ((1 + cosines) / 2) ** 1.5


def _compute_color_and_flood(
    shot: Shot, spectrum: Spectrum, channel_gains: Array, ambient_irradiance: Array, spec: Spec
) -> tuple[Array, float]:
    """Return `Lighting.color_matrix` and the flood's irradiance on the face.

    `ambient_irradiance` is the (3,) RGB irradiance on the face after `channel_gains`.
    """
    ambient_luminance = ambient_irradiance @ LUMINANCE_WEIGHTS
    vis_matrix = np.diag(channel_gains * np.pi / ambient_luminance)
    if spectrum == "vis":
        return vis_matrix, 0.0
    if not spec.transform.light:
        return np.array([LUMINANCE_WEIGHTS @ vis_matrix] * 3), 0.0
    flood_ratio = shot.lights.flood_ratio * spec.flood.power
    ambient_ratio = get_ambient_nir_ratio(shot.lights.environment, spec, shot.lights.condition)
    scale = np.pi / (flood_ratio + ambient_ratio)
    ambient_red = max(ambient_irradiance[0], _MIN_CHANNEL_FRACTION * ambient_luminance)
    return np.array([[ambient_ratio * scale * channel_gains[0] / ambient_red, 0, 0]] * 3), flood_ratio * scale
