"""The ray tracing pass: for each pixel, its unshadowed lighting and samples of each light's visibility."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.engines.constants import LENS_GLARE_ALBEDO
from nirvis.heads.head import Array, MaterialType

from .bsdf import SpecularAlbedoTable
from .buffers import make_opaque, read_record, upload_floats, write_records
from .geometry import DeviceGeometry, Hit, normalize_vector
from .materials import DeviceMaterials
from .pixels import PixelGrid
from .shading import Shading, compute_glare, compute_shading, expand_channels, reduce_channels
from .shots import FLOOD_INDEX, LIGHT_COUNT, DeviceShots, Light, evaluate_harmonics
from .surfaces import SurfacePoint, SurfaceTracer, compute_lens_reflectance, get_fraction

# A visibility estimate is a pair: the sum of the weights of unblocked rays, and of all rays. Each light has one, the
# residual environment two, and indirect light an unweighted one. An unused pair completes the last packet.
AMBIENT_DIFFUSE_INDEX, AMBIENT_SPECULAR_INDEX, OCCLUSION_INDEX = range(LIGHT_COUNT, LIGHT_COUNT + 3)
VISIBILITY_LENGTH = 2 * (LIGHT_COUNT + 4)
SHADING_LENGTH = 4 * (LIGHT_COUNT + 4)
GUIDE_LENGTH = 8

# These were chosen by the PSNR of generated people against Cycles' reference quality.
_SAMPLES_PER_BOUNCE = 4  # a bounce ray costs as much as three shadow rays
_FLOOD_IMPORTANCE = 0.3  # the flood is near the lens, so few of its rays are blocked
_WEIGHT_BOUNDS = (0.1, 4.0)
_CURVATURE_VARIANCE_GAIN, _MAX_NORMAL_VARIANCE = 0.3, 0.05  # specular antialiasing
_LENS_LIGHT_LEAK = 0.3  # our estimate of the VIS light that reaches the eyes around a lens; the flood passes through it

# Steps of low-discrepancy sequences across pixels and samples, one row for each random dimension: x, y, sample.
_SEQUENCE_STEPS = (
    (0.7548776662, 0.5698402910, 0.0),  # light selection; stratified over the samples instead
    (0.6180339887, 0.4142135624, 0.3819660113),  # point on the light
    (0.3247179572, 0.7320508076, 0.7548776662),
    (0.5698402910, 0.7548776662, 0.25),  # bounce direction
    (0.4142135624, 0.2360679775, 0.3090169944),
    (0.8191725134, 0.6710436067, 0.5497004779),  # opacity
)


@dataclass
class TraceBuffers:
    """One record for each pixel. Lighting is averaged over the samples."""

    shading: mi.Float  # albedo, ambient diffuse, ambient specular, glare, and each light's `Shading.responses`
    visibility: mi.Float
    guides: mi.Float  # mean position and the surface's coverage; mean normal and the skin's coverage
    bounces: mi.Float  # the position that the last bounce ray hit and 1, or zeros
    transmittance: mi.Float  # of the background, in RGB and NIR
    hair_coverage: mi.Float
    depth_sigma: mi.Float  # of the samples that hit a surface, in metres


@dataclass
class _PixelSums:
    shading: list[mi.Vector4f]
    visibility: list[mi.Float]
    position: mi.Vector4f
    normal: mi.Vector4f
    bounce: mi.Vector4f
    transmittance: mi.Vector4f
    hair_count: mi.Float
    squared_height: mi.Float  # along the camera's axis


class PixelTracer:
    def __init__(
        self,
        grid: PixelGrid,
        geometry: DeviceGeometry,
        materials: DeviceMaterials,
        shots: DeviceShots,
        table: SpecularAlbedoTable,
        sample_count: int,
    ) -> None:
        self._grid, self._materials, self._table = grid, materials, table
        self._tracer = SurfaceTracer(geometry, materials, grid.shot)
        self._camera, self._lights = shots.read_camera(grid.shot), shots.read_lights(grid.shot)
        self._flood = shots.read_flood(grid.shot, self._lights[FLOOD_INDEX])
        self._harmonics = shots.read_harmonics(grid.shot)
        self._total_harmonics = [sum(reduce_channels(harmonic)) for harmonic in self._harmonics]
        self._sample_count, self._sample_weight = make_opaque(sample_count), make_opaque(1 / sample_count)
        self._sample_offsets = upload_floats(np.pad(compute_sample_offsets(sample_count), ((0, 0), (0, 2))))

    def trace_pixels(self) -> TraceBuffers:
        index = self._grid.index
        sums = _PixelSums(
            [mi.Vector4f(0) for _ in range(SHADING_LENGTH // 4)],
            [mi.Float(0) for _ in range(VISIBILITY_LENGTH)],
            position=mi.Vector4f(0),
            normal=mi.Vector4f(0),
            bounce=mi.Vector4f(0),
            transmittance=mi.Vector4f(0),
            hair_count=mi.Float(0),
            squared_height=mi.Float(0),
        )
        state = dr.zeros(mi.UInt32, dr.width(index)), sums
        _, sums = dr.while_loop(state, lambda sample, _: sample < self._sample_count, self._add_sample)
        *position, hit_count = sums.position
        *normal, skin_count = sums.normal
        mean_position = mi.Vector3f(*position) / dr.maximum(hit_count, 1)
        mean_height = dr.dot(mean_position, self._camera.back)
        buffers = TraceBuffers(
            write_records([value * self._sample_weight for term in sums.shading for value in term], index),
            write_records(sums.visibility, index),
            write_records(
                [
                    *mean_position,
                    hit_count * self._sample_weight,
                    *normalize_vector(mi.Vector3f(*normal)),
                    skin_count * self._sample_weight,
                ],
                index,
            ),
            write_records(list(sums.bounce), index),
            write_records(list(sums.transmittance * self._sample_weight), index),
            sums.hair_count * self._sample_weight,
            dr.safe_sqrt(sums.squared_height / dr.maximum(hit_count, 1) - dr.square(mean_height)),
        )
        dr.eval(buffers)
        return buffers

    def _add_sample(self, sample: mi.UInt32, sums: _PixelSums) -> tuple[mi.UInt32, _PixelSums]:
        camera, materials, pixel = self._camera, self._materials, mi.Vector2f(self._grid.coordinates)
        randoms = [
            get_fraction(pixel.x * x + pixel.y * y + mi.Float(mi.Int32(sample)) * step + camera.sequence_offset)
            for x, y, step in _SEQUENCE_STEPS
        ]
        direction = camera.compute_direction(pixel + mi.Vector2f(*read_record(self._sample_offsets, sample, 4)[:2]))
        hit, lens_hit = self._tracer.trace_camera_ray(camera.position, direction, randoms[5])
        glare, transmittance = dr.if_stmt(
            (lens_hit, direction),
            lens_hit.is_valid,
            self._shade_lens,
            lambda *_: (mi.Vector4f(0), mi.Vector4f(1)),
        )
        sums.shading[3] += glare
        sums.transmittance += dr.select(hit.is_valid, 0, transmittance)

        def add_surface(sums: _PixelSums) -> _PixelSums:
            point = self._tracer.compute_point(hit, direction)
            lights = self._aim_lights(point.position)
            normals = point.transform_normals(materials.sample_normals(point.part_index, point.uv))
            shading = compute_shading(
                -direction,
                normals,
                materials.sample_albedo(self._grid.shot, point.part_index, point.uv),
                materials.sample_reflectance(point.part_index, point.uv),
                self._compute_normal_variance(point),
                lights,
                self._harmonics,
                self._table,
            )
            lights, shading.responses = _merge_emitters(lights, shading.responses, randoms[2])
            # Most of the light that reaches a surface behind a lens has passed through that lens too.
            weight = transmittance * dr.lerp(transmittance, 1, expand_channels(_LENS_LIGHT_LEAK, 0))
            vis_weight, nir_weight = reduce_channels(weight)
            terms = [
                shading.albedo * weight,
                shading.ambient_diffuse * expand_channels(vis_weight, nir_weight),
                shading.ambient_specular * weight,
                0,
                *(term * mi.Vector4f(vis_weight, nir_weight, vis_weight, nir_weight) for term in shading.responses),
            ]
            sums.shading = [total + term for total, term in zip(sums.shading, terms, strict=True)]
            is_skin = materials.has_type(point.part_index, MaterialType.SKIN)
            sums.hair_count += dr.select(materials.has_type(point.part_index, MaterialType.HAIR), 1, 0)
            sums.position += mi.Vector4f(*point.position, 1)
            sums.squared_height += dr.square(dr.dot(point.position, camera.back))
            sums.normal += mi.Vector4f(*point.smooth_normal, dr.select(is_skin, 1, 0))
            selector = (mi.Float(mi.Int32(sample)) + randoms[0]) * self._sample_weight
            self._sample_shadow(sums, point, lights, shading, [selector, *randoms[1:3], randoms[5]])
            has_bounce = sample % _SAMPLES_PER_BOUNCE == 0
            return dr.if_stmt(
                (sums,), has_bounce, lambda sums: self._sample_bounce(sums, point, randoms[3:]), lambda sums: sums
            )

        return sample + 1, dr.if_stmt((sums,), hit.is_valid, add_surface, lambda sums: sums)

    def _aim_lights(self, position: mi.Vector3f) -> list[Light]:
        """Return the directional lights, followed by each of the flood's emitters as seen from `position`."""
        return [*self._lights[:FLOOD_INDEX], *self._flood.aim_emitters(position)]

    def _shade_lens(self, hit: Hit, direction: mi.Vector3f) -> tuple[mi.Vector4f, mi.Vector4f]:
        """Return the radiance that a lens reflects, and its transmittance."""
        point = self._tracer.compute_point(hit, direction)
        material = self._materials.sample_reflectance(point.part_index, point.uv)
        reflectance = compute_lens_reflectance(dr.dot(direction, point.smooth_normal), material.specular)
        glare = compute_glare(
            -direction,
            point.smooth_normal,
            material,
            self._compute_normal_variance(point),
            self._aim_lights(point.position),
            self._harmonics,
        )
        tint = self._materials.read_tint(self._grid.shot, point.part_index)
        return glare * (reflectance * LENS_GLARE_ALBEDO), (1 - reflectance) * tint

    def _compute_normal_variance(self, point: SurfacePoint) -> mi.Float:
        sample_area = (
            dr.square(self._camera.compute_depth(point.position) / self._camera.focal_px) * self._sample_weight
        )
        return dr.minimum(
            _CURVATURE_VARIANCE_GAIN * point.compute_curvature_squared() * sample_area, _MAX_NORMAL_VARIANCE
        )

    def _sample_shadow(
        self,
        sums: _PixelSums,
        point: SurfacePoint,
        lights: Sequence[Light],
        shading: Shading,
        randoms: Sequence[mi.Float],
    ) -> None:
        """Trace one shadow ray, to a source that is selected in proportion to its unshadowed contribution."""
        contributions = []
        for light, response in zip(lights, shading.responses, strict=True):
            vis, nir = reduce_channels(light.irradiance)
            contributions.append(vis * (response.x + response.z) + nir * (response.y + response.w))
        contributions[FLOOD_INDEX] *= _FLOOD_IMPORTANCE
        contributions += [sum(reduce_channels(term)) for term in (shading.ambient_diffuse, shading.ambient_specular)]
        cones = [(light.direction, light.sin_radius) for light in lights]
        cones += [(shading.normal, mi.Float(1)), (shading.reflection, dr.minimum(shading.alpha, 1))]
        cumulative = list(itertools.accumulate(contributions))
        selected, cone = mi.UInt32(0), cones[0]
        for index in range(1, len(cones)):
            is_past = randoms[0] * cumulative[-1] >= cumulative[index - 1]
            selected, cone = dr.select(is_past, (mi.UInt32(index), cones[index]), (selected, cone))
        axis, sin_radius = cone
        direction = _sample_cone(axis, sin_radius, randoms[1:3])
        # Directions of a large light count by their cosine, relative to the cosine of its center.
        weight = dr.dot(direction, shading.normal) / dr.maximum(dr.dot(axis, shading.normal), 0.3 * sin_radius)
        weight = dr.clip(weight, *_WEIGHT_BOUNDS)
        weight = dr.select(selected < AMBIENT_DIFFUSE_INDEX, weight, self._weigh_ambient(direction, axis))
        is_visible = ~self._tracer.test_shadow_ray(point, direction, randoms[3], mi.Bool(True))
        for index in range(len(cones)):
            _add_visibility(sums, index, dr.select(selected == index, weight, 0), is_visible)

    def _sample_bounce(self, sums: _PixelSums, point: SurfacePoint, randoms: Sequence[mi.Float]) -> _PixelSums:
        """Trace one cosine-distributed ray, for indirect light and the visibility of the residual environment."""
        direction = _sample_cone(point.smooth_normal, mi.Float(1), randoms[:2])
        is_above = dr.dot(direction, point.geometric_normal) > 0  # Cycles ends the other paths
        hit = self._tracer.trace_bounce_ray(point, direction, randoms[2], is_above)
        is_visible = is_above & ~hit.is_valid
        _add_visibility(sums, AMBIENT_DIFFUSE_INDEX, self._weigh_ambient(direction, point.smooth_normal), is_visible)
        _add_visibility(sums, OCCLUSION_INDEX, mi.Float(1), is_visible)
        sums.bounce = dr.select(hit.is_valid, mi.Vector4f(*(point.position + direction * hit.distance), 1), sums.bounce)
        return sums

    def _weigh_ambient(self, direction: mi.Vector3f, axis: mi.Vector3f) -> mi.Float:
        """Return the residual environment's radiance from `direction`, relative to its mean around `axis`."""
        radiance = evaluate_harmonics(self._total_harmonics, direction, 0.0)
        mean_radiance = evaluate_harmonics(self._total_harmonics, axis, 1.0)
        return dr.clip(radiance / (mean_radiance + 1e-9), *_WEIGHT_BOUNDS)


