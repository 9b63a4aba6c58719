"""The base class of all networks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .input_format import UNIT_RANGE, InputFormat

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in OpenCV


class Backbone(nn.Module):
    """Maps aligned faces, (N, channel_count, input_size, input_size) in [0, 1], to (N, embedding_size) embeddings."""

    def __init__(self, channel_count: int, input_size: int, embedding_size: int) -> None:
        super().__init__()
        self.channel_count, self.input_size, self.embedding_size = channel_count, input_size, embedding_size
        self.original_normalization = UNIT_RANGE

    @property
    def device(self) -> torch.device:
        return next((tensor.device for tensor in (*self.parameters(), *self.buffers())), torch.device("cpu"))

    @property
    def inference_batch_size(self) -> int:
        return 16 if self.device.type == "cpu" else 128  # a CPU is fastest while the activations fit in its cache

    @property
    def input_format(self) -> InputFormat:
        """What the network took before it was loaded, and takes again in the ONNX file of `Model.save`."""
        square_format = InputFormat(self.channel_count, self.input_size, self.input_size)
        return square_format.replace_normalization(self.original_normalization)

    def get_config(self) -> dict[str, Any]:
        """Return what a model file must store to rebuild this network, besides its architecture name and input size."""
        return {"normalization": self.original_normalization}

    def move_to(self, device: str | torch.device) -> "Backbone":
        """Return this network, or an equivalent one if it cannot run there, on `device` and in evaluation mode."""
        return self.to(device).eval()

    def compute_embeddings(self, images: Tensor) -> Tensor:
        """Return the raw (N, D) embeddings of float (N, 1 or 3, S, S) images in [0, 1], for any S. It has gradients."""
        if images.shape[1] > self.channel_count:
            images = (images * images.new_tensor(_LUMA_WEIGHTS).view(3, 1, 1)).sum(1, keepdim=True)
        if images.shape[2:] != (self.input_size, self.input_size):
            images = functional.interpolate(images, self.input_size, mode="bilinear", antialias=True)
        images = images.expand(-1, self.channel_count, -1, -1)
        memory_format = torch.contiguous_format if images.is_mps else torch.channels_last
        return self(images.contiguous(memory_format=memory_format))

    def project_embeddings(self, matrix: Tensor) -> bool:
        """Fold a (D, D) matrix into the last linear layer, and return if that is possible. See `projection`."""
        from .projection import project_embeddings  # it imports the subclasses

        return project_embeddings(self, matrix)

    @torch.no_grad()
    def embed_crops(self, crops: np.ndarray) -> np.ndarray:
        """Return the normalized sum of the unit embeddings of each uint8 (C, S, S) crop and of its mirror image."""
        images = torch.from_numpy(crops).to(self.device) / 255
        original, mirrored = functional.normalize(self.compute_embeddings(torch.cat([images, images.flip(3)]))).chunk(2)
        return functional.normalize(original + mirrored).cpu().numpy()
