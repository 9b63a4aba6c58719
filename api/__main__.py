"""The `python -m api` command."""

import sys
from typing import Annotated

import typer

from nirvis.errors import InputError, StorageError, require_extra

_REQUIRED_MODULES = ("celery", "fastapi", "jinja2", "prometheus_client", "pydantic_settings", "redis", "uvicorn")


def main(
    port: Annotated[int, typer.Option(min=0, max=65535, help="TCP port; 0 selects a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Address to listen on; 0.0.0.0 for all interfaces.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=0, max=1024, help="Number of local workers. They share the cores.")] = 0,
) -> None:
    """Serve the API and the dashboard. Configured by NIRVIS_DATA, NIRVIS_REDIS_URL and NIRVIS_TOKEN."""
    try:
        require_extra("api", "python -m api", *_REQUIRED_MODULES)
        from .server import run_server

        run_server(host, port, workers)
    except (InputError, StorageError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None


if __name__ == "__main__":
    command = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    command.command()(main)
    command()
