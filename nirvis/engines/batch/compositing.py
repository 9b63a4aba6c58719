"""The screen-space passes: filtered visibility, indirect light and subsurface scattering."""

from __future__ import annotations

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.heads.head import Array
from nirvis.optics.spectra import (
    BLUE_NM,
    GREEN_NM,
    RED_NM,
    SUBSURFACE_FRACTION,
    compute_skin_nir_albedo,
    get_scatter_distance_mm,
)

from .buffers import read_record, upload_floats, write_records
from .pixels import PixelGrid
from .shading import expand_channels, reduce_channels
from .shots import FLOOD_INDEX, DeviceShots
from .tracing import (
    AMBIENT_DIFFUSE_INDEX,
    AMBIENT_SPECULAR_INDEX,
    GUIDE_LENGTH,
    OCCLUSION_INDEX,
    SHADING_LENGTH,
    VISIBILITY_LENGTH,
    TraceBuffers,
)

# These were chosen by the PSNR of generated people and a scan against Cycles' reference quality.
_FILTER_RADIUS_PX = 2
_LIGHT_FALLOFFS = (0.25, 0.8)  # the weight of the adjacent pixel, for a point light and for a large one
_WIDEST_FILTER_SIN_RADIUS = 0.25
_FLOOD_FALLOFF = 0.6
_DISTANCE_PENALTY = 0.02  # for each pixel² of distance between two surface points
_DEPTH_RANGE_SIGMAS = 1.5  # a pixel spans this many σ of its samples' depths, less the 2 px that a slope explains
# Where a light has few rays, its visibility tends to a prior. Such a light is mostly behind the surface.
_PRIOR_WEIGHT, _FLOOD_PRIOR_WEIGHT, _LIGHT_PRIOR = 0.004, 0.25, 0.2
_DEPTH_TOLERANCE_PX = 4.0  # a bounce hit further than this behind a pixel's surface is hidden from the camera
_HIDDEN_RADIANCE_FRACTION = 0.2  # a hidden point's radiance, relative to that of the point that it lights
# NIR also passes through the nose and the lids, which screen-space scattering cannot see.
_VIS_BOUNCE_GAIN, _NIR_SKIN_BOUNCE_GAIN = 0.85, 1.25
_SCATTER_TAP_COUNT = 16
_SCATTER_GAP_M = 0.007  # a tap counts half if it is this much further away than it would be on a plane

_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass
class _Guide:
    position: mi.Vector3f
    coverage: mi.Float
    normal: mi.Vector3f
    skin_coverage: mi.Float


