"""Loading models: those that nirvis wrote, published checkpoints, ONNX files, and PyTorch modules and archives."""

import dataclasses
import math
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from nirvis.errors import InputError
from nirvis.io.files import translate_read_errors, validate_format
from recognition.hub import resolve_model_path

from . import BACKBONES
from .backbone import Backbone
from .compact import READOUT_ARCHITECTURES, CompactNet
from .graph import GraphNet
from .imported import ImportedNet
from .input_format import SIGNED_RANGE, UNIT_RANGE, InputOptions
from .iresnet import IRESNET_DEPTHS
from .model import MODEL_FORMAT, Model, parse_hexadecimal_hashes
from .modules import copy_to_cpu, read_archive, wrap_backbone, wrap_module
from .thresholds import decode_thresholds

_CLASSIFIER_KEYS = ("weight", "fc2.weight", "fc2.bias")  # published LightCNN checkpoints include a classifier
_SUPPORTED_MODELS = (
    "Pass an ONNX file, a torch.export or TorchScript archive, a RUN/model.pt, a LightCNN or iResNet checkpoint, "
    "or hf://owner/repository/file."
)
_EXPORT_ADVICE = (
    "Load it with its own code, run `torch.onnx.export(network.eval(), (torch.zeros(1, 3, HEIGHT, WIDTH),), "
    "'model.onnx')`, and pass model.onnx."
)
_CONVERSION_ADVICE = {
    ".safetensors": f"contains weights without the network's code. {_EXPORT_ADVICE}",
    **dict.fromkeys(
        (".h5", ".keras", ".pb", ".tflite"), "is a TensorFlow model. Convert it with tf2onnx, and pass the ONNX file."
    ),
}
_LFS_POINTER_PREFIX = b"version https://git-lfs"


def load_model(
    path: str | os.PathLike[str] | nn.Module | ExportedProgram | Model,
    *,
    device: str | torch.device = "cpu",
    trainable: bool = False,
    channel_order: str | None = None,
    mean: float | Sequence[float] | str | None = None,
    std: float | Sequence[float] | str | None = None,
    input_size: int | Sequence[int] | str | None = None,
    embedding_output: str | int | None = None,
) -> Model:
    """Load a face recognition model.

    Checkpoints are read with `weights_only`, so they cannot execute code. torch.export and TorchScript archives are
    programs: load only those that you trust.

    Args:
        path: an ONNX file, a torch.export or TorchScript archive, a run's `model.pt` or `checkpoint.pt`, a LightCNN or
            iResNet checkpoint, `hf://owner/repository/file`, or a module, an exported program or a loaded model,
            which is copied.
        device: the PyTorch device for the network. ONNX Runtime selects its own.
        trainable: return a PyTorch module with parameters, which works at any batch size. Otherwise an ONNX file runs
            in ONNX Runtime, if that is installed.
        channel_order: "rgb" or "bgr".
        mean: what the network expects to be subtracted from pixel values of 0 to 255: one number, or one for each
            channel. If `mean` and `std` are fractions such as 0.5, they are for pixel values of 0 to 1.
        std: what it expects the difference to be divided by.
        input_size: the side or the (height, width) of the input, for a network that does not declare them.
        embedding_output: the name, key or index of the embedding among several outputs.

    Returns:
        The model, in evaluation mode. The last five arguments default to what the file records, or else to what
        `model.describe_input()` reports as inferred.

    Raises:
        InputError: `path` is missing, corrupt, in a newer format, or not a supported model, or an argument is invalid.

    Example:
        >>> embeddings = load_model("model.onnx", channel_order="bgr").embed_images(images)
    """
    options = InputOptions.from_arguments(channel_order, mean, std, input_size, embedding_output)
    if isinstance(path, Model):
        model = _apply_options(
            dataclasses.replace(path, thresholds=dict(path.thresholds), backbone=copy_to_cpu(path.backbone)),
            options,
            "The model",
        )
    elif isinstance(path, nn.Module | ExportedProgram):
        model = Model("module", wrap_module(path, options, type(path).__name__), is_input_assumed=True)
    elif isinstance(path, str | os.PathLike):
        model = _read_file(resolve_model_path(path), options, trainable)
    else:
        raise InputError(f"path must be a file name or a torch.nn.Module, got {type(path).__name__}.")
    if trainable and isinstance(model.backbone, ImportedNet) and not model.backbone.is_trainable:
        from .onnx_export import convert_to_graph  # onnx is slow to import

        model = dataclasses.replace(model, architecture="onnx", backbone=convert_to_graph(model.backbone))
    model.backbone = model.backbone.move_to(device)
    return model


