"""The Typer application that contains the `nirvis` commands."""

from typing import Annotated

import typer

from nirvis.version import VERSION

from .commands.align import align
from .commands.calibrate import calibrate
from .commands.compare import compare
from .commands.fit_sigma import fit_sigma
from .commands.heads import heads
from .commands.pack import pack
from .commands.render import render
from .commands.worker import worker

_EPILOG = """Training and evaluation are separate commands, in the "train" extra:

python -m recognition.train --help

python -m recognition.evaluate --help"""

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"nirvis {VERSION}")
        raise typer.Exit


@app.callback(epilog=_EPILOG)
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Render paired near-infrared (NIR) and visible (VIS) face images, to train networks that match them."""


for command in (render, heads, align, calibrate, compare, pack, fit_sigma, worker):
    app.command()(command)
