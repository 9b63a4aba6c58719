"""Augmentation that simulates real cameras, landmark detectors and scenes, per batch on the training device.

The ranges that a recipe does not set are our own estimates, not measurements.
"""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional

from nirvis.geometry.alignment import TEMPLATE_SIZE
from recognition.models.local_contrast import make_blur_matrix

from .appearance_changes import add_shadow, replace_surroundings, vary_skin
from .glasses import add_glasses
from .randomness import BatchRandom, compute_pixel_centers, make_resampling_matrix
from .recipe import AugmentationSettings

_BLUR_LEVEL_COUNT = 16
_WARP_CENTER_Y = 0.2  # near the centroid of the template's landmarks, where the image spans [-1, 1]
_LOW_RESOLUTIONS_PX = (28, 36, 48)
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in OpenCV's conversion to grey


def augment_images(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Augment (N, C, S, S) images in [0, 1], in the physical order: scene, lens, sensor and crop."""
    images = replace_surroundings(vary_skin(images, settings.skin, random), settings.surroundings, random)
    images = add_shadow(add_glasses(images, settings.glasses, random), settings.shadow, random)
    images = _warp_images(images, settings, random)
    images = _add_occlusion(images, settings, random)
    images = _filter_images(images, settings, random)
    images = _adjust_tones(images, settings, random)
    images = images.addcmul(random.sample_pixel_noise(images.shape[-1]), random.sample_uniform(0, settings.noise))
    return _fill_borders(images, settings, random).clamp(0, 1)


def convert_to_luma(images: Tensor) -> Tensor:
    """Return (N, 1, S, S) grey images for RGB or grey ones."""
    if images.shape[1] == 1:
        return images
    return (images * images.new_tensor(_LUMA_WEIGHTS).view(3, 1, 1)).sum(1, keepdim=True)


def _warp_images(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Simulate landmark errors, non-square pixels, perspective and expressions."""
    angle = random.sample_symmetric(math.radians(settings.rotation_deg))
    zoom = random.sample_symmetric(settings.zoom).exp()
    flip_sign = 1 - 2 * random.sample_bernoulli(settings.flip)
    shift = random.sample_symmetric(2 * settings.shift_px / TEMPLATE_SIZE, (2, 1, 1))
    stretch = random.sample_symmetric(settings.stretch / 2).exp()
    cos, sin, centers = zoom * angle.cos(), zoom * angle.sin(), compute_pixel_centers(images)
    x, y = flip_sign * stretch * centers, (centers[:, None] - _WARP_CENTER_Y) / stretch
    depth = 1 + random.sample_symmetric(settings.perspective) * x + random.sample_symmetric(settings.perspective) * y
    grid = (torch.cat([cos, sin], 1) * x + torch.cat([-sin, cos], 1) * y) / depth.clamp(min=0.25) + shift
    size = len(centers)
    grid += random.sample_smooth_field(2 * settings.elastic_px / TEMPLATE_SIZE, grid_size=6, size=size, channel_count=2)
    grid[:, 1] += _WARP_CENTER_Y
    grid.clamp_(1 / size - 1, 1 - 1 / size)  # replicates the border
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=False)


def _add_occlusion(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Cover a random rectangle with a uniform grey, to simulate a hand, a microphone or hair."""
    center, half_size = random.sample_symmetric(0.8, (1, 2, 1)), random.sample_uniform(0.1, 0.4, (1, 2, 1))
    is_inside = (compute_pixel_centers(images) - center).abs() < half_size
    column_mask, row_mask = (is_inside * random.sample_bernoulli(settings.occlusion)).split(1, dim=2)
    return images.lerp(random.sample_uniform(), row_mask.mT * column_mask)


def _filter_images(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Simulate defocus, in-camera sharpening or low resolution. All are separable, so each image needs one matrix."""
    filter_bank = _make_filter_bank(images.shape[-1], settings, images.device)
    blur_indices = random.sample_uniform(0, 2 * _BLUR_LEVEL_COUNT, (1,)).long()
    resampling_indices = 2 * _BLUR_LEVEL_COUNT + random.sample_uniform(0, len(_LOW_RESOLUTIONS_PX), (1,)).long()
    is_low_resolution = random.sample_bernoulli(settings.low_resolution, (1,)) > 0
    indices = torch.where(is_low_resolution, resampling_indices, blur_indices).clamp(max=len(filter_bank) - 1)
    matrices = filter_bank[indices]
    return matrices @ images @ matrices.mT


@functools.cache
def _make_filter_bank(size: int, settings: AugmentationSettings, device: torch.device) -> Tensor:
    """Return (F, size, size) matrices: the Gaussian blurs, their unsharp masks, and then the low resolutions."""
    positions = torch.arange(size) * TEMPLATE_SIZE / size
    sigmas = torch.linspace(0, settings.blur_px, _BLUR_LEVEL_COUNT).view(-1, 1, 1) + 1e-3
    blurs = make_blur_matrix(positions, sigmas)
    unsharp_masks = torch.eye(size).lerp(blurs, -settings.sharpen)
    low_sizes = [min(low_size, size) for low_size in _LOW_RESOLUTIONS_PX]
    resamplings = [make_resampling_matrix(low, size) @ make_resampling_matrix(size, low) for low in low_sizes]
    return torch.cat([blurs, unsharp_masks, torch.stack(resamplings)]).to(device)


def _adjust_tones(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Simulate a monochrome sensor, uneven lighting and the camera's tone curve."""
    if images.shape[1] == 3:
        images = images.lerp(convert_to_luma(images), random.sample_bernoulli(settings.grey))
    log_shading = random.sample_smooth_field(settings.shading, grid_size=4, size=images.shape[-1])
    gamma = random.sample_symmetric(settings.gamma).exp()
    images = torch.addcmul(log_shading, images.clamp(min=1e-3).log(), gamma).exp()
    offset, gain = random.sample_symmetric(settings.contrast / 3), 1 + random.sample_symmetric(settings.contrast)
    return torch.addcmul(offset, images, gain).clamp(0, 1)


def _fill_borders(images: Tensor, settings: AugmentationSettings, random: BatchRandom) -> Tensor:
    """Simulate a photo that ends inside the crop, where an aligner pads with black or a uniform grey."""
    bounds, centers = random.sample_uniform(0.6, 1.2, (1, 2, 2)), compute_pixel_centers(images)
    is_inside = (centers > -bounds[..., :1]) & (centers < bounds[..., 1:])
    column_mask, row_mask = is_inside.float().split(1, dim=2)
    border_mask = (1 - row_mask.mT * column_mask) * random.sample_bernoulli(settings.borders)
    return images.lerp(random.sample_uniform() * random.sample_bernoulli(0.5), border_mask)
