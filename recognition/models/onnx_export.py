"""Writing a model as ONNX."""

import copy
import dataclasses
import io
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from torch.nn import functional

from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import open_atomic

from .backbone import Backbone
from .graph import GraphNet
from .imported import ImportedNet, Signature, compute_relative_error, make_test_images, summarize_error
from .input_format import UNIT_RANGE, InputOptions
from .model import Model
from .modules import ModuleNet, copy_to_cpu, run_module, silence_pytorch, wrap_backbone
from .onnx_import import OnnxNet, OnnxSession
from .onnx_interface import INPUT_NAME, OUTPUT_NAME, list_standard_variants
from .onnx_metadata import METADATA_KEY, write_metadata
from .onnx_translation import restore_onnx


def write_onnx(model: Model, path: Path, has_standard_interface: bool = False) -> tuple[Signature, float]:
    """Write `model` as one ONNX file, atomically.

    Args:
        model: the model, on any device.
        path: the file, which is replaced.
        has_standard_interface: take `images`, square and RGB in [0, 1], at any batch size, and return `embeddings`.
            By default, the file has the inputs, outputs and preprocessing of the model that was loaded.

    Returns:
        The file's signature, and the minimum cosine between its and the model's embeddings of the test images.

    Raises:
        InputError: the model cannot be exported, or those embeddings differ. No file is written.
    """
    backbone = copy_to_cpu(model.backbone)
    if has_standard_interface:
        backbone.original_normalization = UNIT_RANGE
    proto, signature = _convert_to_onnx(backbone)
    variants = list_standard_variants(proto, signature) if has_standard_interface else [(proto, signature)]
    images = make_test_images(backbone, count=3)  # not the batch size of the export
    with torch.no_grad():
        expected = backbone(images)
    cause = ""
    for proto, signature in variants:
        write_metadata(proto, model, signature)
        try:
            session = OnnxSession(proto, "it")
            embeddings = OnnxNet(session, signature)(images)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            cause = f"it fails to run ({summarize_error(error)}). Keep the model as a .pt file"
            continue
        if (relative_error := compute_relative_error(embeddings, expected)) <= session.max_error:  # false for NaN
            with translate_write_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(path) as file:
                file.write(proto.SerializeToString())
            return signature, float(functional.cosine_similarity(embeddings, expected).min())
        cause = f"its embeddings have a relative error of {relative_error:.3g}. Check the model's weights for NaN"
    raise InputError(f"{path} was not written: {cause}.")


def convert_to_graph(backbone: ImportedNet) -> GraphNet:
    """Return an equivalent network that is trainable at any batch size, and that a model file can store."""
    if isinstance(backbone, OnnxNet):
        return backbone.translate()
    assert isinstance(backbone, ModuleNet)
    source = copy_to_cpu(backbone)
    proto, signature = _convert_to_onnx(source)
    session = OnnxSession(proto, f"{backbone.name}, exported as ONNX,")
    network = OnnxNet(session, signature).translate()
    images = make_test_images(source, count=3)
    with torch.no_grad():
        if not compute_relative_error(network(images), source(images)) <= session.max_error:
            raise InputError(f"{backbone.name} gives other embeddings as ONNX. Export it yourself, and pass that file.")
    return network


def is_exported_model(path: Path) -> bool:
    """Return True if `path` is an ONNX file that nirvis wrote."""
    try:
        return any(entry.key == METADATA_KEY for entry in onnx.load(path, load_external_data=False).metadata_props)
    except (DecodeError, OSError):
        return False


def _convert_to_onnx(backbone: Backbone) -> tuple[onnx.ModelProto, Signature]:
    """Return a model with the original inputs and outputs of `backbone`, and a signature at which it works."""
    if isinstance(backbone, OnnxNet):
        return copy.deepcopy(backbone.session.proto), backbone.signature
    if isinstance(backbone, GraphNet) and "onnx" in backbone.graph:
        proto = restore_onnx(backbone)
        return proto, dataclasses.replace(backbone.signature, batch_size=backbone.graph["batch_size"])
    if isinstance(backbone, GraphNet):  # from a model file of format 2
        backbone.original_normalization = backbone.input_format.mean[0], backbone.input_format.std[0]
        return _export_module(wrap_backbone(backbone, InputOptions(), "The model"), uses_tracing=True)
    network = backbone if isinstance(backbone, ModuleNet) else wrap_backbone(backbone, InputOptions(), "The model")
    return _export_module(network, uses_tracing=isinstance(network.module, torch.jit.ScriptModule))


def _export_module(network: ModuleNet, uses_tracing: bool) -> tuple[onnx.ModelProto, Signature]:
    """`uses_tracing` selects PyTorch's older exporter, the only one that reads TorchScript."""
    signature, module = network.signature, network.module
    inputs = network.input_format.convert_images(make_test_images(network, signature.batch_size or 2))
    inputs = inputs.to(network.input_dtype).contiguous()
    with torch.no_grad():
        names = list(run_module(module, inputs, network.input_dtype))
    output_names = [OUTPUT_NAME if name == signature.output_name else f"output_{name}" for name in names]
    options = {"input_names": [INPUT_NAME], "output_names": output_names, "verbose": False}
    try:
        with silence_pytorch():
            if uses_tracing:
                axes = {name: {0: "batch"} for name in (INPUT_NAME, *output_names) if not signature.batch_size}
                file = io.BytesIO()
                torch.onnx.export(module, (inputs,), file, dynamo=False, dynamic_axes=axes, **options)  # type: ignore[arg-type]
                proto = onnx.load_from_string(file.getvalue())
            else:
                shapes = None if signature.batch_size else ({0: "batch"},)
                program = torch.onnx.export(module, (inputs,), dynamic_shapes=shapes, **options)  # type: ignore[arg-type]
                assert program is not None
                proto = program.model_proto
    except Exception as error:  # the exporters raise the errors of the module's code
        raise InputError(
            f"{network.name} cannot be exported as ONNX ({summarize_error(error)}). "
            "Change the network until torch.onnx.export accepts it, and pass the ONNX file."
        ) from None
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # stack traces, which contain local paths
        node.ClearField("doc_string")
    return proto, dataclasses.replace(signature, output_name=OUTPUT_NAME)
