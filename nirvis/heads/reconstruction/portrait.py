"""Portraits: upright square crops of a photo around the head, with landmarks and a segmentation mask."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE, fit_similarity, scale_template
from nirvis.heads.head import Array
from nirvis.io.images import decode_srgb, resize_image
from nirvis.optics.camera import CROP_WIDTH_MM, PinholeCamera
from nirvis.photos.faces import (
    EYE_INDICES,
    INNER_LIP_INDICES,
    OUTER_LIP_INDICES,
    DetectedFace,
    detect_face,
    get_five_landmarks,
)
from nirvis.photos.networks import predict_person_mask
from nirvis.photos.warping import apply_similarity, get_similarity_scale, rasterize_polygon, warp_image

PORTRAIT_SCALE = 2.0  # a portrait's field of view, relative to the aligned crop's
MIN_FACE_WIDTH_PX = 56  # the aligned crop's width in the photo's pixels, at which the eyes are 18 px apart
MAX_VIEW_ANGLE_DEG = 55
JITTER_COUNT = 4  # the landmarks are averaged over this many perturbed crops, here and in the calibration
_MIN_PORTRAIT_SIZE, _MAX_PORTRAIT_SIZE = 320, 896
_SEGMENTATION_SIZE = 256
_SRGB_TO_LINEAR_TABLE = decode_srgb(np.arange(256, dtype=np.float32) / 255)
# Indices of Face Mesh landmarks. Left and right are the image's.
_LEFT_EYE_CORNER, _RIGHT_EYE_CORNER, _GLABELLA, _CHIN = 33, 263, 9, 152


@dataclass(frozen=True, eq=False)
class Portrait:
    image: Array  # (N, N, 3) uint8 sRGB
    valid_mask: Array  # (N, N): 1 inside the photo's bounds
    person_mask: Array  # (N, N): 1 on the person and 0 on the background
    landmarks: Array  # (478, 3) pixel positions and depths
    face_width_px: float  # the aligned crop's width in the original photo's pixels
    is_grayscale: bool

    @property
    def size(self) -> int:
        return len(self.image)

    @property
    def pixel_mm(self) -> float:
        """The approximate width of a pixel on the face."""
        return CROP_WIDTH_MM * PORTRAIT_SCALE / self.size

    def to_linear(self) -> Array:
        """Return the image as linear float32 RGB."""
        return cv2.LUT(self.image, _SRGB_TO_LINEAR_TABLE)

    def rasterize_loops(self, *loops: Array) -> Array:
        """Return a mask that is 1 inside any of `loops`, which are arrays of landmark indices."""
        return np.max([rasterize_polygon(self.landmarks[loop], self.size) for loop in loops], axis=0)

    def get_camera(self, crop_camera: PinholeCamera) -> PinholeCamera:
        """Convert a camera that projects into the aligned crop to one that projects into this portrait."""
        crop_to_portrait = fit_similarity(ARCFACE_TEMPLATE, scale_template(self.size, PORTRAIT_SCALE))
        return replace(
            crop_camera,
            focal_px=crop_camera.focal_px * get_similarity_scale(crop_to_portrait),
            principal_px=apply_similarity(crop_to_portrait, crop_camera.principal_px[None])[0],
            size=self.size,
        )


def detect_portrait(photo: Array, path: Path) -> tuple[Portrait, DetectedFace]:
    """Return the portrait of the largest face in the uint8 RGB `photo`, and that face. `path` is for error messages.

    Raises:
        InputError: No face was detected, or `validate_face` rejects it.
    """
    face = detect_face(photo, path, JITTER_COUNT)
    validate_face(face, path)
    return crop_portrait(photo, face), face


def validate_face(face: DetectedFace, path: Path) -> None:
    """Raise InputError if `face` is too small, or rotated too far from frontal, for reconstruction."""
    if (width_px := _measure_face_width(face)) < MIN_FACE_WIDTH_PX:
        raise InputError(
            f"{path}: the face is too small. Its aligned crop is {width_px:.0f} px wide, and the minimum is "
            f"{MIN_FACE_WIDTH_PX} px. Use a photo with a higher resolution."
        )
    if (angle_deg := estimate_view_angle(face.points)) > MAX_VIEW_ANGLE_DEG:
        raise InputError(
            f"{path}: the face is rotated about {angle_deg:.0f}° from frontal, and the maximum is "
            f"{MAX_VIEW_ANGLE_DEG}°. Use a more frontal photo."
        )


def crop_portrait(photo: Array, face: DetectedFace) -> Portrait:
    """Return the portrait of `face`, at about the resolution that it has in the uint8 RGB `photo`."""
    face_width_px = _measure_face_width(face)
    size = int(np.clip(face_width_px * PORTRAIT_SCALE, _MIN_PORTRAIT_SIZE, _MAX_PORTRAIT_SIZE))
    similarity = fit_similarity(get_five_landmarks(face.points), scale_template(size, PORTRAIT_SCALE))
    image = warp_image(photo, similarity, size)
    pixel_grid = np.indices((size, size), np.float32)[::-1].transpose(1, 2, 0)
    source_pixels = cv2.transform(np.ascontiguousarray(pixel_grid), cv2.invertAffineTransform(similarity))
    is_in_bounds = (source_pixels > -0.5) & (source_pixels < np.array(photo.shape[1::-1]) - 0.5)
    valid_mask = is_in_bounds.all(axis=2).astype(np.float32)
    person_mask = predict_person_mask(resize_image(image, (_SEGMENTATION_SIZE, _SEGMENTATION_SIZE)))
    return Portrait(
        image=image,
        valid_mask=valid_mask,
        person_mask=resize_image(person_mask, image.shape) * valid_mask,
        landmarks=apply_similarity(similarity, face.points),
        face_width_px=face_width_px,
        is_grayscale=_is_grayscale(image),
    )


def fit_crop_transform(landmarks: Array) -> Array:
    """Return the (2, 3) similarity that maps Face Mesh `landmarks` into the aligned crop."""
    return fit_similarity(get_five_landmarks(landmarks), ARCFACE_TEMPLATE)


def align_landmarks(landmarks: Array) -> Array:
    """Return Face Mesh `landmarks` in the pixels of the aligned crop."""
    return apply_similarity(fit_crop_transform(landmarks), landmarks)


def score_face(face: DetectedFace) -> float:
    """Return a quality score that is highest for a large, frontal face with open eyes and a closed, neutral mouth."""
    landmarks = align_landmarks(face.points)
    eye_opening = np.ptp(landmarks[EYE_INDICES, 1], axis=1).mean()
    mouth_opening, mouth_width = np.ptp(landmarks[INNER_LIP_INDICES, 1]), np.ptp(landmarks[OUTER_LIP_INDICES, 0])
    neutrality = min(eye_opening, 4.5) / 2 - mouth_opening / 8 - max(mouth_width - 31, 0) / 10
    return float(
        np.log(min(_measure_face_width(face), 300)) - (estimate_view_angle(face.points) / 25) ** 2 + neutrality
    )


def _measure_face_width(face: DetectedFace) -> float:
    """Return the aligned crop's width in the photo's pixels."""
    return TEMPLATE_SIZE / get_similarity_scale(fit_crop_transform(face.points))


def compute_face_normal(points: Array) -> Array:
    """Return the unit normal of the face with Face Mesh's `points`. It is (0, 0, 1) in a frontal view."""
    normal = np.cross(points[_RIGHT_EYE_CORNER] - points[_LEFT_EYE_CORNER], points[_CHIN] - points[_GLABELLA])
    return normal / np.linalg.norm(normal)


def estimate_view_angle(points: Array) -> float:
    """Return the angle in degrees between the optical axis and the normal of the face with Face Mesh's `points`."""
    return float(np.degrees(np.arccos(compute_face_normal(points)[2])))


def _is_grayscale(image: Array) -> bool:
    """Return True if the central colors are neutral, or collinear as in a sepia print or a tinted NIR frame."""
    center = slice(len(image) // 3, 2 * len(image) // 3, 2)
    colors = image[center, center].reshape(-1, 3).astype(np.float32)
    second_variance = np.linalg.eigvalsh(np.cov(colors.T))[1]
    return bool(second_variance < 0.8**2 or np.ptp(colors, axis=1).mean() < 3)
