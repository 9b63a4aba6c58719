"""Compile the template, transfer the scans' model to it, and overwrite the copies in the package."""

import argparse
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.scan_prior import SCAN_PRIOR_PATH
from nirvis.heads.procedural.template import TEMPLATE_PATH, load_template
from nirvis.io.files import open_atomic

from .compiler import compile_template
from .ict import read_scan_model
from .initial_shape import compute_initial_shape
from .normal_baking import bake_scan_slopes
from .registration import transfer_scan_model


def write_arrays(path: Path, arrays: dict[str, Array]) -> None:
    with open_atomic(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
    print(f"Wrote {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "samples", type=Path, nargs="?", help="the directory with ICT-FaceKit; omit it to keep the prior"
    )
    arguments = parser.parse_args()
    write_arrays(TEMPLATE_PATH, compile_template())
    if arguments.samples:
        template, scan = load_template(), read_scan_model(arguments.samples)
        arrays = transfer_scan_model(template, compute_initial_shape(template), scan)
        write_arrays(SCAN_PRIOR_PATH, arrays | {"slopes": bake_scan_slopes(template, arrays["mean"], scan)})
