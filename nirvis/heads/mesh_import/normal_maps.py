"""Conversion of normal and height maps in any convention to tangent-space normals with +Y along +V."""

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.raster import Raster, rasterize_uvs
from nirvis.geometry.uv import compute_texel_size_mm, sample_texture
from nirvis.geometry.vectors import compute_area_vectors, compute_vertex_normals, normalize_vectors, sum_by_segment
from nirvis.heads.head import Array, Mesh
from nirvis.io.images import convert_to_float, resize_image

from .naming import tokenize_name
from .point_sets import find_wedges
from .texture_arrays import get_channel, get_rgb, halve_image, iterate_strips, map_values, pad_islands
from .texture_search import TextureFile

_HEIGHT_RANGE_MM = 2.0  # from black to white; no format records it
_MAX_HEIGHT_RMS_SLOPE = 0.15
_TARGET_HEIGHT_SIDE = 4096
_MIN_NORMAL_ALIGNMENT = 0.7  # the mean cosine between a map's normals and the surface's
_MIN_CURL_CORRELATION = 0.08
_SOBEL_GAIN = 8  # of the 3x3 kernel, for a slope of 1 per texel


def convert_to_tangent_normals(
    image: Array, mesh: Mesh, file: TextureFile, convention: str | None
) -> tuple[Array, str]:
    """Return (H, W, 3) unit normals, and a description of the convention that `image` had.

    Args:
        image: The stored values of `file`, already resampled by its UV transform.
        mesh: The part that the texture is on.
        file: The texture file, whose gain scales the slopes.
        convention: "opengl", "directx" or "object", or None to detect it.

    Raises:
        InputError: `image` is consistent with neither tangent space nor object space.
    """
    normal, description = _decode_normals(image, mesh, file, convention)
    if (strength := file.sampling.gain[0]) != 1:
        for rows in iterate_strips(normal):
            normal[rows] = normalize_vectors(normal[rows] * np.array([strength, strength, 1], np.float32))
        description += f", strength {strength:.3g}"
    return normal, description


def _decode_normals(image: Array, mesh: Mesh, file: TextureFile, convention: str | None) -> tuple[Array, str]:
    layout = rasterize_uvs(mesh.uvs, (128, 128))
    has_area = layout.coverage_mask.any()
    sample_uvs = layout.interpolate_attributes(mesh.uvs[layout.triangle_indices]) if has_area else mesh.uvs[:, 0]
    samples = convert_to_float(sample_texture(get_rgb(image), sample_uvs))
    is_grey = np.ptp(samples, axis=1).mean() < 0.02
    if not is_grey:
        samples = samples[np.ptp(samples, axis=1) > 0.01]  # unpainted texels are black or grey
    gamma, zero_level, length_error = _detect_encoding(samples)
    lacks_z = bool(np.ptp(samples[:, 2]) < 0.01 and samples[0, 2] < 0.05 < samples[:, :2].mean() < 0.6)
    if is_grey or (length_error > 0.2 and not lacks_z and not convention):
        heights = get_channel(halve_image(image, _TARGET_HEIGHT_SIDE), file.sampling.channel)
        return _convert_height_map(heights, mesh, sample_uvs), "a height map"

    if lacks_z:
        gamma, zero_level = 1, 0.5
    normal = map_values(get_rgb(image), lambda values: _decode_components(values, gamma, zero_level))
    for rows in iterate_strips(normal):
        strip = normal[rows]
        if lacks_z:
            strip[..., 2] = np.sqrt(np.maximum(1 - strip[..., 0] ** 2 - strip[..., 1] ** 2, 0))
        squared_lengths = np.einsum("hwc,hwc->hw", strip, strip)
        is_valid = (squared_lengths > 0.25) & (squared_lengths < 2.5)
        strip *= np.where(is_valid, 1 / np.sqrt(squared_lengths + 1e-9), 0)[..., None]

    if has_area and convention in (None, "object"):
        vertex_normals = compute_vertex_normals(mesh.vertices, mesh.triangles) if mesh.normals is None else mesh.normals
        actual, expected = sample_texture(normal, sample_uvs), _interpolate_normals(layout, mesh, vertex_normals)
        valid_mask = actual.any(axis=1)
        actual, expected, sample_count = actual[valid_mask], expected[valid_mask], max(valid_mask.sum(), 1)
        # The axes of an object-space map are unknown, so they are solved for (orthogonal Procrustes).
        left, singular_values, right = np.linalg.svd(actual.T @ expected / int(sample_count))
        tangent_alignment = actual[:, 2].sum() / sample_count
        if convention or singular_values.sum() > max(tangent_alignment, _MIN_NORMAL_ALIGNMENT):
            return _convert_object_space(normal, left @ right, mesh, vertex_normals), "object space"
        if tangent_alignment < _MIN_NORMAL_ALIGNMENT:
            raise InputError(
                f"{file.name} matches the mesh in neither tangent nor object space. Set normal_convention in head.toml."
            )

    # The components are along the image's axes, which a UV transform may have rotated or mirrored.
    left, _, right = np.linalg.svd(np.array(file.sampling.uv_transform)[:, :2])
    image_to_uv = (left @ right).astype(np.float32)
    convention = convention or _detect_y_convention(normal, layout, image_to_uv) or _infer_y_convention(file.name)
    normal[..., 1] *= -1 if convention == "directx" else 1
    if not np.allclose(image_to_uv, np.eye(2)):
        for rows in iterate_strips(normal):
            normal[rows, :, :2] = normal[rows, :, :2] @ image_to_uv
    return _flatten_invalid_texels(normal), f"tangent space, {'DirectX' if convention == 'directx' else 'OpenGL'}"


