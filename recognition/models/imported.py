"""The base class of third-party networks, and the test runs that determine how to call one."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from nirvis.errors import InputError

from .backbone import Backbone
from .input_format import MAX_INPUT_SIZE, InputFormat, InputOptions

type Outputs = dict[str, Tensor]
type DeclaredShape = Sequence[int]  # with 0 for a dynamic dimension

# The inputs of ArcFace, SphereFace, LightCNN, FaceNet and VGGFace2, for a network that declares no size.
_COMMON_INPUT_SIZES = ((112, 112), (112, 96), (128, 128), (160, 160), (224, 224))
_EMBEDDING_NAME_PATTERN = re.compile("embed|pooler|descriptor|feat", re.IGNORECASE)
_CLASSIFIER_NAME_PATTERN = re.compile("logit|prob|class|score|softmax", re.IGNORECASE)
_TEST_BATCH_INDICES = [0, 1, 1, 0, 1]  # no channel count or common fixed batch size equals 5
MAX_RELATIVE_ERROR = 0.01  # between two implementations of one network; a cosine of 0.99995
MAX_HALF_PRECISION_ERROR = 0.04  # our estimate, for float16 against float32; a cosine of 0.9992


@dataclasses.dataclass(frozen=True)
class Signature:
    """How to call a network. `batch_size` is the only one at which it works, or 0 if it works at any."""

    input_format: InputFormat
    batch_size: int
    output_name: str
    embedding_size: int

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild the signature from the result of `dataclasses.asdict`, which may have passed through JSON."""
        fields = record["input_format"]
        input_format = InputFormat(**fields | {"mean": tuple(fields["mean"]), "std": tuple(fields["std"])})
        return cls(input_format, record["batch_size"], record["output_name"], record["embedding_size"])


class ImportedNet(Backbone):
    """A network with its own input format, which may work at only one batch size."""

    is_trainable = False  # True if it has gradients, and runs on any device

    def __init__(self, signature: Signature) -> None:
        input_format = signature.input_format
        super().__init__(input_format.channel_count, input_format.square_size, signature.embedding_size)
        self.signature = signature

    @property
    def input_format(self) -> InputFormat:
        return self.signature.input_format

    def run_network(self, inputs: Tensor) -> Tensor:
        """Return the embedding output for a batch in `input_format`, of a size that the signature allows."""
        raise NotImplementedError

    def run_batches(self, batches: Tensor) -> Tensor:
        """Return the stacked results of `run_network` for each element of `batches`."""
        return torch.stack([self.run_network(batch) for batch in batches])

    def forward(self, images: Tensor) -> Tensor:
        inputs, batch_size = self.input_format.convert_images(images), self.signature.batch_size
        if not batch_size:
            return self.run_network(inputs).reshape(inputs.shape[0], self.embedding_size)
        if padding_count := -len(inputs) % batch_size:
            inputs = torch.cat([inputs, inputs[:1].expand(padding_count, -1, -1, -1)])
        embeddings = self.run_batches(inputs.unflatten(0, (-1, batch_size)))
        return embeddings.reshape(len(inputs), self.embedding_size)[: len(images)]

    @torch.no_grad()
    def embed_test_images(self) -> Tensor:
        return self(make_test_images(self))

    def select_batch_size(self, candidates: Sequence[int], expected: Tensor, max_error: float) -> bool:
        """Set the first batch size at which a larger batch of the test images gives `expected`. Return if one does."""
        for batch_size in candidates:
            self.signature = dataclasses.replace(self.signature, batch_size=batch_size)
            try:
                with torch.no_grad():
                    embeddings = self(make_test_images(self)[_TEST_BATCH_INDICES])
            except Exception:  # ONNX Runtime's errors have no common base class, and a user's module can raise any
                continue
            if compute_relative_error(embeddings, expected[_TEST_BATCH_INDICES]) <= max_error:
                return True
        return False


def make_test_images(backbone: Backbone, count: int = 2) -> Tensor:
    """Return fixed 8-bit images in [0, 1]. They have coarse structure, since networks embed all white noise alike."""
    generator, size = torch.Generator().manual_seed(0), backbone.input_size
    coarse = functional.interpolate(torch.rand(count, backbone.channel_count, 4, 4, generator=generator), size)
    images = (204 * coarse + 51 * torch.rand(coarse.shape, generator=generator)).round() / 255
    return images.to(backbone.device)


def compute_relative_error(embeddings: Tensor, expected: Tensor) -> float:
    """Return the largest distance between corresponding rows, relative to the length of the expected row."""
    return float(((embeddings - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-12)).max())


