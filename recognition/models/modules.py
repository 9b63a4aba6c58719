"""Networks that are PyTorch code: a user's module, a torch.export archive or a TorchScript archive."""

import contextlib
import copy
import dataclasses
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils._python_dispatch import TorchDispatchMode

from nirvis.errors import InputError

from .backbone import Backbone
from .imported import (
    MAX_HALF_PRECISION_ERROR,
    MAX_RELATIVE_ERROR,
    ImportedNet,
    Outputs,
    Signature,
    probe_signature,
    summarize_error,
)
from .input_format import RAW_RANGE, InputOptions, infer_normalization

# The index of the argument that has the data, by the name of a linear layer's ATen operator.
_LINEAR_INPUT_INDICES = {"convolution": 0, "_convolution": 0, "conv2d": 0, "linear": 0, "mm": 0, "addmm": 1}


class ModuleNet(ImportedNet):
    """A PyTorch module, which stays in evaluation mode: as in an ONNX graph, its batch statistics are frozen.

    Attributes:
        module: the network, with its own input format and outputs.
    """

    def __init__(self, module: nn.Module, signature: Signature, input_dtype: torch.dtype, name: str) -> None:
        super().__init__(signature)
        self.module, self.input_dtype, self.name = module, input_dtype, name

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def move_to(self, device: str | torch.device) -> Backbone:
        if self.is_trainable or torch.device(device).type == "cpu":
            return super().move_to(device)
        from .onnx_export import convert_to_graph  # it imports this module

        return convert_to_graph(self).move_to(device)

    def run_network(self, inputs: Tensor) -> Tensor:
        return run_module(self.module, inputs, self.input_dtype)[self.signature.output_name].float()


class OriginalInterface(nn.Module):
    """One of nirvis's architectures, with the pixel range that its checkpoint's authors use."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, inputs: Tensor) -> Tensor:
        mean, std = self.backbone.original_normalization
        return self.backbone(inputs * (std / 255) + mean / 255)


def run_module(module: nn.Module, inputs: Tensor, input_dtype: torch.dtype) -> Outputs:
    """Return the tensors that `module` returns, by their keys or else by their indices."""
    # Published code often flattens with view(), which fails in the channels_last memory format.
    inputs = (inputs if input_dtype.is_floating_point else inputs.round()).to(input_dtype).contiguous()
    result = module(inputs)
    items = (
        result.items()
        if isinstance(result, Mapping)
        else enumerate(result if isinstance(result, tuple | list) else [result])
    )
    return {str(key): value for key, value in items if isinstance(value, Tensor)}


def read_archive(path: Path, is_torchscript: bool) -> nn.Module | ExportedProgram:
    """Raise an InputError if PyTorch cannot read the archive."""
    try:
        with silence_pytorch(), path.open("rb") as file:
            if not is_torchscript:
                from torch.export.passes import move_to_device_pass

                return move_to_device_pass(torch.export.load(file), "cpu")
            from torch.jit._serialization import load  # PyTorch 2.16 has no public reader of TorchScript

            return load(file, map_location="cpu")
    except Exception as error:  # a corrupt or newer file raises many types
        raise InputError(
            f"{path} cannot be read by PyTorch {torch.__version__} ({summarize_error(error)}). "
            "Export it as ONNX, with the PyTorch that wrote it."
        ) from None


def wrap_module(source: nn.Module | ExportedProgram, options: InputOptions, name: str) -> ModuleNet:
    """Return a network that runs a copy of `source` on the CPU.

    Raises:
        InputError: `source` does not map a batch of images to independent embeddings.
    """
    try:
        if isinstance(source, ExportedProgram):
            declared_shape, input_dtype = _inspect_input(source, name)
            with silence_pytorch():
                module: nn.Module = copy.deepcopy(source.module()).cpu()  # it does not implement eval()
        else:
            declared_shape, input_dtype = [0] * 4, torch.float32
            module = copy_to_cpu(source.module if isinstance(source, nn.DataParallel) else source).float()
    except (RuntimeError, TypeError) as error:  # a module can contain any object
        raise InputError(f"{name} cannot be copied ({summarize_error(error)}). Export it as ONNX.") from None

    def run(inputs: Tensor) -> Outputs:
        return run_module(module, inputs, input_dtype)

    signature = probe_signature(run, declared_shape, (1, 2), options, name)

    def compute_first_layer_input(inputs: Tensor) -> Tensor:
        with torch.no_grad(), _LinearInputRecorder() as recorder:
            run(inputs.expand(signature.batch_size, -1, -1, -1).clone())
        return inputs if recorder.first_input is None else recorder.first_input

    input_format = signature.input_format
    is_raw = not input_dtype.is_floating_point
    normalization = RAW_RANGE if is_raw else infer_normalization(input_format, compute_first_layer_input)
    input_format = options.override_format(input_format.replace_normalization(normalization), name)
    network = ModuleNet(module, dataclasses.replace(signature, input_format=input_format), input_dtype, name)
    # An archive may have its device, its batch size and its precision as constants in its code.
    network.is_trainable = not isinstance(source, ExportedProgram | torch.jit.ScriptModule)
    expected = network.embed_test_images()
    if not expected.isfinite().all():
        raise InputError(f"{name} returns NaN. Check its weights, and --mean and --std.")
    max_error = MAX_HALF_PRECISION_ERROR if input_dtype.itemsize == 2 else MAX_RELATIVE_ERROR
    if not network.select_batch_size([0, signature.batch_size], expected, max_error):
        raise InputError(
            f"{name} gives different embeddings for the same image, as a network in training mode does. "
            "Call eval() on it, and export it again."
        )
    return network


def wrap_backbone(backbone: Backbone, options: InputOptions, name: str) -> ModuleNet:
    """Return one of nirvis's architectures as a network with its original input format, overridden by `options`."""
    signature = Signature(options.override_format(backbone.input_format, name), 0, "0", backbone.embedding_size)
    return ModuleNet(OriginalInterface(backbone).eval(), signature, torch.float32, name)


def copy_to_cpu[T: nn.Module](module: T) -> T:
    """Return a copy of `module` on the CPU, in evaluation mode."""
    with silence_pytorch(), torch.no_grad():  # TorchScript copies its parameters with a differentiable clone
        return copy.deepcopy(module).cpu().eval()


@contextlib.contextmanager
def silence_pytorch() -> Iterator[None]:
    """Suppress the deprecation warnings and the progress logs of PyTorch's loaders and exporters."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def _inspect_input(program: ExportedProgram, name: str) -> tuple[list[int], torch.dtype]:
    """Return the shape of the input, with 0 for a dynamic dimension, and its type."""
    input_names = program.graph_signature.user_inputs
    if len(input_names) != 1:
        raise InputError(f"{name} has {len(input_names)} inputs. Export it with the images as its only input.")
    example = next(node.meta["val"] for node in program.graph.nodes if node.name == input_names[0])
    shape = [size if isinstance(size, int) else 0 for size in example.shape]
    return shape, example.dtype


class _LinearInputRecorder(TorchDispatchMode):
    """Records the input of the first convolution or matrix product."""

    first_input: Tensor | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        index = _LINEAR_INPUT_INDICES.get(func.overloadpacket.__name__)
        if index is not None and self.first_input is None:
            self.first_input = args[index].clone()
        return func(*args, **(kwargs or {}))