def _decode_components(values: Array, gamma: float, zero_level: float) -> Array:
    return (values if gamma == 1 else np.maximum(values, 0) ** gamma) * (1 + 2 * zero_level) - 2 * zero_level


def _detect_encoding(samples: Array) -> tuple[float, float, float]:
    """Return the gamma and the zero level that give the most nearly unit vectors, and their median length error."""
    penalties = {(1.0, 0.5): 0.0, (2.2, 0.5): 0.03}
    if samples.min() < -0.01:
        penalties[1.0, 0.0] = 0.0
    errors = {}
    for encoding in penalties:
        lengths = np.linalg.norm(_decode_components(samples, *encoding), axis=1)
        errors[encoding] = float(np.median(np.abs(lengths - 1)))
    best_encoding = min(errors, key=lambda encoding: errors[encoding] + penalties[encoding])
    return *best_encoding, errors[best_encoding]


def _flatten_invalid_texels(normal: Array) -> Array:
    """Set texels that are unpainted, or that point into the surface, to +Z in place."""
    for rows in iterate_strips(normal):
        normal[rows][normal[rows, :, 2] < 0.05] = (0, 0, 1)
    return normal


def _detect_y_convention(normal: Array, layout: Raster, image_to_uv: Array) -> str | None:
    """A gradient field has no curl, so dx/dV correlates with dy/dU: positively in OpenGL, negatively in DirectX."""
    normal = halve_image(normal, 1024)
    coverage = resize_image(layout.coverage_mask.astype(np.float32), normal.shape)
    interior_mask = cv2.erode(coverage, np.ones((5, 5))) > 0.99

    def differentiate_component(component: int, direction: Array) -> Array:
        along_u = cv2.Sobel(normal[..., component], cv2.CV_32F, 1, 0)[interior_mask]
        along_v = -cv2.Sobel(normal[..., component], cv2.CV_32F, 0, 1)[interior_mask]
        return normalize_vectors((direction[0] * along_u + direction[1] * along_v).clip(-1, 1))

    correlation = differentiate_component(0, image_to_uv[1]) @ differentiate_component(1, image_to_uv[0])
    if abs(correlation) < _MIN_CURL_CORRELATION:
        return None
    return "opengl" if correlation > 0 else "directx"


def _infer_y_convention(file_name: str) -> str:
    tokens = set(tokenize_name(file_name))
    return "directx" if tokens & {"dx", "directx"} or {"direct", "x"} <= tokens else "opengl"


