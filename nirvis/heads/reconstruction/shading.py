"""A photo's illumination, modelled as K directional lights with shadows and highlights, plus one ambient light."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.raster import rasterize_triangles
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.shape_model import load_shape_model
from nirvis.heads.procedural.template import load_template

FAR_PLANE_M = 10  # depth buffers store FAR_PLANE_M - depth, so that 0 means background

_LIGHT_COUNT = 40
_SHADOW_MAP_SIZE_PX, _SHADOW_MAP_WIDTH_M, _SHADOW_BIAS_M = 128, 0.3, 0.0015
_HEAD_CENTER = np.array([0, 0.05, -0.02], np.float32)
_WRAP = 0.1  # wrap lighting, which approximates subsurface scattering
_INDIRECT_FRACTION = 0.25  # of a light that reaches shadowed skin by interreflection
_SPECULAR_REFLECTANCE, _BLINN_PHONG_EXPONENT = 0.035, 22
_REWEIGHTING_ITERATIONS, _ADMM_ITERATIONS = 3, 50


@dataclass(frozen=True, eq=False)
class LightTransfer:
    """The radiance from each skin vertex toward the camera, per unit intensity of each light. Ambient is last."""

    diffuse: Array  # (S, K + 1) for an albedo of 1
    specular: Array  # (S, K + 1)


def compute_light_transfer(skin: Array, camera_position: Array) -> LightTransfer:
    """Return the transfer for (S, 3) `skin` vertices. Shadows are those of the mean shape."""
    light_directions, light_visibility = _compute_light_basis()
    normals = compute_vertex_normals(skin, load_template().triangles)
    view_directions = normalize_vectors(camera_position - skin).astype(np.float32)
    n_dot_l = normals @ light_directions.T
    n_dot_v = np.sum(normals * view_directions, axis=1, keepdims=True)
    n_dot_h = (n_dot_l + n_dot_v) / np.sqrt(np.maximum(2 + 2 * view_directions @ light_directions.T, 1e-3))
    diffuse = np.maximum(n_dot_l + _WRAP, 0) * _compute_diffuse_attenuation()
    lobe = np.clip(n_dot_h, 0.3, 1) ** _BLINN_PHONG_EXPONENT
    normalization = _SPECULAR_REFLECTANCE * (_BLINN_PHONG_EXPONENT + 8) / 8
    specular = normalization * lobe * np.maximum(n_dot_l, 0) * light_visibility
    ambient = diffuse.sum(axis=1, keepdims=True) / np.maximum(n_dot_l + _WRAP, 1e-3).sum(axis=1, keepdims=True)
    return LightTransfer(
        diffuse=np.hstack([diffuse, ambient]).astype(np.float32),
        specular=np.hstack([specular, _SPECULAR_REFLECTANCE * ambient]).astype(np.float32),
    )


def compute_frontal_shading(transfer: LightTransfer) -> Array:
    """Return the (S,) diffuse shading under a soft light in front of the face. It is about 1 on the forehead."""
    intensities = np.exp(-3 * _compute_light_basis()[0][:, 1])
    return transfer.diffuse[:, :-1] @ intensities / intensities.sum()


def compute_shading_gradients(normals: Array, intensities: Array) -> Array:
    """Return the (S, 3) derivatives of the diffuse radiance with respect to `normals`, for (K + 1,) `intensities`."""
    light_directions, _ = _compute_light_basis()
    is_lit = normals @ light_directions.T > -_WRAP
    return (is_lit * _compute_diffuse_attenuation() * intensities[:-1]) @ light_directions


def fit_light_intensities(responses: Array, observed: Array, weights: Array) -> Array:
    """Fit non-negative light intensities by iteratively reweighted least squares on the relative error.

    The reweighting suppresses samples that no lighting explains, such as hair.

    Args:
        responses: (N, lights, channels) radiance per unit intensity.
        observed: (N, channels) radiance.
        weights: (N,) prior weights of the samples.

    Returns:
        (lights, channels) intensities.
    """
    mean_radiance = np.average(observed, axis=0, weights=weights)
    predicted, confidence = np.tile(mean_radiance, (len(observed), 1)), weights
    intensities = np.zeros(responses.shape[1:])
    for _ in range(_REWEIGHTING_ITERATIONS):
        for channel, channel_mean in enumerate(mean_radiance):
            row_scales = np.sqrt(confidence / confidence.sum()) / (predicted[:, channel] + 0.3 * channel_mean)
            design = responses[..., channel] * row_scales[:, None]
            targets = observed[:, channel] * row_scales
            intensities[:, channel] = _solve_non_negative(design.T @ design, design.T @ targets)
        predicted = np.einsum("nkc,kc->nc", responses, intensities)
        residuals = np.log((observed + 0.05 * mean_radiance) / (predicted + 0.05 * mean_radiance)).mean(axis=1)
        confidence = weights / (1 + (residuals / 0.25) ** 2) ** 2  # Geman-McClure weights
    return intensities.astype(np.float32)


def render_depth_buffer(screen_vertices: Array, size: int) -> Array:
    """Rasterize the skin from (S, 3) vertices of (x, y, reversed depth). Each pixel has the maximum, or 0 if empty."""
    corners = screen_vertices[load_template().triangles]
    raster = rasterize_triangles(corners[..., :2], (size, size), corners[..., 2])
    depths = raster.interpolate_attributes(corners[raster.triangle_indices, :, 2:])[:, 0]
    return raster.scatter_to_image(depths.astype(np.float32))


def _solve_non_negative(matrix: Array, rhs: Array) -> Array:
    """Solve normal equations subject to x ≥ 0, by the alternating direction method of multipliers (ADMM)."""
    penalty = 0.02 * np.trace(matrix) / len(rhs) + 1e-12
    # The extra 0.2 is a ridge term, which distributes the intensity over similar lights.
    inverse = np.linalg.inv(matrix + 1.2 * penalty * np.eye(len(rhs)))
    solution = dual = np.zeros(len(rhs))
    for _ in range(_ADMM_ITERATIONS):
        unconstrained = inverse @ (rhs + penalty * (solution - dual)) + dual
        solution = np.maximum(unconstrained, 0)
        dual = unconstrained - solution
    return solution


def _compute_diffuse_attenuation() -> Array:
    """Return the (S, K) diffuse factors for shadowing and for the normalization of wrap lighting."""
    _, light_visibility = _compute_light_basis()
    return (_INDIRECT_FRACTION + (1 - _INDIRECT_FRACTION) * light_visibility) / (1 + _WRAP)


@functools.cache
def _compute_light_basis() -> tuple[Array, Array]:
    """Return the (K, 3) light directions, and the (S, K) visibility of each from the vertices of the mean shape."""
    # A Fibonacci lattice over the sphere, without the cap behind the head (y > 0.5).
    indices = np.arange(_LIGHT_COUNT) + 0.5
    y, azimuth = -1 + 1.5 * indices / _LIGHT_COUNT, indices * np.pi * (3 - 5**0.5)
    radius = np.sqrt(1 - y**2)
    directions = np.column_stack([radius * np.cos(azimuth), y, radius * np.sin(azimuth)])
    mesh = load_template().build_skin_mesh(load_shape_model().mean - _HEAD_CENTER)
    biased_vertices = mesh.vertices + _SHADOW_BIAS_M * compute_vertex_normals(mesh.vertices, mesh.triangles)
    visibility = []
    for direction in directions:
        right = normalize_vectors(np.cross(direction, (0.01, 0, 1)))
        light_axes = np.column_stack([right, np.cross(direction, right), direction])
        to_shadow_map = light_axes * _SHADOW_MAP_SIZE_PX / _SHADOW_MAP_WIDTH_M
        shadow_map = render_depth_buffer(mesh.vertices @ to_shadow_map + _SHADOW_MAP_SIZE_PX / 2, _SHADOW_MAP_SIZE_PX)
        receivers = biased_vertices @ to_shadow_map + _SHADOW_MAP_SIZE_PX / 2
        columns, rows = receivers[:, :2].clip(0, _SHADOW_MAP_SIZE_PX - 1).astype(int).T
        visibility.append(smoothstep(shadow_map[rows, columns] - receivers[:, 2], 2, 0.3))
    return directions.astype(np.float32), np.stack(visibility, axis=1)
