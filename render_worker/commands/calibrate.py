"""`nirvis calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.errors import require_extra

from . import options


def calibrate(
    photos: Annotated[
        Path, typer.Argument(metavar="NIR_PHOTOS", help="A directory of aligned NIR photos from one camera.")
    ],
    spec_path: Annotated[
        Path, typer.Argument(metavar="SPEC.toml", help="The spec to write. The sheet becomes SPEC-sheet.png.")
    ],
    spec_file: Annotated[
        Path | None,
        typer.Option("--spec", help="A JSON or TOML file to start from. Settings that are not fitted are copied."),
    ] = None,
    preset: options.Preset = None,
    wavelength: Annotated[float | None, options.create_spec_option("wavelength")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="A setting or group not to fit, such as pose. Repeat it for several."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing spec and sheet.")] = False,
    bit_depth: options.BitDepth = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Fit the light, sensor and pose of a spec, so that renders have the statistics of your camera's NIR photos."""
    require_extra("photos", "nirvis calibrate", "scipy")
    from nirvis.calibration.calibration import CalibrationJob
    from render_worker import console

    spec = options.build_spec(spec_file, preset, wavelength=wavelength)
    job = CalibrationJob(photos, spec_path, spec, keep or (), bit_depth, overwrite)
    for warning in job.real.warnings:
        console.stderr.print(warning)
    console.stdout.print(f"Calibrating on {len(job.real.images):,} of {job.real.photo_count:,} photos.")
    with console.show_progress(job.step_count, "steps") as advance_progress:
        report = job.run(device, lambda: advance_progress(1))
    console.stdout.print("\n".join(report.format_lines()))
    console.stdout.print(f"Spec: {job.spec_path}\nSheet: {job.sheet_path}")
