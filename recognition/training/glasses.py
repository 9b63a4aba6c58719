"""An augmentation that draws glasses on aligned faces, so that every identity occurs with and without them.

Lengths are in pixels of the 112 px template. The ranges are our own estimates, not measurements.
"""

import torch
from torch import Tensor

from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE

from .randomness import BatchRandom, compute_pixel_centers

_EYE_Y_PX = float(ARCFACE_TEMPLATE[0, 1])
_TEMPLE_LENGTH_PX = 8  # the part of a temple arm that is visible from the front
_REFLECTION_GRID_SIZE = 12  # of the random fields for the lenses' glare and the frame's sheen


def add_glasses(images: Tensor, probability: float, random: BatchRandom) -> Tensor:
    """Draw a frame of random size, shape and brightness, with tint and glare, on each image with `probability`."""
    selected_indices, size = random.sample_bernoulli(probability, ()).nonzero()[:, 0], images.shape[-1]
    faces, positions = images[selected_indices], compute_pixel_centers(images) * TEMPLATE_SIZE / 2

    def sample_uniform(minimum: float, maximum: float) -> Tensor:
        return random.sample_uniform(minimum, maximum)[selected_indices]

    half_width, half_height, thickness = sample_uniform(12, 18), sample_uniform(7, 15), sample_uniform(0.5, 1.6)

    def compute_line_coverage(distance: Tensor) -> Tensor:
        return (distance / thickness).square().clamp(max=20).neg().exp()

    # Each lens is a superellipse. x and y are relative to the centre of the nearer lens.
    x = (positions - sample_uniform(-4, 4)).abs() - sample_uniform(2, 4) - half_width
    y = positions[:, None] + TEMPLATE_SIZE / 2 - _EYE_Y_PX - sample_uniform(-1, 5)
    sheared_y, exponent = y - sample_uniform(-0.05, 0.15) * x, sample_uniform(2, 4)
    radius = ((x / half_width).abs() ** exponent + (sheared_y / half_height).abs() ** exponent) ** (1 / exponent)
    lens_mask = (8 * (1 - radius)).clamp(0, 1)
    rim_mask = compute_line_coverage((radius - 1) * (half_width * half_height).sqrt())
    bar_mask = compute_line_coverage(y + half_height * sample_uniform(0.2, 0.8))  # the bridge and the temple arms
    bar_mask = bar_mask * (radius > 1) * (x < half_width + _TEMPLE_LENGTH_PX)

    reflections = random.sample_smooth_field(2.5, _REFLECTION_GRID_SIZE, size, channel_count=2)
    glare, sheen = reflections[selected_indices].split(1, dim=1)
    skin_color = faces[..., size // 3 : -size // 3, size // 3 : -size // 3].mean((2, 3), keepdim=True)
    frame_color = (skin_color * (sample_uniform(0, 1.3) + sample_uniform(0, 0.6) * sheen)).clamp(0, 1)
    faces = faces * (1 - lens_mask * sample_uniform(0, 0.25))
    faces = faces + (1 - faces) * lens_mask * (glare - sample_uniform(0.5, 2.5)).clamp(0, 1) / 2
    frame_opacity = torch.maximum(rim_mask, bar_mask) * sample_uniform(0.5, 1)
    return images.index_put((selected_indices,), faces.lerp(frame_color, frame_opacity))
