"""The cameras and lights of a batch of shots on the device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.config.spec import Spectrum
from nirvis.engines import PreparedShot
from nirvis.engines.constants import FLOOD_EDGE_FRACTION
from nirvis.heads.head import Array
from nirvis.optics.environment_map import MAX_DIRECTIONAL_LIGHTS, EnvironmentMap, compute_texel_directions
from nirvis.optics.lighting import Lighting

from .buffers import read_record, upload_floats

# The key light, the environment's directional lights, and last the flood.
LIGHT_COUNT = MAX_DIRECTIONAL_LIGHTS + 2
FLOOD_INDEX = LIGHT_COUNT - 1
_CHANNELS: dict[Spectrum, list[int]] = {"vis": [0, 1, 2], "nir": [3]}
_CAMERA_LENGTH, _LIGHT_LENGTH, _CONE_LENGTH, _HARMONIC_COUNT = 16, 12, 8, 9


@dataclass
class Camera:
    position: mi.Vector3f
    right: mi.Vector3f
    up: mi.Vector3f
    back: mi.Vector3f
    focal_px: mi.Float
    principal_px: mi.Vector2f
    sequence_offset: mi.Float  # in [0, 1), from the shot's seed

    def compute_direction(self, pixel: mi.Vector2f) -> mi.Vector3f:
        x, y = pixel - self.principal_px
        return dr.normalize(self.right * x - self.up * y - self.back * self.focal_px)

    def compute_depth(self, point: mi.Vector3f) -> mi.Float:
        return dr.dot(self.position - point, self.back)

    def project_point(self, point: mi.Vector3f) -> mi.Vector2f:
        relative = point - self.position
        lateral = mi.Vector2f(dr.dot(relative, self.right), -dr.dot(relative, self.up))
        return lateral * (self.focal_px / self.compute_depth(point)) + self.principal_px


@dataclass
class Light:
    """A uniformly bright disc."""

    direction: mi.Vector3f  # toward the light; for the flood, see `Flood.aim_emitters`
    irradiance: mi.Vector4f  # on a surface that faces the light; for the flood as stored, at 1 m
    sin_radius: mi.Float  # of the disc's angular radius
    horizon_irradiance: mi.Float  # relative, on a surface whose horizon halves the disc
    horizon_linearity: mi.Float  # how that excess decays as the disc leaves the horizon: 0 is quadratic, 1 linear
    alpha_squared: mi.Float  # what the disc's size adds to the α² of a GGX highlight
    inverse_sin_radius: mi.Float
    attenuation: mi.Float | float = 1.0

    def compute_cosine(self, normal: mi.Vector3f) -> mi.Float:
        """Return the clamped cosine to `normal`, averaged over the disc."""
        cosine = dr.dot(normal, self.direction)
        overlap = dr.maximum(1 - dr.abs(cosine) * self.inverse_sin_radius, 0)
        return dr.maximum(cosine, 0) + self.horizon_irradiance * overlap * dr.lerp(overlap, 1, self.horizon_linearity)


@dataclass
class Flood:
    """The number of emitters is compiled into the kernel, so that one emitter costs no loop."""

    light: Light
    emitter_positions: list[mi.Vector3f]
    back: mi.Vector3f  # opposite to the cone's axis
    cos_cone: mi.Float
    edge_scale: mi.Float

    def aim_emitters(self, point: mi.Vector3f) -> list[Light]:
        """Return a light for each emitter, with its direction and attenuation at `point`."""
        lights = []
        for position in self.emitter_positions:
            to_emitter = position - point
            inverse_distance = dr.rsqrt(dr.squared_norm(to_emitter))
            direction = to_emitter * inverse_distance
            edge = dr.clip((dr.dot(direction, self.back) - self.cos_cone) * self.edge_scale, 0, 1)
            attenuation = dr.square(edge * inverse_distance) * (3 - 2 * edge) * (1 / len(self.emitter_positions))
            lights.append(replace(self.light, direction=direction, attenuation=attenuation))
        return lights


class DeviceShots:
    def __init__(self, shots: Sequence[PreparedShot], maps: Sequence[EnvironmentMap]) -> None:
        self._cameras = upload_floats(np.array([_pack_camera(shot) for shot in shots]))
        self._lights = upload_floats(_pack_lights(shots, maps))
        harmonics = [_project_residual(shot, environment) for shot, environment in zip(shots, maps, strict=True)]
        self._harmonics = upload_floats(np.array(harmonics))
        self._cones = upload_floats(np.array([_pack_cone(shot) for shot in shots]))
        positions = np.array([_get_lighting(shot).flood.emitter_positions for shot in shots])
        self._emitters, self._emitter_count = (
            upload_floats(np.pad(positions, ((0, 0), (0, 0), (0, 1)))),
            len(positions[0]),
        )

    def read_camera(self, shot: mi.UInt32) -> Camera:
        values = read_record(self._cameras, shot, _CAMERA_LENGTH)
        position, right, up, back = (mi.Vector3f(*values[start : start + 3]) for start in range(0, 12, 3))
        return Camera(position, right, up, back, values[12], mi.Vector2f(*values[13:15]), values[15])

    def read_lights(self, shot: mi.UInt32) -> list[Light]:
        records = [read_record(self._lights, shot * LIGHT_COUNT + index, _LIGHT_LENGTH) for index in range(LIGHT_COUNT)]
        return [Light(mi.Vector3f(*values[:3]), mi.Vector4f(*values[3:7]), *values[7:]) for values in records]

    def read_harmonics(self, shot: mi.UInt32) -> list[mi.Vector4f]:
        """Return the spherical harmonics of the residual environment, for `evaluate_harmonics`."""
        indices = (shot * _HARMONIC_COUNT + index for index in range(_HARMONIC_COUNT))
        return [dr.gather(mi.Vector4f, self._harmonics, index) for index in indices]

    def read_flood(self, shot: mi.UInt32, light: Light) -> Flood:
        """Return the flood whose entry in `read_lights` is `light`."""
        indices = (shot * self._emitter_count + index for index in range(self._emitter_count))
        positions = [mi.Vector3f(*read_record(self._emitters, index, 4)[:3]) for index in indices]
        values = read_record(self._cones, shot, _CONE_LENGTH)
        return Flood(light, positions, mi.Vector3f(*values[:3]), *values[3:5])


def evaluate_harmonics(harmonics: Sequence[mi.Vector4f], direction: mi.Vector3f, blur: mi.Float | float) -> mi.Vector4f:
    """Return the radiance from `direction`, blurred from not at all (0) to a cosine lobe (1).

    A cosine lobe scales the bands by 1, 2/3 and 1/4 (Ramamoorthi and Hanrahan, 2001).
    """
    terms = [harmonic * basis for harmonic, basis in zip(harmonics, _compute_basis(*direction), strict=True)]
    return dr.maximum(terms[0] + sum(terms[1:4]) * (1 - blur / 3) + sum(terms[4:]) * (1 - 0.75 * blur), 0)


def _compute_basis(x: mi.Float | Array, y: mi.Float | Array, z: mi.Float | Array) -> list:
    """Return the first nine real spherical harmonics, not normalized."""
    return [x * 0 + 1, x, y, z, x * y, y * z, x * z, x * x - y * y, 3 * z * z - 1]


_BASIS_NORMS = np.array([1, 3, 3, 3, 15, 15, 15, 15 / 4, 5 / 4]) / (4 * np.pi)  # 1 over the integral of each square


def get_channel_matrix(shot: PreparedShot) -> Array:
    """Return the (4, 3) matrix from the environment's RGB to RGB and NIR. A spectrum that is not requested is black."""
    matrix = np.zeros((4, 3))
    for spectrum, lighting in shot.lighting.items():
        channels = _CHANNELS[spectrum]
        matrix[channels] = lighting.color_matrix[: len(channels)]
    return matrix


