"""Detection of a glasses frame in a portrait, and its removal from the pixels. Lengths are mm.

The portrait is resampled on the surface in which a frame would lie. There, two mirrored superellipses are matched to
thin lines. The frame is accepted if both their lower rims and a bridge across the nose are present.
"""

import functools
import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.glasses_frames import GlassesFrame
from nirvis.heads.procedural.pigments import to_rgb
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.optics.camera import CROP_WIDTH_MM, PinholeCamera
from nirvis.photos.faces import BROW_INDICES, EYE_INDICES
from nirvis.photos.warping import sample_image

from .filters import fill_holes
from .portrait import Portrait

_HALF_WIDTH_MM, _HALF_HEIGHT_MM = 90, 50  # of the resampled image, which has 1 pixel per mm
_FRAME_Y_MM, _FRAME_CURVATURE = -15, 0.0018
_ORIENTATION_COUNT = 8
_LINE_SIGMAS_MM = (1.1, 2.0)
_HALF_SATURATION = 0.05  # the scale-normalized curvature of the log luminance that gives a response of 0.5
_OUTLINE_ANGLES = np.linspace(0, 2 * np.pi, 36, endpoint=False)
_MIN_SCORE = 0.67
_SHADOW_OFFSET_MM = 14
_MAX_TINT = 0.16  # the luminance of sunglasses, relative to the cheeks'


@dataclass(frozen=True, eq=False)
class GlassesEstimate:
    score: float  # from 0 to 1
    outline: Array  # inner x, outer x, bottom z, top z, exponent and shear of a lens
    bridge_z_mm: float
    rim_width_mm: float
    color: Array  # (3,) linear, as lit in the photo
    is_tinted: bool  # the eyes are hidden by sunglasses

    @property
    def is_detected(self) -> bool:
        return self.score >= _MIN_SCORE

    def to_frame(self, illuminant: Array) -> GlassesFrame:
        """Return the frame to generate. `illuminant` is the color that an albedo of 1 would have on the face."""
        inner_x, outer_x, bottom_z, top_z, exponent, _ = self.outline.tolist()
        # The measured color includes the skin around the rim, so it is darkened.
        rgb = np.clip(self.color / illuminant, 0.02, 0.6) ** 1.5
        half_width, half_height = (outer_x - inner_x) / 2, (top_z - bottom_z) / 2
        return GlassesFrame(
            self.rim_width_mm, inner_x, half_width, half_height, top_z - half_height, exponent, to_rgb(rgb)
        )


