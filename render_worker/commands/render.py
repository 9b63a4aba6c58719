"""`nirvis render`."""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nirvis.config.spec import EngineName, NirModel, Quality
from nirvis.errors import InputError

from ..cli import EXIT_INCOMPLETE
from . import options
from .options import create_spec_option

if TYPE_CHECKING:
    from nirvis.pipeline.job import RenderJob


def render(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new directory, or an earlier output of this command to resume.")
    ],
    identities: options.Identities = None,
    heads: options.Heads = None,
    photos: options.Photos = None,
    bit_depth: options.BitDepth = None,
    pairs: Annotated[int | None, create_spec_option("pairs")] = None,
    seed: options.Seed = None,
    size: options.Size = None,
    wavelength: Annotated[
        str | None,
        typer.Option(
            metavar="NM", help="Wavelength of the NIR camera, or a range such as 850-940.", show_default="850"
        ),
    ] = None,
    nir_model: Annotated[NirModel | None, create_spec_option("nir_model")] = None,
    environments: Annotated[Path | None, create_spec_option("environments")] = None,
    quality: Annotated[Quality | None, create_spec_option("quality")] = None,
    engine: Annotated[Literal["auto", EngineName] | None, create_spec_option("engine")] = None,
    no_sensor: Annotated[bool, typer.Option("--no-sensor", help="Apply only the exposure and sRGB.")] = False,
    portrait: Annotated[bool, typer.Option("--portrait", help="Show the entire head, not the aligned crop.")] = False,
    framing: Annotated[
        Literal["aligned", "portrait", "frame"] | None,
        typer.Option(help="The aligned crop, a portrait, or the sensor's whole frame.", show_default="aligned"),
    ] = None,
    frame_size: Annotated[
        str | None, typer.Option("--frame", metavar="WxH", help="Render whole frames of this size, such as 640x480.")
    ] = None,
    masks: Annotated[bool, typer.Option("--masks", help="Also write a mask of the face's parts.")] = False,
    passes: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Also write ground truth: any of depth,normal,landmarks,camera."),
    ] = None,
    preset: options.Preset = None,
    spec_file: options.SpecFile = None,
    device: options.DeviceOption = "auto",
    processes: options.Processes = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the count, size and time, and exit.")] = False,
) -> None:
    """Render a dataset of aligned NIR-VIS pairs. Run the same command again to resume it."""
    from nirvis.pipeline.job import RenderJob
    from render_worker.console import stderr

    framings_by_flag = {"--framing": framing, "--portrait": portrait and "portrait", "--frame": frame_size and "frame"}
    framings = {value: flag for flag, value in framings_by_flag.items() if value}
    if len(framings) > 1:
        raise InputError(f"{' and '.join(framings.values())} select different framings. Pass only one of them.")
    spec = options.build_spec(
        spec_file,
        preset,
        identities=identities,
        heads=heads,
        photos=photos,
        bit_depth=bit_depth,
        pairs=pairs,
        seed=seed,
        size=size,
        wavelength=options.parse_wavelength(wavelength),
        nir_model=nir_model,
        environments=environments,
        quality=quality,
        engine=engine,
        masks=masks or None,
        sensor={"enabled": False} if no_sensor else None,
        camera={"framing": next(iter(framings))} if framings else None,
        frame=options.parse_frame_size(frame_size),
        passes=",".join(passes) if passes else None,
    )
    job = RenderJob(output_directory, spec, device)
    for warning in job.warnings:
        stderr.print(warning)
    if dry_run:
        _print_estimate(job, processes)
    elif _run_job(job, processes) > 0:
        raise typer.Exit(EXIT_INCOMPLETE)


def _print_estimate(job: "RenderJob", process_count: int | None) -> None:
    from nirvis.pipeline.estimate import format_byte_count
    from nirvis.pipeline.pool import get_cpu_count
    from render_worker.console import format_duration, stdout

    cost, core_count = job.remaining, min(process_count or get_cpu_count(), get_cpu_count())
    stdout.print(f"To render: {cost.identity_count:,} of {len(job.names):,} identities, {cost.pair_count:,} pairs")
    stdout.print(f"Engine: {job.dataset.spec.engine}")
    stdout.print(f"Size: about {format_byte_count(cost.disk_bytes)}")
    stdout.print(f"Time: about {format_duration(cost.core_seconds / core_count)} on {core_count} recent CPU cores")


def _run_job(job: "RenderJob", process_count: int | None) -> int:
    """Run `job`, print its progress and a summary, and return the number of failed identities."""
    from nirvis.dataset.store import PREVIEW_NAME
    from nirvis.pipeline.events import IdentityFailed, IdentityWarning, JobFinished, JobStarted, PairsRendered
    from render_worker.console import format_duration, show_progress, stderr, stdout

    dataset, start_time = job.dataset, time.monotonic()
    with contextlib.closing(job.run(process_count)) as events, contextlib.ExitStack() as stack:
        for event in events:
            match event:
                case JobStarted(device_name, started_count, completed, total, engine):
                    details = f"engine: {engine}, processes: {started_count}"
                    stdout.print(f"Rendering {total - completed:,} pairs on {device_name} ({details})")
                    advance_progress = stack.enter_context(show_progress(total, "pairs", completed))
                case PairsRendered(pair_count):
                    advance_progress(pair_count)
                case IdentityWarning(name, message):
                    stderr.print(f"{name}: {message}")
                case IdentityFailed(name, message):
                    stderr.print(f"{name} failed: {message}")
                case JobFinished():
                    summary = event
    elapsed = format_duration(time.monotonic() - start_time)
    stdout.print(f"{summary.completed_count:,} of {len(job.names):,} identities are in {dataset.root} ({elapsed})")
    if summary.completed_count:
        stdout.print(f"Preview: {dataset.root / PREVIEW_NAME}")
    if summary.failed_count:
        stderr.print(
            f"{summary.failed_count:,} failed; the errors are in {dataset.failures_directory}. "
            "Run the same command again to retry them."
        )
    return summary.failed_count