def load_record(path: Path, mmap: bool = False) -> Any:
    """Return the tensors and plain values in a PyTorch file. With `mmap`, tensors are read only when used."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except Exception as error:  # a corrupt file raises many types, and PyTorch's message advises disabling weights_only
        if "Unsupported global" in str(error):
            raise InputError(
                f"{path} contains objects other than tensors and plain values, which could execute code. "
                + _EXPORT_ADVICE
            ) from None
        raise InputError(f"{path} is corrupt, or is not a PyTorch file. {_SUPPORTED_MODELS}") from None


def _read_file(path: Path, options: InputOptions, trainable: bool) -> Model:
    if not path.is_file():
        raise InputError(f"{path} is not a file. {_SUPPORTED_MODELS}")
    with translate_read_errors(path), path.open("rb") as file:
        if file.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX:
            raise InputError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` in its repository.")
    if advice := _CONVERSION_ADVICE.get(path.suffix.lower()):
        raise InputError(f"{path} {advice}")
    if path.suffix.lower() == ".onnx":
        from .onnx_import import read_onnx

        return read_onnx(path, options, trainable)
    member_names = _list_archive_members(path)
    if member_names & {"constants.pkl", "archive_format", "serialized_exported_program.json"}:
        source = read_archive(path, is_torchscript="constants.pkl" in member_names)
        return Model("module", wrap_module(source, options, str(path)), is_input_assumed=True)
    return _apply_options(_read_checkpoint(path), options, str(path))


def _list_archive_members(path: Path) -> set[str]:
    """Return the names of the members without the archive's root directory, or none if `path` is not a ZIP file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.split("/", 1)[-1] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()


def _apply_options(model: Model, options: InputOptions, name: str) -> Model:
    """Return `model` with the stated input format. If that differs, its thresholds no longer apply."""
    backbone = model.backbone
    output_name = backbone.signature.output_name if isinstance(backbone, ImportedNet) else None
    if options.embedding_output not in (None, output_name):
        raise InputError(f"{name} has a fixed embedding output. Remove --embedding-output.")
    input_format = options.override_format(backbone.input_format, name)
    if input_format == backbone.input_format:
        return model
    if not isinstance(backbone, ImportedNet):
        return Model("module", wrap_backbone(backbone, options, name), model.training_hashes)
    backbone.signature = dataclasses.replace(backbone.signature, input_format=input_format)
    return dataclasses.replace(model, thresholds={})


def _read_checkpoint(path: Path) -> Model:
    record = load_record(path)
    try:
        if "architecture" in record and "format" in record:
            validate_format(record, path, MODEL_FORMAT)
        else:
            record = _convert_published_checkpoint(record.get("state_dict", record))
        backbone = _build_backbone(record)
        backbone.load_state_dict(record["state_dict"])
        stored = record["trained_on"]
        hashes = parse_hexadecimal_hashes(stored) if isinstance(stored, str) else stored.numpy().view("uint64")
        return Model(record["architecture"], backbone, hashes, decode_thresholds(record.get("thresholds", {})))
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        raise InputError(
            f"{path} does not contain the weights of a LightCNN or an iResNet, and a checkpoint lacks the code of any "
            f"other network. {_EXPORT_ADVICE}"
        ) from None


def _build_backbone(record: dict[str, Any]) -> Backbone:
    architecture = record["architecture"]
    if architecture == "onnx":
        return GraphNet.from_record(record)
    backbone = BACKBONES[READOUT_ARCHITECTURES.get(architecture, architecture)](record["size"])
    if architecture in READOUT_ARCHITECTURES:
        assert isinstance(backbone, CompactNet)
        backbone.add_readout(record["state_dict"]["readout.weight"].shape[1])
    backbone.original_normalization = tuple(record.get("normalization", UNIT_RANGE))
    return backbone


def _convert_published_checkpoint(state_dict: dict[str, Tensor]) -> dict[str, Any]:
    """Return a model record. The keys determine the architecture, and the last layer's width the input size."""
    state_dict = {name.removeprefix("module."): value for name, value in state_dict.items()}
    if "prelu.weight" in state_dict:
        depths = tuple(
            sum(name.startswith(f"layer{layer}.") and name.endswith(".conv1.weight") for name in state_dict)
            for layer in range(1, 5)
        )
        names_by_depths = {value: name for name, value in IRESNET_DEPTHS.items()}
        architecture, last_layer, channel_count = names_by_depths[depths], "fc", 512
    elif "fc1.filter.weight" in state_dict:
        architecture, last_layer, channel_count = "lightcnn9", "fc1.filter", 128
    else:
        architecture, last_layer, channel_count = "lightcnn29", "fc.filter", 128
    return {
        "architecture": architecture,
        "size": 16 * math.isqrt(state_dict[f"{last_layer}.weight"].shape[1] // channel_count),
        "state_dict": {name: value for name, value in state_dict.items() if name not in _CLASSIFIER_KEYS},
        "trained_on": "",
        "normalization": SIGNED_RANGE if architecture in IRESNET_DEPTHS else UNIT_RANGE,
    }