def estimate_glasses(portrait: Portrait, camera: PinholeCamera) -> GlassesEstimate:
    """Return the frame that best matches `portrait`, into which `camera` projects. It may be absent."""
    x, z = np.meshgrid(np.arange(-_HALF_WIDTH_MM, _HALF_WIDTH_MM + 1), np.arange(-_HALF_HEIGHT_MM, _HALF_HEIGHT_MM + 1))
    pixels = _project_frame_points(camera, x, z)
    colors = sample_image(cv2.GaussianBlur(portrait.to_linear(), (0, 0), 0.3 / portrait.pixel_mm), pixels)
    luminance = colors @ LUMINANCE_WEIGHTS
    log_luminance = np.log(luminance + 0.15 * np.median(luminance) + 1e-4)
    eyes = sample_image(portrait.rasterize_loops(*EYE_INDICES), pixels)
    responses = _detect_lines(log_luminance) * (1 - cv2.dilate(eyes, np.ones((9, 7), np.uint8)))

    outlines, indices = _list_outlines()
    symmetric = (responses + np.roll(responses[::-1, :, ::-1], 1, axis=0)) / 2
    point_scores = symmetric.ravel()[indices]
    # The upper rim is confused with the eyebrow, and the outer one with the face's outline.
    weights = np.where(np.sin(_OUTLINE_ANGLES) > 0.4, 0.5, 1).astype(np.float32)
    best = np.argmax(point_scores @ weights)
    lower_scores = np.sort(point_scores[best, np.sin(_OUTLINE_ANGLES) < -0.1])
    rim_score = lower_scores[: -len(lower_scores) // 4].mean()
    bridge_rows = responses[_ORIENTATION_COUNT // 2, :, _HALF_WIDTH_MM - 6 : _HALF_WIDTH_MM + 7].mean(axis=1)
    bridge_rows *= (z[:, 0] > -6) & (z[:, 0] < 20)
    rim_width_mm, color = _measure_rim(colors, log_luminance, outlines[best])
    score = float(np.sqrt(rim_score * bridge_rows.max()))
    is_lens = (np.hypot((np.abs(x) - 34) / 20, (z + 4) / 11) < 1).ravel()
    is_cheek = ((np.abs(np.abs(x) - 38) < 14) & (z < -38)).ravel()
    is_tinted = np.percentile(luminance.ravel()[is_lens], 70) < _MAX_TINT * np.median(luminance.ravel()[is_cheek])
    bridge_z_mm = float(z[bridge_rows.argmax(), 0])
    return GlassesEstimate(score, outlines[best], bridge_z_mm, rim_width_mm, color, bool(is_tinted))


def remove_glasses(portrait: Portrait, camera: PinholeCamera, glasses: GlassesEstimate) -> Portrait:
    """Return `portrait` with the frame, its shadows and the reflections on the lenses inpainted."""
    inner_x, outer_x, _, top_z = glasses.outline[:4]
    band, lenses = np.zeros((2, portrait.size, portrait.size), np.uint8)
    band_px = round((glasses.rim_width_mm + 9) / portrait.pixel_mm)
    x, z = _compute_outline_points(glasses.outline)
    for side in (-1, 1):
        rim = _project_frame_points(camera, side * x, z)
        bridges = [
            _project_frame_points(camera, np.array([0, side * (inner_x + 5)]), np.full(2, height))
            for height in (glasses.bridge_z_mm, (top_z + glasses.bridge_z_mm) / 2)
        ]
        hinge = _project_frame_points(camera, np.array([side * outer_x]), np.array([top_z - 10]))
        temple = np.vstack([hinge, camera.project_points(np.array([[side * 0.074, 0.07, 0.007]]))])
        paths = [np.rint(path).astype(np.int32) for path in (np.vstack([rim, rim[:1]]), *bridges, temple)]
        cv2.polylines(band, paths, False, (1,), band_px)
        cv2.polylines(
            band, [paths[0][1:18] - (0, band_px // 3)], False, (1,), band_px
        )  # the upper rim is often thicker
        cv2.fillPoly(lenses, paths[:1], (1,))

    # A median filter that is wider than the rim removes it, and keeps edges such as the face's outline.
    median_px = 2 * round((glasses.rim_width_mm + 3.5) / portrait.pixel_mm) + 1
    smooth = cv2.medianBlur(portrait.image, median_px)
    log_ratio = np.log((portrait.image @ LUMINANCE_WEIGHTS + 12) / (smooth @ LUMINANCE_WEIGHTS + 12))
    is_frame = (band > 0) & (np.abs(log_ratio) > 0.05) | (lenses > 0) & (log_ratio > 0.14)
    # The frame's shadow falls on the cheeks, as does a faint lower rim that the outline missed.
    cheeks = np.roll(lenses, round(_SHADOW_OFFSET_MM / portrait.pixel_mm), axis=0)
    is_frame |= (cheeks > lenses) & (np.abs(log_ratio) > 0.12)
    skin_luminance = np.median((portrait.image @ LUMINANCE_WEIGHTS)[band > 0])
    brows = portrait.rasterize_loops(*BROW_INDICES)
    is_frame |= (band > brows) & (portrait.image @ LUMINANCE_WEIGHTS < 0.55 * skin_luminance)
    margin_px = max(1.0, 0.6 * CROP_WIDTH_MM / portrait.face_width_px) / portrait.pixel_mm
    mask = cv2.dilate(is_frame.astype(np.uint8), np.ones((2 * round(margin_px) + 1,) * 2, np.uint8))
    eyes = cv2.dilate(portrait.rasterize_loops(*EYE_INDICES), np.ones((round(5 / portrait.pixel_mm),) * 2, np.uint8))
    mask[eyes > 0] = 0
    # The eyes are masked too, so that their dark pixels do not spread, and are then restored.
    inpainted = fill_holes(portrait.image.astype(np.float32), 1 - np.maximum(mask, eyes)).round().astype(np.uint8)
    return replace(portrait, image=np.where(mask[..., None], inpainted, portrait.image))


def _project_frame_points(camera: PinholeCamera, x: Array, z: Array) -> Array:
    return camera.project_points(np.stack([x, _FRAME_Y_MM + _FRAME_CURVATURE * x**2, z], axis=-1) / 1000)


def _detect_lines(log_luminance: Array) -> Array:
    """Return (orientations, H, W) responses from 0 to 1 to bright or dark lines, by the angle of their normal."""
    angles = np.arange(_ORIENTATION_COUNT, dtype=np.float32)[:, None, None] * np.pi / _ORIENTATION_COUNT
    cosines, sines, strengths = np.cos(angles), np.sin(angles), []
    for sigma in _LINE_SIGMAS_MM:
        smooth = cv2.GaussianBlur(log_luminance, (0, 0), sigma)
        xx, xz, zz = (cv2.Sobel(smooth, cv2.CV_32F, 2 - order, order) * sigma**2 / 4 for order in range(3))
        across = cosines**2 * xx + 2 * cosines * sines * xz + sines**2 * zz
        strengths.append((np.abs(across) - np.abs(xx + zz - across)) / sigma**0.5)
    strength = np.max(strengths, axis=0).clip(0)
    kernel = np.ones((3, 3), np.uint8)
    return np.array([cv2.dilate(plane, kernel) for plane in strength**2 / (strength**2 + _HALF_SATURATION**2)])


def _compute_outline_points(outlines: Array) -> tuple[Array, Array]:
    """Return the x and z of points on the lens at positive x, for (..., 6) `outlines`."""
    inner_x, outer_x, bottom_z, top_z, exponent, shear = np.moveaxis(outlines, -1, 0)[..., None]
    cosines, sines = np.cos(_OUTLINE_ANGLES), np.sin(_OUTLINE_ANGLES)
    norms = (np.abs(cosines) ** exponent + np.abs(sines) ** exponent) ** (1 / exponent)
    x, z = cosines / norms, sines / norms
    x = x + shear * np.minimum(z, 0) * np.minimum(x, 0.3 * x)  # clearance for the nose
    return (inner_x + outer_x + x * (outer_x - inner_x)) / 2, (bottom_z + top_z + z * (top_z - bottom_z)) / 2


def _compute_outline_normals(x: Array, z: Array) -> Array:
    """Return the angle of the outward normal at each point of closed outlines."""
    return np.arctan2(np.roll(x, 1, -1) - np.roll(x, -1, -1), np.roll(z, -1, -1) - np.roll(z, 1, -1))


@functools.cache
def _list_outlines() -> tuple[Array, Array]:
    """Return the (N, 6) candidate outlines, and the (N, points) flat indices of their points in the line responses."""
    grid = itertools.product((5, 8, 11), range(53, 72, 3), range(-38, -11, 2), range(4, 24, 3), (2.2, 3.2), (0.1, 0.45))
    outlines = np.array([row for row in grid if 25 <= row[3] - row[2] <= row[1] - row[0]], np.float32)
    x, z = _compute_outline_points(outlines)
    orientations = np.rint(_compute_outline_normals(x, z) / np.pi * _ORIENTATION_COUNT) % _ORIENTATION_COUNT
    coordinates = np.rint([orientations, z + _HALF_HEIGHT_MM, x + _HALF_WIDTH_MM]).astype(int)
    shape = (_ORIENTATION_COUNT, 2 * _HALF_HEIGHT_MM + 1, 2 * _HALF_WIDTH_MM + 1)
    return outlines, np.ravel_multi_index(tuple(coordinates), shape).astype(np.int32)


def _measure_rim(colors: Array, log_luminance: Array, outline: Array) -> tuple[float, Array]:
    """Return the width and the linear color of the lower and inner rims, from profiles across them."""
    x, z = _compute_outline_points(outline)
    angles, offsets = _compute_outline_normals(x, z)[:, None], np.arange(-7, 7.1, 0.5)
    is_used = (np.sin(_OUTLINE_ANGLES) < 0.6) & (np.cos(_OUTLINE_ANGLES) < 0.8)
    x, z = (x[:, None] + offsets * np.cos(angles))[is_used], (z[:, None] + offsets * np.sin(angles))[is_used]
    positions = np.stack([np.vstack([x, -x]) + _HALF_WIDTH_MM, np.vstack([z, z]) + _HALF_HEIGHT_MM], axis=-1)
    profiles = sample_image(log_luminance, positions)
    deviations = np.abs(profiles - np.median(profiles[:, np.abs(offsets) > 4], axis=1, keepdims=True))
    deviations *= np.abs(offsets) <= 4
    width_mm = 0.5 * np.median(np.sum(deviations > 0.6 * deviations.max(axis=1, keepdims=True), axis=1))
    peak_colors = sample_image(colors, positions)[np.arange(len(positions)), deviations.argmax(axis=1)]
    # A faint line is a thin rim that the photo does not resolve.
    contrast = np.median(deviations.max(axis=1))
    return float(np.clip(width_mm * min(contrast / 0.9, 1), 1.2, 5.5)), np.median(peak_colors, axis=0)