def _convert_height_map(image: Array, mesh: Mesh, sample_uvs: Array) -> Array:
    heights = convert_to_float(image)
    if image.dtype.kind == "f" and not 0.05 < np.ptp(heights) <= 1:  # displacements in an unknown unit
        heights = heights / max(np.ptp(heights), 1e-9)
    texel_width_mm, texel_height_mm = np.maximum(compute_texel_size_mm(mesh, heights.shape), 1e-3)
    normal = np.ones((*heights.shape, 3), np.float32)
    normal[..., 0] = cv2.Sobel(heights, cv2.CV_32F, 1, 0, scale=-_HEIGHT_RANGE_MM / _SOBEL_GAIN / texel_width_mm)
    normal[..., 1] = cv2.Sobel(heights, cv2.CV_32F, 0, 1, scale=_HEIGHT_RANGE_MM / _SOBEL_GAIN / texel_height_mm)
    squared_slopes = np.sum(sample_texture(normal, sample_uvs)[:, :2] ** 2, axis=1)
    rms_slope = np.sqrt(np.minimum(squared_slopes, 1).mean())
    normal[..., :2] *= _MAX_HEIGHT_RMS_SLOPE / max(rms_slope, _MAX_HEIGHT_RMS_SLOPE)
    for rows in iterate_strips(normal):
        normal[rows] = normalize_vectors(normal[rows])
    return normal


def _interpolate_normals(layout: Raster, mesh: Mesh, vertex_normals: Array) -> Array:
    return normalize_vectors(layout.interpolate_attributes(vertex_normals[mesh.triangles[layout.triangle_indices]]))


def _convert_object_space(normal: Array, map_to_mesh: Array, mesh: Mesh, vertex_normals: Array) -> Array:
    """Convert `normal` in place. Tangent frames vary slowly, so they are computed at a lower resolution."""
    layout = rasterize_uvs(mesh.uvs, (min(len(normal), 1024), min(normal.shape[1], 1024)))
    corner_tangents, signs = _compute_tangents(mesh)
    normals = _interpolate_normals(layout, mesh, vertex_normals)
    tangents = layout.interpolate_attributes(corner_tangents[layout.triangle_indices])
    tangents = normalize_vectors(tangents - normals * np.sum(tangents * normals, axis=1, keepdims=True))
    bitangents = np.cross(normals, tangents) * signs[layout.triangle_indices, None]
    axis_images = [
        pad_islands(layout.scatter_to_image((axis @ map_to_mesh.T).astype(np.float32)), layout.coverage_mask)
        for axis in (tangents, bitangents, normals)
    ]
    scale_y, scale_x = np.divide(layout.coverage_mask.shape, normal.shape[:2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for rows in iterate_strips(normal):
        strip = normal[rows]
        strip_to_layout = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (rows.start + 0.5) * scale_y - 0.5]])
        components = []
        for image in axis_images:
            axis = cv2.warpAffine(image, strip_to_layout, strip.shape[1::-1], None, flags, cv2.BORDER_REPLICATE)
            components.append(np.einsum("hwc,hwc->hw", strip, axis))
        normal[rows] = normalize_vectors(np.stack(components, axis=2))
    return _flatten_invalid_texels(normal)


def _compute_tangents(mesh: Mesh) -> tuple[Array, Array]:
    """Return the (M, 3, 3) U directions at the corners, smooth within an island, and (M,) signs: -1 if mirrored."""
    corners = mesh.vertices[mesh.triangles]
    edge_1, edge_2 = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    uv_edge_1, uv_edge_2 = mesh.uvs[:, 1] - mesh.uvs[:, 0], mesh.uvs[:, 2] - mesh.uvs[:, 0]
    signs = np.where(uv_edge_1[:, 0] * uv_edge_2[:, 1] < uv_edge_1[:, 1] * uv_edge_2[:, 0], -1, 1).astype(np.float32)
    weights = signs * np.linalg.norm(compute_area_vectors(corners), axis=1)
    tangents = normalize_vectors(edge_1 * uv_edge_2[:, 1:] - edge_2 * uv_edge_1[:, 1:]) * weights[:, None]
    wedges = find_wedges(mesh.triangles, mesh.uvs)[1].reshape(-1, 3)
    sums = [sum_by_segment(corner_wedges, tangents, wedges.max() + 1) for corner_wedges in wedges.T]
    return normalize_vectors(np.sum(sums, axis=0))[wedges], signs
