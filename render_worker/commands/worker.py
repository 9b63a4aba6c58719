"""The `nirvis worker` command."""

from typing import Annotated

import typer

from nirvis.errors import require_extra

from . import options


def worker(
    device: options.DeviceOption = "auto",
    cores: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, envvar="NIRVIS_CORES", show_default="all", help="Number of cores, one render process each."
        ),
    ] = None,
) -> None:
    """Render tasks for the service at NIRVIS_DATA and NIRVIS_REDIS_URL."""
    require_extra("worker", "nirvis worker", "celery", "redis", "pydantic_settings")
    from nirvis.pipeline.pool import get_cpu_count
    from render_worker.console import stderr
    from render_worker.service.config import configure_logging, read_config
    from render_worker.service.tasks import WorkerUnhealthyError
    from render_worker.service.worker import Worker

    configure_logging()
    try:
        Worker(read_config(), device, cores or get_cpu_count()).run()
    except WorkerUnhealthyError as error:
        stderr.print(f"This worker is unhealthy, and has withdrawn. {error}")
        raise typer.Exit(1) from None
