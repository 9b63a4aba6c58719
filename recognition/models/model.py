"""A network together with the hashes of its training identities."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from nirvis.errors import InputError
from nirvis.io.files import open_atomic
from recognition.data.crops import prepare_crop
from recognition.data.image_hashes import Hashes

from .backbone import Backbone
from .graph import GraphNet
from .imported import ImportedNet
from .thresholds import Thresholds, encode_thresholds

# Of model.pt, checkpoint.pt and the metadata of exported ONNX files. Format 1 had `trained_on` as hexadecimal words.
# Format 3 added the thresholds, the input format and the original of an ONNX graph.
MODEL_FORMAT = 3


@dataclass
class Model:
    """A face recognition model, as `load_model` returns it.

    Attributes:
        architecture: the backbone's name, such as "shallow", "lightcnn29", "onnx" or "module".
        backbone: the network, a `torch.nn.Module` from float (N, C, S, S) images in [0, 1] to raw embeddings.
        training_hashes: the sorted uint64 hashes of the origins and images that it, or any model that initialized it,
            was trained on.
        thresholds: the decision thresholds for each comparison that has them: "nir-vis", "vis-vis" or "nir-nir".
        is_input_assumed: the file does not state its channel order and normalization.
    """

    architecture: str
    backbone: Backbone = field(repr=False)
    training_hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64), repr=False, compare=False)
    thresholds: dict[str, Thresholds] = field(default_factory=dict, repr=False)
    is_input_assumed: bool = field(default=False, repr=False)

    def describe_input(self) -> str:
        """Return the original network's input, such as "112x96 RGB in NCHW layout, as (pixel - 127.5) / 127.5"."""
        return str(self.backbone.input_format)

    def embed_images(self, images: ArrayLike) -> NDArray[np.float32]:
        """Compute the embeddings that `recognition.evaluate` compares: the mean direction of an image and its mirror.

        Args:
            images: a uint8 batch of aligned faces, either RGB with shape (N, H, W, 3), or grey with shape (N, H, W) or
                (N, H, W, 1). They are padded to squares and resized to the network's input size.

        Returns:
            A float32 (N, D) array whose rows have unit length, so that a dot product is a cosine similarity.

        Raises:
            InputError: `images` has another type or shape, or the network returns NaN.

        Example:
            >>> similarities = model.embed_images(pairs.nir) @ model.embed_images(pairs.vis).T
        """
        batch, backbone = _validate_images(images), self.backbone.eval()
        embeddings = [np.empty((0, backbone.embedding_size), np.float32)] if len(batch) == 0 else []
        for start in range(0, len(batch), backbone.inference_batch_size):
            crops = [
                prepare_crop(image, backbone.channel_count, backbone.input_size, "Each of the images")
                for image in batch[start : start + backbone.inference_batch_size]
            ]
            embeddings.append(backbone.embed_crops(np.stack(crops)))
        result = np.concatenate(embeddings)
        if not np.isfinite(result).all():
            raise InputError("The model returns NaN for these images. Use an earlier checkpoint.")
        return result

    def to_record(self) -> dict[str, Any]:
        """Return the content of a model file. It has only tensors and plain values, and so no module paths."""
        backbone = self.backbone
        if isinstance(backbone, ImportedNet) and not isinstance(backbone, GraphNet):
            from .onnx_export import convert_to_graph  # onnx is slow to import

            backbone = convert_to_graph(backbone)
        return {
            "format": MODEL_FORMAT,
            "architecture": "onnx" if isinstance(backbone, GraphNet) else self.architecture,
            "size": backbone.input_size,
            "state_dict": {name: value.cpu() for name, value in backbone.state_dict().items()},
            "thresholds": encode_thresholds(self.thresholds),
            "trained_on": torch.tensor(self.training_hashes.view(np.int64)),
            **backbone.get_config(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically, as a file that `load_model` and every command accept.

        A `path` that ends in .onnx gets the inputs, outputs and preprocessing of the model that was loaded, and is
        verified against ONNX Runtime. Any other gets a PyTorch file of tensors and plain values.

        Raises:
            InputError: the network cannot be exported.
            StorageError: `path` cannot be written.
        """
        if Path(path).suffix.lower() == ".onnx":
            from .onnx_export import write_onnx

            write_onnx(self, Path(path))
        else:
            save_record(Path(path), self.to_record())


def save_record(path: Path, record: dict[str, Any]) -> None:
    """Write tensors and plain values atomically, in PyTorch's format."""
    with open_atomic(path) as file:
        try:
            torch.save(record, file)
        except RuntimeError as error:  # after a failed write, PyTorch raises this while it closes the archive
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def parse_hexadecimal_hashes(text: str) -> Hashes:
    """Return the training hashes in the `trained_on` field of format 1."""
    return np.array(sorted(int(word, 16) for word in text.split()), np.uint64)


def _validate_images(images: ArrayLike) -> np.ndarray:
    """Return `images` as a uint8 array of shape (N, H, W) or (N, H, W, 3)."""
    try:
        batch = np.asarray(images)
    except ValueError:
        raise InputError("images must all have the same shape. Embed each size separately.") from None
    if batch.dtype != np.uint8:
        raise InputError(f"images must be uint8, got {batch.dtype}. Scale them to 0..255 and convert them.")
    is_grey = batch.ndim == 3 and batch.shape[2] > 4  # a shorter last axis is the channels of a single image
    has_channel_axis = batch.ndim == 4 and batch.shape[3] in (1, 3)
    if not (is_grey or has_channel_axis) or 0 in batch.shape[1:]:
        raise InputError(
            f"images must have shape (N, H, W, 3) or (N, H, W), got {batch.shape}. For one image, pass image[None]."
        )
    return batch[..., 0] if batch.shape[3:] == (1,) else batch
