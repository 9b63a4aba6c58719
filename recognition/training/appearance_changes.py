"""Augmentations for what changes between two days: hair and background, skin, and the direction of the light.

Renders of one person share all their textures, which photos do not. Lengths are pixels of a 112 px crop, and the ranges
are our own estimates. A disabled augmentation draws no random numbers, and takes no time.
"""

import math

import torch
from torch import Tensor

from nirvis.geometry.alignment import TEMPLATE_SIZE

from .randomness import BatchRandom, compute_pixel_centers

_FACE_CENTER_Y_PX = 16  # below the crop's centre
_SKIN_GRID_SIZE = 24
_MIRRORED_SKIN_WEIGHT = 0.7  # make-up and folds are nearly symmetric


def replace_surroundings(images: Tensor, probability: float, random: BatchRandom) -> Tensor:
    """Replace the pixels outside a random ellipse around the face with those of the image rotated by 90°."""
    if not probability:
        return images
    positions = compute_pixel_centers(images) * TEMPLATE_SIZE / 2
    x = (positions - random.sample_symmetric(6)) / random.sample_uniform(38, 54)
    y = (positions[:, None] - _FACE_CENTER_Y_PX) / random.sample_uniform(38, 66)
    mask = (8 * (torch.hypot(x, y) - 1)).clamp(0, 1) * random.sample_bernoulli(probability)
    return images.lerp(images.mT.flip(2), mask)


def vary_skin(images: Tensor, max_log_gain: float, random: BatchRandom) -> Tensor:
    """Multiply by a nearly symmetric random field, to simulate make-up, stubble and ageing."""
    if not max_log_gain:
        return images
    field = random.sample_smooth_field(max_log_gain, _SKIN_GRID_SIZE, images.shape[-1])
    return images * ((field + _MIRRORED_SKIN_WEIGHT * field.flip(3)) * random.sample_uniform()).exp()


def add_shadow(images: Tensor, max_log_gain: float, random: BatchRandom) -> Tensor:
    """Darken one side of a random line, with a soft or a hard edge."""
    if not max_log_gain:
        return images
    positions, angle = compute_pixel_centers(images) * TEMPLATE_SIZE / 2, random.sample_symmetric(math.pi)
    distance = positions * angle.cos() + positions[:, None] * angle.sin() - random.sample_symmetric(20)
    side = (distance / random.sample_uniform(3, 30)).tanh()
    return images * (random.sample_uniform(0, max_log_gain) * (side - 0.5)).exp()
