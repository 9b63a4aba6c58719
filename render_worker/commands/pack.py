"""`nirvis pack`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from . import options


def pack(
    dataset_directory: Annotated[
        Path, typer.Argument(metavar="DATASET", help="The output directory of `nirvis render` or `nirvis align`.")
    ],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new directory for the shards.")],
    shard_images: Annotated[
        int, typer.Option(min=1, help="Maximum number of images per shard. An identity is never split.")
    ] = 10_000,
    bit_depth: options.BitDepth = None,
) -> None:
    """Write a dataset as WebDataset shards."""
    from nirvis.dataset.shards import write_shards
    from render_worker.console import show_progress, stderr, stdout

    with contextlib.ExitStack() as stack:
        advance_progress, reported_count = None, 0

        def update_progress(written_count: int, total: int) -> None:
            nonlocal advance_progress, reported_count
            advance_progress = advance_progress or stack.enter_context(show_progress(total, "shards"))
            advance_progress(written_count - reported_count)
            reported_count = written_count

        image_count, shard_count = write_shards(
            dataset_directory, output_directory, shard_images, update_progress, bit_depth=bit_depth, warn=stderr.print
        )
    unit = "shard" if shard_count == 1 else "shards"
    stdout.print(f"Packed {image_count} images into {shard_count} {unit} in {output_directory}")
