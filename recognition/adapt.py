"""`python -m recognition.adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.config.presets import PRESETS
from nirvis.config.spec import Spec
from nirvis.config.spec_file import read_spec
from nirvis.errors import InputError

from .cli import (
    BitDepthOption,
    DeviceOption,
    ModelArgument,
    ModelOptions,
    add_model_options,
    load_command_model,
    require_train_extra,
    run_command,
)


@add_model_options
def adapt_vis_model(
    model_source: ModelArgument,
    photos_path: Annotated[Path, typer.Option("--photos", help="Real, aligned VIS photos. They need no labels")],
    output_directory: Annotated[Path, typer.Option("--out", help="Run directory. Repeat the command to resume")],
    data_paths: Annotated[
        list[Path] | None, typer.Option("--data", help="A paired dataset to use instead of rendering; repeatable")
    ] = None,
    spec_path: Annotated[
        Path | None, typer.Option("--spec", help="Settings to render with, such as those from `nirvis calibrate`")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help=f"A device to render for, which --spec overrides: {', '.join(PRESETS)}")
    ] = None,
    test_path: Annotated[
        Path | None, typer.Option("--test", help="Real aligned crops for the report: PERSON/vis/* and PERSON/nir/*")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Number of training steps", show_default="by device")] = None,
    tolerance: Annotated[
        float, typer.Option(help="Percentage points by which the true accept rate on VIS may fall")
    ] = 0.5,
    seed: Annotated[int | None, typer.Option(min=0, help="Random seed")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe setting; repeatable")
    ] = None,
    bit_depth: BitDepthOption = None,
    requested_device: DeviceOption = "auto",
    *,
    model_options: ModelOptions,
) -> None:
    """Adapt a VIS face model to NIR, and write OUT/model.onnx, OUT/model.pt and OUT/report.html."""
    settings: dict[str, object] = {"steps": steps, "seed": seed}
    for override in overrides or []:
        key, separator, value = (part.strip() for part in override.partition("="))
        if not separator:
            raise InputError(f"--set {override} is invalid. Use KEY=VALUE.")
        settings[key] = value
    spec = Spec().apply_overrides({"preset": preset}) if preset else None
    if spec_path:
        spec = read_spec(spec_path, spec or Spec())
    require_train_extra("adapt")

    from .adaptation.report import print_results
    from .adaptation.run import adapt_model
    from .devices import configure_allocator

    configure_allocator()
    _, results = adapt_model(
        load_command_model(model_source, model_options, trainable=True),
        photos_path,
        output_directory,
        data=data_paths or (),
        spec=spec,
        test=test_path,
        bit_depth=bit_depth,
        tolerance=tolerance,
        device=requested_device,
        settings={key: value for key, value in settings.items() if value is not None},
    )
    print_results(results)
    print(f"Model: {output_directory / 'model.onnx'}\nReport: {output_directory / 'report.html'}")


if __name__ == "__main__":
    run_command(adapt_vis_model)
