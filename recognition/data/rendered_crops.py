"""The work of a `GeneratedFaceDataset`'s child process. This module does not import PyTorch, which that never needs."""

import functools
from collections.abc import Iterator

import numpy as np

from nirvis.config.spec import Device, Spec
from nirvis.pipeline.renderer import Renderer
from nirvis.python_api import generate_head

from .crops import align_portrait, prepare_crop

_get_renderer = functools.cache(Renderer)


def render_crops(
    spec: Spec, index: int, channel_count: int, size: int, device: Device, thread_count: int
) -> Iterator[list[np.ndarray]]:
    """Yield the VIS and NIR crops, uint8 (channel_count, size, size), of each shot of the generated person `index`."""
    head = generate_head(spec.seed, index, spec=spec)
    for pair in _get_renderer(device, thread_count).render_pairs(head, spec, head.name, range(spec.pairs)):
        images = [pair.images["vis"], pair.images["nir"]]
        if spec.camera.framing != "aligned":
            images = [align_portrait(image, pair.landmarks) for image in images]
        yield [prepare_crop(image, channel_count, size, head.name) for image in images]