class Compositor:
    def __init__(self, grid: PixelGrid, shots: DeviceShots, buffers: TraceBuffers, scatter_taps: Array) -> None:
        self._grid, self._buffers = grid, buffers
        self._camera, self._lights = shots.read_camera(grid.shot), shots.read_lights(grid.shot)
        self._guide = self._read_guide(grid.index)
        self._pixel_size_m = self._camera.compute_depth(self._guide.position) / self._camera.focal_px
        self._depth_range_m = dr.maximum(_DEPTH_RANGE_SIGMAS * buffers.depth_sigma - 2 * self._pixel_size_m, 0)
        self._scatter_taps = upload_floats(scatter_taps)

    def composite_pixels(self) -> mi.Float:
        """Return the RGB and NIR radiance of each pixel, without the background."""
        index = self._grid.index
        rows = write_records(self._filter_visibility(self._buffers.visibility, mi.Vector2i(1, 0)), index)
        dr.eval(rows)
        direct = write_records(self._compute_direct_light(self._filter_visibility(rows, mi.Vector2i(0, 1))), index)
        dr.eval(direct)
        sources = write_records([*read_record(direct, index * 4, 4), *self._look_up_bounce(direct)], index)
        dr.eval(sources)
        irradiance, bounce = self._scatter_light(sources)
        specular = dr.gather(mi.Vector4f, direct, index * 4 + 1)
        occlusion = read_record(direct, index * 4 + 3, 4)[0]
        albedo = dr.gather(mi.Vector4f, self._buffers.shading, index * (SHADING_LENGTH // 4))
        bounce *= occlusion * expand_channels(
            _VIS_BOUNCE_GAIN, dr.lerp(1, _NIR_SKIN_BOUNCE_GAIN, self._guide.skin_coverage)
        )
        return write_records(list(albedo * (irradiance + bounce) + specular), index)

    def _read_guide(self, index: mi.UInt32) -> _Guide:
        values = read_record(self._buffers.guides, index, GUIDE_LENGTH)
        return _Guide(mi.Vector3f(*values[:3]), values[3], mi.Vector3f(*values[4:7]), values[7])

    def _compute_offset(self, neighbor: _Guide) -> mi.Vector3f:
        """Return the vector to `neighbor` from the nearest depth that this pixel's samples span.

        On an occluding edge the mean position lies between two surfaces, and no neighbor is near it.
        """
        offset, back = neighbor.position - self._guide.position, self._camera.back
        return offset - back * dr.clip(dr.dot(offset, back), -self._depth_range_m, self._depth_range_m)

    def _filter_visibility(self, buffer: mi.Float, step: mi.Vector2i) -> list[mi.Float]:
        """Return one pass of a separable cross-bilateral filter. A smaller light gets a narrower one."""
        sizes = [*(light.sin_radius for light in self._lights), *[mi.Float(1)] * 4]
        falloffs = [dr.lerp(*_LIGHT_FALLOFFS, dr.minimum(size / _WIDEST_FILTER_SIN_RADIUS, 1)) for size in sizes]
        falloffs[FLOOD_INDEX] = _FLOOD_FALLOFF
        sums = read_record(buffer, self._grid.index, VISIBILITY_LENGTH)
        for distance in (*range(-_FILTER_RADIUS_PX, 0), *range(1, _FILTER_RADIUS_PX + 1)):
            index, is_inside = self._grid.locate_pixel(self._grid.coordinates + step * distance)
            neighbor = self._read_guide(index)
            offset = self._compute_offset(neighbor) / self._pixel_size_m
            mismatch = dr.square(dr.dot(offset, self._guide.normal)) + _DISTANCE_PENALTY * dr.squared_norm(offset)
            mismatch += 1 - dr.dot(neighbor.normal, self._guide.normal)
            mismatch /= 1 + self._depth_range_m / self._pixel_size_m  # the mean normal on an edge matches neither side
            similarity = dr.select(is_inside, dr.rcp(dr.square(1 + mismatch)), 0)
            weights = [similarity * dr.power(falloff, distance * distance) for falloff in falloffs]
            values = read_record(buffer, index, VISIBILITY_LENGTH)
            sums = [dr.fma(value, weights[position // 2], sums[position]) for position, value in enumerate(values)]
        return sums

    def _compute_direct_light(self, sums: list[mi.Float]) -> list[mi.Float]:
        """Return four packets: irradiance over π, specular radiance, diffuse radiance, and ambient occlusion."""
        values = read_record(self._buffers.shading, self._grid.index, SHADING_LENGTH)
        albedo, diffuse, specular, glare, *responses = (
            mi.Vector4f(*values[start : start + 4]) for start in range(0, SHADING_LENGTH, 4)
        )

        def estimate_visibility(index: int, prior: mi.Float | float, prior_weight: float = _PRIOR_WEIGHT) -> mi.Float:
            return (sums[2 * index] + prior_weight * prior) / (sums[2 * index + 1] + prior_weight)

        ambient_visibility = estimate_visibility(AMBIENT_DIFFUSE_INDEX, 1)
        diffuse *= ambient_visibility
        specular = specular * estimate_visibility(AMBIENT_SPECULAR_INDEX, ambient_visibility) + glare
        for index, (light, response) in enumerate(zip(self._lights, responses, strict=True)):
            if index == FLOOD_INDEX:
                irradiance = light.irradiance * estimate_visibility(index, 1, _FLOOD_PRIOR_WEIGHT)
            else:
                irradiance = light.irradiance * estimate_visibility(index, _LIGHT_PRIOR * ambient_visibility)
            diffuse += irradiance * expand_channels(response.x, response.y)
            specular += irradiance * expand_channels(response.z, response.w)
        irradiance = diffuse / (expand_channels(*reduce_channels(albedo)) + 1e-9)
        occlusion = 1 - estimate_visibility(OCCLUSION_INDEX, 1)
        surface_albedo = albedo / dr.maximum(self._guide.coverage, 1e-3)
        # The geometric series of further bounces, between surfaces that resemble this one.
        radiance = surface_albedo * irradiance / (1 - dr.minimum(surface_albedo, 0.8) * occlusion)
        return [*irradiance, *specular, *radiance, occlusion, 0, 0, 0]

    def _look_up_bounce(self, direct: mi.Float) -> list[mi.Float]:
        """Return the radiance of the point that the bounce ray hit, from the pixel that shows it, and a weight."""
        *coordinates, weight = read_record(self._buffers.bounces, self._grid.index, 4)
        position = mi.Vector3f(*coordinates)
        index, _ = self._grid.locate_pixel(mi.Vector2i(dr.round(self._camera.project_point(position))))
        guide = self._read_guide(index)
        depth_error = self._camera.compute_depth(position) - self._camera.compute_depth(guide.position)
        is_visible = (guide.coverage > 0) & (depth_error < _DEPTH_TOLERANCE_PX * self._pixel_size_m)
        radiance = dr.gather(mi.Vector4f, direct, index * 4 + 2)
        center = dr.gather(mi.Vector4f, direct, self._grid.index * 4 + 2)
        hidden_radiance = center * _HIDDEN_RADIANCE_FRACTION
        return [*(dr.select(is_visible, radiance, hidden_radiance) * weight), weight, 0, 0, 0]

    def _scatter_light(self, sources: mi.Float) -> tuple[mi.Vector4f, mi.Vector4f]:
        """Return the irradiance after subsurface scattering, and the mean radiance of nearby bounce hits."""
        center = read_record(sources, self._grid.index, 12)
        center_irradiance = mi.Vector4f(*center[:4])

        camera = self._camera
        tangent_px, bitangent_px = (
            mi.Vector2f(dr.dot(axis, camera.right), -dr.dot(axis, camera.up)) / self._pixel_size_m
            for axis in mi.coordinate_system(self._guide.normal)
        )

        def add_tap(
            tap: mi.UInt32, irradiance: mi.Vector4f, weights: mi.Vector4f, bounce: mi.Vector4f, bounce_weight: mi.Float
        ) -> tuple[mi.UInt32, mi.Vector4f, mi.Vector4f, mi.Vector4f, mi.Float]:
            x, y, radius, _, *profile = read_record(self._scatter_taps, tap, 8)
            step = mi.Vector2i(dr.round(tangent_px * x + bitangent_px * y))
            index, _ = self._grid.locate_pixel(self._grid.coordinates + step)
            neighbor, values = self._read_guide(index), read_record(sources, index, 12)
            excess = dr.maximum(dr.norm(self._compute_offset(neighbor)) - radius - self._pixel_size_m, 0)
            proximity = dr.rcp(1 + dr.square(excess * (1 / _SCATTER_GAP_M)))
            weight = mi.Vector4f(*profile) * (proximity * neighbor.skin_coverage)
            return (
                tap + 1,
                dr.fma(mi.Vector4f(*values[:4]), weight, irradiance),
                weights + weight,
                dr.fma(mi.Vector4f(*values[4:8]), proximity, bounce),
                dr.fma(values[8], proximity, bounce_weight),
            )

        first_tap = dr.select(self._guide.coverage > 0, mi.UInt32(0), _SCATTER_TAP_COUNT)
        state = first_tap, center_irradiance * 1e-3, mi.Vector4f(1e-3), mi.Vector4f(*center[4:8]), center[8] + 1e-3
        _, irradiance, weights, bounce, bounce_weight = dr.while_loop(
            state, lambda tap, *_: tap < _SCATTER_TAP_COUNT, add_tap
        )
        fraction = SUBSURFACE_FRACTION * self._guide.skin_coverage / dr.maximum(self._guide.coverage, 1e-3)
        return dr.lerp(center_irradiance, irradiance / weights, fraction), bounce / bounce_weight


def compute_scatter_taps(wavelength_nm: float, skin_tone: Array) -> Array:
    """Return (tap count, 8) rows: x, y and radius in metres, a zero, and the weight in each channel.

    The taps are on a spiral. Each represents a ring, weighted by its fraction of Burley's diffusion profile
    (Christensen and Burley, "Approximate Reflectance Profiles for Efficient Subsurface Scattering", 2015).
    """
    wavelengths = (RED_NM, GREEN_NM, BLUE_NM, wavelength_nm)
    distances_m = np.array([get_scatter_distance_mm(wavelength) for wavelength in wavelengths]) / 1000
    albedos = np.append(skin_tone, compute_skin_nir_albedo(skin_tone[0], wavelength_nm))
    # Cycles divides by that paper's Eq. 6, which is about 1.5 at the albedo for which the distances are given.
    distances_m *= 1.5 / (1.9 - albedos + 3.5 * (albedos - 0.8) ** 2)

    def compute_cdf(radii: Array) -> Array:
        relative = radii[:, None] / distances_m
        return 1 - 0.25 * np.exp(-relative) - 0.75 * np.exp(-relative / 3)

    grid = np.linspace(0, 16 * distances_m.max(), 512)
    quantiles = np.interp(
        np.linspace(0, 1, 2 * _SCATTER_TAP_COUNT + 1), compute_cdf(grid)[:, [0, 3]].mean(axis=1), grid
    )
    radii, angles = quantiles[1::2], _GOLDEN_ANGLE * np.arange(_SCATTER_TAP_COUNT)
    weights = np.diff(compute_cdf(quantiles[::2]), axis=0)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), radii, np.zeros_like(radii), weights])