def summarize_error(error: BaseException) -> str:
    """Return the last line of a library's error message, which has the cause, in at most 200 characters."""
    while error.__cause__:
        error = error.__cause__
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return f"{lines[-1].rpartition('Status Message: ')[2].rstrip('.'):.200}"


def probe_signature(
    run: Callable[[Tensor], Outputs],
    declared_shape: DeclaredShape,
    batch_sizes: Sequence[int],
    options: InputOptions,
    model_name: str,
) -> Signature:
    """Return the first input shape that `run` accepts, and the output that is the embedding.

    Args:
        run: the network, from an input tensor to all of its outputs.
        declared_shape: the input shape that the model file states.
        batch_sizes: the batch sizes to try, if `declared_shape` has none.
        options: the user's input size and output name.
        model_name: the subject of error messages.

    Raises:
        InputError: the network does not map images to an embedding.
    """
    failures: list[str] = []
    signatures: list[Signature] = []
    for input_format in _list_input_formats(declared_shape, options, model_name):
        # A 112x96 network that ends in a convolution also accepts 112x112, and then returns a longer, wrong embedding.
        if signatures and input_format != dataclasses.replace(signatures[0].input_format, width=96):
            continue
        for batch_size in declared_shape[:1] if declared_shape[0] else batch_sizes:
            shape = input_format.get_shape(batch_size)
            try:
                with torch.no_grad():
                    outputs = run(torch.full(shape, 0.5))
            except Exception as error:  # a user's module can raise any type
                size_advice = "" if all(declared_shape[1:]) else "Pass its size with --input-size HEIGHTxWIDTH, or "
                advice = f"{size_advice}export it again." if size_advice else "Export it again."
                failures.append(f"fails on an input of shape {shape} ({summarize_error(error)}). {advice}")
                continue
            if name := _select_embedding_output(outputs, batch_size, options.embedding_output, model_name):
                signatures.append(Signature(input_format, batch_size, name, outputs[name].numel() // batch_size))
                break
            shapes = ", ".join(f"{name} {tuple(value.shape)}" for name, value in outputs.items()) or "no tensor"
            failures.append(
                f"returns {shapes:.200} for an input of shape {shape}, not one vector per image. "
                "Pass a face recognition model, with its embedding as an output."
            )
    if not signatures:
        raise InputError(f"{model_name} {failures[0]}")
    return min(signatures, key=lambda signature: signature.embedding_size)


def _list_input_formats(declared_shape: DeclaredShape, options: InputOptions, model_name: str) -> Iterator[InputFormat]:
    """Yield the formats that are consistent with `declared_shape`, the most common one first."""
    layouts = []
    if len(declared_shape) == 4:
        _, first, second, third = declared_shape
        layouts = [(False, first, second, third), (True, third, first, second)]
    layouts = [
        (is_nhwc, channel_count, height, width)
        for is_nhwc, channel_count, height, width in layouts
        if channel_count in (0, 1, 3) and all(size == 0 or 3 < size <= MAX_INPUT_SIZE for size in (height, width))
    ]
    if not layouts:
        raise InputError(
            f"{model_name} takes the shape ({', '.join(str(size or '?') for size in declared_shape)}), not images as "
            f"(N, C, H, W) or (N, H, W, C) with 1 or 3 channels and at most {MAX_INPUT_SIZE} px. "
            "Pass a face recognition model."
        )
    yield from dict.fromkeys(
        InputFormat(channel_count or default_count, height or size[0], width or size[1], is_nhwc)
        for is_nhwc, channel_count, height, width in layouts
        for size in ([options.input_size] if options.input_size else _COMMON_INPUT_SIZES)
        for default_count in (3, 1)
    )


def _select_embedding_output(
    outputs: Outputs, batch_size: int, requested_name: str | None, model_name: str
) -> str | None:
    """Return the name of an output that has one vector per image, such as AdaFace's first and not its norm."""

    def is_embedding(value: Tensor) -> bool:
        shape = (1, *value.shape) if value.ndim == 1 and batch_size == 1 else value.shape  # after squeeze()
        is_vector = len(shape) > 1 and shape[0] == batch_size and 1 < max(shape[1:]) == math.prod(shape[1:])
        return is_vector and value.is_floating_point()

    if requested_name is not None and requested_name not in outputs:
        raise InputError(
            f"{model_name} has no output {requested_name!r}. Pass --embedding-output with one of: {', '.join(outputs)}."
        )
    names = [name for name, value in outputs.items() if requested_name in (name, None) and is_embedding(value)]
    return min(
        names,
        key=lambda name: (bool(_CLASSIFIER_NAME_PATTERN.search(name)), not _EMBEDDING_NAME_PATTERN.search(name)),
        default=None,
    )
