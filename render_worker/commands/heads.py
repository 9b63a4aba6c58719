"""`nirvis heads`."""

from pathlib import Path
from typing import Annotated

import typer

from ..cli import EXIT_INCOMPLETE
from . import options


def heads(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new directory, or one that contains saved heads.")
    ],
    identities: options.Identities = None,
    heads: options.Heads = None,
    photos: options.Photos = None,
    bit_depth: options.BitDepth = None,
    seed: options.Seed = None,
    size: options.Size = None,
    spec_file: options.SpecFile = None,
    processes: options.Processes = None,
) -> None:
    """Save each head in a directory, with a preview and the detail that images of --size need."""
    from nirvis.pipeline.pool import TaskResult
    from render_worker.console import report_results, stderr, stdout
    from render_worker.head_export import HeadExport

    def print_result(result: TaskResult) -> None:
        if result.error:
            stderr.print(f"{result.task} failed: {result.error}")
        elif result.events:
            stdout.print("\n  ".join((result.task, *result.events)))

    spec = options.build_spec(
        spec_file, identities=identities, heads=heads, photos=photos, bit_depth=bit_depth, seed=seed, size=size
    )
    export = HeadExport(output_directory, spec)
    for warning in export.warnings:
        stderr.print(warning)
    head_count = len(export.names)
    failed_count = report_results(export.run(processes), head_count, "heads", print_result)
    stdout.print(f"{head_count - failed_count:,} of {head_count:,} heads are in {output_directory}")
    if overview_path := export.write_overview():
        stdout.print(f"Preview: {overview_path}")
    if failed_count:
        raise typer.Exit(EXIT_INCOMPLETE)
