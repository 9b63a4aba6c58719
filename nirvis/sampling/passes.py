"""The ground truth of a shot, computed from the meshes and the camera that the engines render."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from nirvis.geometry.raster import Raster
from nirvis.geometry.vectors import compute_area_vectors, compute_vertex_normals, normalize_vectors
from nirvis.heads.face_landmarks import JAW_INDICES, LANDMARK_COUNT, locate_face_landmarks
from nirvis.heads.head import Array, Head, MaterialType, Part
from nirvis.optics.camera import PinholeCamera

from .appearance import Appearance, apply_morphs, get_visible_parts
from .surface_raster import rasterize_parts

type Passes = dict[str, Array | dict[str, Any]]  # an array or JSON data, by the name of the pass

# A landmark is visible unless most of the 3x3 samples around it show a surface this far in front of it. The tolerance
# admits the inner edge of closed lips and eyelids.
_OCCLUSION_TOLERANCE_M, _VISIBILITY_PIXEL_M = 0.006, 0.001
_JAW_LIFT_M = 0.004  # the jaw is tested above the skin, because a frontal view only grazes it
_MAX_VISIBILITY_PIXELS = 512  # along each axis


def compute_passes(names: list[str], head: Head, appearance: Appearance, camera: PinholeCamera) -> Passes:
    """Return the passes `names`, a result of `PassSettings.list_names`. `docs/camera.md` describes each."""
    passes: Passes = {}
    if "depth" in names or "normal" in names:
        passes["depth"], passes["normal"] = render_depth_and_normals(head, appearance, camera)
    if "landmarks" in names:
        passes["landmarks"] = describe_landmarks(head, appearance, camera)
    if "camera" in names:
        passes["camera"] = describe_camera(camera)
    return {name: passes[name] for name in names}


def describe_camera(camera: PinholeCamera) -> dict[str, Any]:
    """Return the arguments of `cv2.projectPoints` that project points of the head's frame onto the stored image."""
    intrinsics, rotation = camera.stored_intrinsics, camera.opencv_rotation
    focal_px, (x, y) = float(intrinsics.focal_px), intrinsics.principal_px.tolist()
    return {
        "width": intrinsics.shape[1],
        "height": intrinsics.shape[0],
        "K": [[focal_px, 0.0, x], [0.0, focal_px, y], [0.0, 0.0, 1.0]],
        "distortion": [intrinsics.k1, intrinsics.k2, 0.0, 0.0, 0.0],
        "R": rotation.tolist(),
        "rvec": cv2.Rodrigues(rotation)[0].ravel().tolist(),
        "t": (-rotation @ camera.position).tolist(),
    }


def render_depth_and_normals(head: Head, appearance: Appearance, camera: PinholeCamera) -> tuple[Array, Array]:
    """Return the (H, W) float32 depth and the (H, W, 3) float16 normals in OpenCV's camera frame. Background is 0."""
    parts = _get_opaque_parts(head, appearance)
    surface, rotation = rasterize_parts(parts, appearance, camera), camera.opencv_rotation
    # The raster only selects each pixel's triangle. The ray through the distorted pixel is then intersected with it.
    index_image = surface.raster.scatter_to_image(surface.raster.triangle_indices.astype(np.float32) + 1)
    index_image = camera.distort_image(index_image, cv2.INTER_NEAREST)
    coverage_mask = index_image > 0
    triangle_indices = index_image[coverage_mask].astype(np.intp) - 1
    triangles = surface.triangles[triangle_indices]
    rays = np.pad(camera.stored_intrinsics.pixel_rays[coverage_mask], ((0, 0), (0, 1)), constant_values=1)
    corners = ((surface.vertices - camera.position) @ rotation.T)[triangles]
    volumes = np.einsum("kcd,kd->kc", np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]]), rays)
    total_volumes = volumes.sum(axis=1, keepdims=True)
    weights = np.clip(volumes / np.where(total_volumes, total_volumes, 1), -1, 2)  # limits extrapolation at an edge
    raster = Raster(coverage_mask, triangle_indices, weights + (1 - weights.sum(axis=1, keepdims=True)) / 3)

    vertex_normals, start = compute_vertex_normals(surface.vertices, surface.triangles), 0
    for part in parts:
        if part.mesh.normals is not None:
            vertex_normals[start : start + len(part.mesh.normals)] = part.mesh.normals
        start += len(part.mesh.vertices)
    normals = normalize_vectors(raster.interpolate_attributes((vertex_normals @ rotation.T)[triangles]))
    flat_normals = normalize_vectors(compute_area_vectors(corners) * 1e6)
    normals = np.where(normals.any(axis=1, keepdims=True), normals, flat_normals)  # where opposite faces cancel
    normals *= np.where((flat_normals * rays).sum(axis=1, keepdims=True) > 0, -1, 1)  # a back face
    depths = raster.interpolate_attributes(corners[..., 2:])[:, 0]
    return raster.scatter_to_image(depths.astype(np.float32)), raster.scatter_to_image(normals.astype(np.float16))


