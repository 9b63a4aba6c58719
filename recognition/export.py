"""`python -m recognition.export`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.errors import InputError

from .cli import ModelArgument, ModelOptions, add_model_options, load_command_model, require_train_extra, run_command


@add_model_options
def export_model(
    model_source: ModelArgument,
    output_path: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="File to write")],
    keeps_interface: Annotated[
        bool,
        typer.Option("--keep-interface", help="Keep the inputs, outputs and preprocessing of the original model"),
    ] = False,
    *,
    model_options: ModelOptions,
) -> None:
    """Write the model as ONNX, after verifying that the file gives the same embeddings."""
    if output_path.suffix.lower() != ".onnx" or output_path.resolve() == Path(model_source).resolve():
        raise InputError(f"{output_path} is an invalid output. Pass a path that ends in .onnx and differs from MODEL.")
    require_train_extra("export")

    from .models.onnx_export import is_exported_model, write_onnx

    model = load_command_model(model_source, model_options)
    if output_path.exists() and not is_exported_model(output_path):
        raise InputError(f"{output_path} exists, and was not exported by nirvis. Move it, or pass another path.")
    signature, cosine = write_onnx(model, output_path, has_standard_interface=not keeps_interface)
    channel_count, size = model.backbone.channel_count, model.backbone.input_size
    standard_input = f"({signature.batch_size or 'batch'}, {channel_count}, {size}, {size}) in [0, 1]"
    description = signature.input_format if keeps_interface else standard_input
    print(f"Wrote {output_path}. It takes {description}. Cosine with PyTorch: {cosine:.6f}")


if __name__ == "__main__":
    run_command(export_model)
