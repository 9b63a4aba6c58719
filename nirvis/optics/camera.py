"""The pinhole camera, and one that projects a head onto the alignment template so that no image is resampled."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.config.camera import CameraSettings
from nirvis.geometry.alignment import fit_similarity
from nirvis.heads.head import Array

from .lens import Intrinsics

CROP_WIDTH_MM = 200.0  # of the aligned crop: the template's eyes are 35 of 112 px apart, and typical eyes 63 mm
LEVEL_CAMERA_AXES = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]).T  # of a camera that looks along +Y


@dataclass(frozen=True, eq=False)
class PinholeCamera:
    """A pinhole camera in the head's coordinate frame. Integer pixel coordinates are pixel centers."""

    position: Array  # (3,)
    axes: Array  # (3, 3); the columns point right, up and back, as in Blender
    focal_px: float
    principal_px: Array  # (2,)
    size: int  # width of the image
    height: int | None = None  # None for a square image
    lens: Intrinsics | None = None  # of the stored image, if that is distorted; see `distort_image`

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of this camera's image, which the engines render."""
        return self.height or self.size, self.size

    @property
    def stored_intrinsics(self) -> Intrinsics:
        """The intrinsics of the stored image."""
        return self.lens or Intrinsics(self.shape, self.focal_px, self.principal_px)

    @property
    def opencv_rotation(self) -> Array:
        """The (3, 3) rotation from the head's frame to OpenCV's camera frame: X right, Y down and Z forward."""
        return (self.axes * (1, -1, -1)).T

    def compute_depth(self, points: Array) -> Array:
        """Return the distance of (..., 3) `points` along the optical axis, positive in front of the camera."""
        return (self.position - points) @ self.axes[:, 2]

    def project_points(self, points: Array) -> Array:
        """Return the (..., 2) pixel coordinates of (..., 3) `points`."""
        lateral_offsets = (points - self.position) @ self.axes[:, :2] * (1, -1)
        return self.focal_px * lateral_offsets / self.compute_depth(points)[..., None] + self.principal_px

    def project_to_stored_image(self, points: Array) -> Array:
        """Return the (..., 2) pixel coordinates of (..., 3) `points` after the lens's distortion."""
        pixels = self.project_points(points)
        return self.lens.distort_points((pixels - self.principal_px) / self.focal_px) if self.lens else pixels

    def distort_image(self, image: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Return the stored image for an `image` of this camera. Without a `lens`, that is `image` itself."""
        if not self.lens:
            return image
        pixels = (self.lens.pixel_rays * self.focal_px + self.principal_px).astype(np.float32)
        return cv2.remap(image, pixels[..., 0], pixels[..., 1], interpolation, borderMode=cv2.BORDER_REPLICATE)


def make_axis_rotation(axis: int, degrees: float) -> Array:
    """Return the (3, 3) right-handed rotation about `axis`: X (0), Y (1) or Z (2)."""
    radians, first, second = math.radians(degrees), (axis + 1) % 3, (axis + 2) % 3
    rotation = np.zeros((3, 3))
    rotation[axis, axis] = 1
    rotation[first, first] = rotation[second, second] = math.cos(radians)
    rotation[second, first], rotation[first, second] = math.sin(radians), -math.sin(radians)
    return rotation


def compute_world_to_head(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Return the (3, 3) rotation from the world, where the camera is level and looks along +Y, to a posed head."""
    return (make_axis_rotation(2, yaw_deg) @ make_axis_rotation(0, -pitch_deg) @ make_axis_rotation(1, roll_deg)).T


def get_crop_scale(camera: CameraSettings) -> float:
    """Return the image's width divided by the aligned crop's width."""
    return camera.portrait_scale if camera.framing == "portrait" else 1.0


def fit_aligned_camera(
    landmarks: Array, world_to_head: Array, distance_m: float, target_px: Array, size: int
) -> PinholeCamera:
    """Return the camera whose roll, focal length and principal point best project `landmarks` onto `target_px`.

    Args:
        landmarks: (5, 3) points in the head's frame.
        world_to_head: (3, 3) rotation from a world in which the camera is level; see `Shot.view_to_head`.
        distance_m: Distance from the camera to the mean of `landmarks`.
        target_px: (5, 2) template in pixels.
        size: Width and height of the image in pixels.
    """
    axes = world_to_head @ LEVEL_CAMERA_AXES
    position = landmarks.mean(axis=0) + distance_m * axes[:, 2]
    unit_camera = PinholeCamera(position, axes, 1.0, np.zeros(2), size)
    similarity = fit_similarity(unit_camera.project_points(landmarks), target_px)
    scaled_cos, scaled_sin = similarity[:, 0]
    roll_deg = math.degrees(math.atan2(scaled_sin, scaled_cos))
    focal_px = math.hypot(scaled_cos, scaled_sin)
    return PinholeCamera(position, axes @ make_axis_rotation(2, roll_deg), focal_px, similarity[:, 2], size)