def describe_landmarks(head: Head, appearance: Appearance, camera: PinholeCamera) -> dict[str, Any]:
    """Return the 68 landmarks in the stored image and in the head's frame, their visibility, and the face's box."""
    landmarks = locate_face_landmarks(head)
    points = apply_morphs(landmarks.points, landmarks.morphs, appearance)[:LANDMARK_COUNT].round(7)
    pixels = camera.project_to_stored_image(points)
    is_in_image = (pixels >= -0.5) & (pixels <= np.array(camera.stored_intrinsics.shape[::-1]) - 0.5)
    tested_points = points.copy()
    tested_points[JAW_INDICES] += _JAW_LIFT_M * landmarks.normals[JAW_INDICES]
    is_visible = is_in_image.all(axis=1) & ~_find_occluded(tested_points, head, appearance, camera)
    return {
        "points": pixels.round(3).tolist(),
        "visible": is_visible.tolist(),
        "points_3d": points.tolist(),
        "box": compute_face_box(head, appearance, camera),
    }


def compute_face_box(head: Head, appearance: Appearance, camera: PinholeCamera) -> list[float]:
    """Return the left, top, right and bottom of the landmarks and the forehead, clipped to the stored image."""
    landmarks = locate_face_landmarks(head)
    pixels = camera.project_to_stored_image(apply_morphs(landmarks.points, landmarks.morphs, appearance))
    pixels = np.clip(pixels, 0, np.array(camera.stored_intrinsics.shape[::-1]) - 1)
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).round(2).tolist()


def _get_opaque_parts(head: Head, appearance: Appearance) -> list[Part]:
    return [part for part in get_visible_parts(head, appearance) if part.material_type != MaterialType.LENS]


def _find_occluded(points: Array, head: Head, appearance: Appearance, camera: PinholeCamera) -> Array:
    """Return the mask of the (K, 3) `points` that are hidden. It has its own resolution, whatever the image's size."""
    depths = camera.compute_depth(points)
    normalized = (camera.project_points(points) - camera.principal_px) / camera.focal_px
    extent = np.ptp(normalized, axis=0)
    focal_px = min(depths.mean() / _VISIBILITY_PIXEL_M, _MAX_VISIBILITY_PIXELS / max(extent.max(), 1e-9))
    width, height = (np.ceil(extent * focal_px).astype(int) + 3).tolist()
    principal_px = 1 - normalized.min(axis=0) * focal_px
    face_camera = replace(camera, focal_px=focal_px, principal_px=principal_px, size=width, height=height, lens=None)
    surface = rasterize_parts(_get_opaque_parts(head, appearance), appearance, face_camera)
    corner_depths = camera.compute_depth(surface.vertices)[surface.triangles[surface.raster.triangle_indices], None]
    depth_image = surface.raster.scatter_to_image(surface.raster.interpolate_attributes(corner_depths)[:, 0])
    columns, rows = np.rint(face_camera.project_points(points)).astype(int).T
    samples = np.array([depth_image[rows + down, columns + right] for down in (-1, 0, 1) for right in (-1, 0, 1)])
    return ((samples > 0) & (samples < depths - _OCCLUSION_TOLERANCE_M)).mean(axis=0) > 0.5
