"""`nirvis align`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.config.spec import Spectrum

from . import options


def align(
    photos: Annotated[
        Path, typer.Argument(help="A photo, a directory of photos or of people, an identity list or a benchmark.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new directory, or one that this command created.")
    ],
    spectrum: Annotated[
        Spectrum | None,
        typer.Option(help="The spectrum of photos under no directory named vis or nir.", show_default="vis"),
    ] = None,
    landmarks: Annotated[
        Path | None,
        typer.Option(help="Use these instead of the detector. One line per photo: name.jpg x1 y1 ... x5 y5."),
    ] = None,
    keep_layout: Annotated[
        bool, typer.Option("--keep-layout", help="Keep the photos' relative paths, as a benchmark's lists require.")
    ] = False,
    bit_depth: options.BitDepth = None,
    size: options.Size = None,
    processes: options.Processes = None,
) -> None:
    """Crop real photos to the template that renders are aligned to."""
    from nirvis.photos.alignment import AlignmentJob
    from nirvis.photos.crop_index import FAILURES_FILENAME
    from render_worker import console

    size = options.build_spec(None, size=size).size
    job = AlignmentJob(photos, output_directory, spectrum, size, landmarks, keep_layout, bit_depth)
    photo_count = len(job.tasks)
    failure_count = console.report_results(job.run(processes, console.stderr.print), photo_count, "photos")
    summary = f"{photo_count - failure_count:,} of {photo_count:,} photos are aligned in {output_directory}"
    console.stdout.print(f"{summary}, under their original paths" if job.keeps_layout else summary)
    if failure_count:
        console.stderr.print(f"{failure_count:,} failed. {output_directory / FAILURES_FILENAME} lists the causes.")
        raise typer.Exit(1)
