import numpy as np
import pytest
import torch

from recognition.training.augmentation import augment_images
from recognition.training.randomness import BatchRandom
from recognition.training.recipe import AugmentationSettings

ALL_DISABLED = dict.fromkeys(AugmentationSettings.model_fields, 0)


def apply_augmentations(images, **strengths):
    random = BatchRandom(np.random.default_rng(0), len(images), slice(None), torch.device("cpu"))
    return augment_images(images, AugmentationSettings(**ALL_DISABLED | strengths), random)


def test_disabled_augmentation_is_the_identity_and_flip_mirrors():
    images = torch.rand(4, 3, 32, 32)
    torch.testing.assert_close(apply_augmentations(images), images, atol=2e-3, rtol=0)
    torch.testing.assert_close(apply_augmentations(images, flip=1), images.flip(3), atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", sorted(ALL_DISABLED.keys() - {"sharpen"}))  # sharpen has no effect without blur_px
def test_each_augmentation_changes_images_and_keeps_their_range(name):
    images = torch.rand(32, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    result = apply_augmentations(images, **{name: 0.25 if name == "perspective" else 1})
    assert (result - images).abs().max() > 0.05
    assert 0 <= result.min() <= result.max() <= 1


def test_glasses_are_drawn_around_the_eyes():
    is_changed = (apply_augmentations(torch.full((32, 1, 112, 112), 0.5), glasses=1) - 0.5).abs()[:, 0] > 0.01
    assert is_changed[:, 45:60].any(2).any(1).all()
    assert not is_changed[:, :28].any()
    assert not is_changed[:, 82:].any()  # the mouth is at y = 92


def test_replaced_surroundings_leave_the_eyes_nose_and_mouth():
    images = torch.rand(32, 1, 112, 112, generator=torch.Generator().manual_seed(0))
    differences = (apply_augmentations(images, surroundings=1) - images).abs()
    assert differences[..., 50:94, 38:74].max() < 2e-3
    assert differences[..., :8, :8].mean() > 0.2
