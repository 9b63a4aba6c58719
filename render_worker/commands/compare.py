"""`nirvis compare`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.errors import require_extra

from . import options


def compare(
    pairs: Annotated[
        Path, typer.Argument(help="Real photos, in PERSON/vis/ and PERSON/nir/, or in vis/PERSON/ and nir/PERSON/.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new directory, or one that this command created.")
    ],
    per_person: Annotated[int, typer.Option(min=1, help="Maximum number of NIR photos per person.")] = 4,
    bit_depth: options.BitDepth = None,
    wavelength: Annotated[float | None, options.create_spec_option("wavelength")] = None,
    size: options.Size = None,
    spec_file: options.SpecFile = None,
    device: options.DeviceOption = "auto",
    processes: options.Processes = None,
) -> None:
    """Fit the light to real NIR photos, and score each step of the NIR transform as in Table 1 of the paper."""
    require_extra("photos", "nirvis compare", "scipy")
    from nirvis.comparison.comparison import SHEET_FILENAME, ComparisonJob
    from render_worker import console

    spec = options.build_spec(spec_file, wavelength=wavelength, size=size)
    job = ComparisonJob(pairs, output_directory, spec, per_person, bit_depth)
    for warning in job.warnings:
        console.stderr.print(warning)
    identity_count = len(job.nir_files)
    failure_count = console.report_results(job.run(device, processes), identity_count, "people")
    if table := job.write_report():
        console.stdout.print(f"{'Step':<14}{'PSNR, dB':>9}{'MSE':>9}{'Unfitted PSNR, dB':>20}")
        for step, metrics in table.items():
            console.stdout.print(
                f"{step:<14}{metrics['psnr_db']:>9.2f}{metrics['mse']:>9.4f}{metrics['unfitted_psnr_db']:>20.2f}"
            )
        summary = f"{identity_count - failure_count:,} of {identity_count:,} people were compared."
        console.stdout.print(f"{summary} Sheet: {output_directory / SHEET_FILENAME}")
    if failure_count:
        raise typer.Exit(1)
