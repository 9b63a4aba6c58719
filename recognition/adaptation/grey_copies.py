"""Approximate NIR copies of VIS photos. They lack a render's physics, but have the detail of real faces.

Lengths are in pixels of the 112 px template. The ranges are our own estimates, not measurements.
"""

import torch
from torch import Tensor

from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE
from recognition.training.randomness import BatchRandom, compute_pixel_centers

_EYE_OFFSET_PX = float(ARCFACE_TEMPLATE[1, 0] - ARCFACE_TEMPLATE[0, 0]) / 2
_EYE_Y_PX = float(ARCFACE_TEMPLATE[0, 1])
_FACE_CENTER_Y_PX = 64


def simulate_flood_image(photos: Tensor, random: BatchRandom) -> Tensor:
    """Convert (N, C, S, S) aligned photos in [0, 1] to (N, 1, S, S) images that resemble a flood-lit NIR crop."""
    size = photos.shape[-1]
    x = compute_pixel_centers(photos) * TEMPLATE_SIZE / 2
    y = x[:, None] + TEMPLATE_SIZE / 2

    # Extrapolating from green past red fades lips and redness, as haemoglobin's absorption falls.
    log_photos = (photos + 0.02).log()
    log_images = log_photos[:, photos.shape[1] // 2, None].lerp(log_photos[:, :1], random.sample_uniform(0.6, 1.4))
    cheeks = log_images[..., size * 9 // 16 : size * 11 // 16, size // 4 : -size // 4]
    images = (log_images - cheeks.mean((2, 3), keepdim=True)).exp()  # relative to the skin, whatever its tone

    # An iris is mid grey, the sclera is dim, and the cornea reflects the flood.
    eye_x, eye_y = x.abs() - _EYE_OFFSET_PX, y - _EYE_Y_PX
    eye_mask = _compute_gaussian((eye_x / 6).square() + (eye_y / 2.5).square()) * random.sample_uniform(0, 0.8)
    images = images.lerp(random.sample_uniform(0.5, 0.85), eye_mask)
    glint = _compute_gaussian((eye_x.square() + eye_y.square()) / random.sample_uniform(0.5, 2))
    images = images + glint * random.sample_uniform(-0.5, 0.8).clamp(min=0)

    # The flood's irradiance falls toward the edge of the face, and hardly reaches the background.
    squared_radius = ((x - random.sample_symmetric(8)) / random.sample_uniform(40, 60)).square()
    squared_radius = squared_radius + ((y - _FACE_CENTER_Y_PX - random.sample_symmetric(12)) / 72).square()
    falloff = _compute_gaussian(squared_radius.square() * random.sample_uniform(0, 1.5))
    return (images * falloff * random.sample_uniform(0.4, 0.8)).clamp(0, 1)


def _compute_gaussian(squared_distance: Tensor) -> Tensor:
    return torch.exp(-squared_distance.clamp(max=20))  # smaller values would be denormal, which CPUs multiply slowly