def compute_sample_offsets(sample_count: int) -> Array:
    """Return (sample_count, 2) offsets from a pixel's center: a Hammersley set, scrambled into a rotated grid.

    `sample_count` must be a power of two.
    """
    bit_count = sample_count.bit_length() - 1
    rows = [int(f"{index:0{bit_count}b}"[::-1], 2) ^ (0x5555 % sample_count) for index in range(sample_count)]
    return (np.column_stack([np.arange(sample_count), rows]) + 0.5) / sample_count - 0.5


def _merge_emitters(
    lights: list[Light], responses: list[mi.Vector4f], random: mi.Float
) -> tuple[list[Light], list[mi.Vector4f]]:
    """Return one entry for the flood: the sum of its emitters' responses, and a random emitter for the shadow ray."""
    emitters, direction = lights[FLOOD_INDEX:], lights[FLOOD_INDEX].direction
    for index in range(1, len(emitters)):
        direction = dr.select(random * len(emitters) >= index, emitters[index].direction, direction)
    response = sum(responses[LIGHT_COUNT:], responses[FLOOD_INDEX])
    return [*lights[:FLOOD_INDEX], replace(emitters[0], direction=direction)], [*responses[:FLOOD_INDEX], response]


def _add_visibility(sums: _PixelSums, index: int, weight: mi.Float, is_visible: mi.Bool) -> None:
    sums.visibility[2 * index] += dr.select(is_visible, weight, 0)
    sums.visibility[2 * index + 1] += weight


def _sample_cone(axis: mi.Vector3f, sin_radius: mi.Float, randoms: Sequence[mi.Float]) -> mi.Vector3f:
    """Return a direction within a cone, distributed by its cosine to `axis`."""
    tangent, bitangent = mi.coordinate_system(axis)
    sin_azimuth, cos_azimuth = dr.sincos(dr.two_pi * randoms[1])
    sine = sin_radius * dr.sqrt(randoms[0])
    return axis * dr.safe_sqrt(1 - dr.square(sine)) + (tangent * cos_azimuth + bitangent * sin_azimuth) * sine