def get_environment_rotation(shot: PreparedShot) -> Array:
    return _get_lighting(shot).environment_to_head


def _get_lighting(shot: PreparedShot) -> Lighting:
    """Return the lighting of any spectrum, for the geometry that they share."""
    return next(iter(shot.lighting.values()))


def _pack_cone(shot: PreparedShot) -> list[float]:
    flood = _get_lighting(shot).flood
    cos_cone = math.cos(math.radians(flood.cone_deg) / 2)
    return [*flood.axes[:, 2], cos_cone, 1 / (1 - cos_cone) / FLOOD_EDGE_FRACTION, 0, 0, 0]


def _pack_camera(shot: PreparedShot) -> list[float]:
    camera, sequence_offset = shot.camera, shot.shot.seed % 2**16 / 2**16
    return [*camera.position, *camera.axes.T.ravel(), camera.focal_px, *camera.principal_px, sequence_offset]


def _pack_lights(shots: Sequence[PreparedShot], maps: Sequence[EnvironmentMap]) -> Array:
    records = np.zeros((len(shots), LIGHT_COUNT, _LIGHT_LENGTH))
    radii = np.zeros(records.shape[:2])
    for shot, environment, record, radius in zip(shots, maps, records, radii, strict=True):
        lights = environment.directional_lights
        used = slice(1, 1 + len(lights.angles))
        record[used, :3] = lights.directions @ get_environment_rotation(shot).T
        record[used, 3:7] = lights.irradiance @ get_channel_matrix(shot).T
        radius[used] = lights.angles / 2
        for spectrum, lighting in shot.lighting.items():
            key, channels = lighting.key_light, np.add(_CHANNELS[spectrum], 3)
            record[0, :3], radius[0] = key.directions[0], key.angles[0] / 2
            record[0, channels] = key.irradiance[0, : len(channels)]
            record[FLOOD_INDEX, channels] = lighting.flood_intensity
        radius[FLOOD_INDEX] = _get_lighting(shot).flood.radius_m / shot.shot.distance_m
    radii = np.clip(radii, 1e-3, np.pi / 2)
    sines = np.sin(radii)
    horizon = (radii - sines * np.cos(radii)) / (np.pi * sines**2)
    linearity = np.clip(2 - sines / (2 * horizon), 0, 1)  # makes the slope continuous at the horizon
    records[..., 7:] = np.stack([sines, horizon, linearity, np.tan(radii / 2) ** 2, 1 / sines], axis=-1)
    return records


def _project_residual(shot: PreparedShot, environment: EnvironmentMap) -> Array:
    """Return the (9, 4) spherical harmonics of the residual map, in the head's frame."""
    directions, solid_angles = compute_texel_directions(*environment.residual.shape[:2])
    basis = np.array(_compute_basis(*(get_environment_rotation(shot) @ directions.T)))
    coefficients = (basis * solid_angles) @ environment.residual.reshape(-1, 3)
    return _BASIS_NORMS[:, None] * coefficients @ get_channel_matrix(shot).T
