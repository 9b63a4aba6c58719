"""Export generated people in random styles, import them again, and compare their landmarks and renders.

The report goes to stderr, because Blender logs to stdout.
"""

import argparse
import dataclasses
import os
import sys
from pathlib import Path

import cv2
import numpy as np

from nirvis.config.quality import get_min_texel_mm
from nirvis.config.spec import SPECTRA
from nirvis.errors import InputError
from nirvis.heads.mesh_import.source import load_single_head
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.seeds import create_rng
from tests.support.head_exports import ExportStyle
from tests.support.round_trips import ROUND_TRIP_SPEC, RoundTripResult, run_round_trip

from .samples import get_sample_path

_FACE_CROP = np.s_[30:106, 25:88]  # at 112 px


def compare_scan_formats(heads_directory: Path, renderer: Renderer) -> None:
    """Render the same shots of a real scan from an OBJ in metres, and from a GLB with another scale and a flipped V."""
    spec = ROUND_TRIP_SPEC.apply_overrides({"size": 112})
    renders = []
    for name in ("lee-perry-smith-obj", "lee-perry-smith-glb"):
        head = load_single_head(heads_directory / name, get_min_texel_mm(spec))
        renders.append(list(renderer.render_pairs(head, spec, "", range(8))))
    for spectrum in SPECTRA:
        psnrs = [
            cv2.PSNR(*(pair.images[spectrum][_FACE_CROP] for pair in pairs)) for pairs in zip(*renders, strict=True)
        ]
        print(f"OBJ against GLB, {spectrum}: mean {np.mean(psnrs):.1f} dB, min {min(psnrs):.1f}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    renderer = Renderer("cpu", 1)
    if "NIRVIS_SAMPLES" in os.environ:
        compare_scan_formats(get_sample_path("heads"), renderer)
    results, failure_count = [], 0
    for index in range(arguments.cases):
        style = ExportStyle.sample_style(create_rng(arguments.seed, index))
        try:
            results.append(result := run_round_trip(str(index), style, renderer, arguments.seed))
            failure = None if result.is_acceptable else str(result)
        except (InputError, AssertionError) as error:
            failure = str(error)
        if failure:
            failure_count += 1
            print(f"Case {index} failed: {failure}\n  {style}", file=sys.stderr)
    print(f"{failure_count} of {arguments.cases} cases failed", file=sys.stderr)
    for field in dataclasses.fields(RoundTripResult):
        minimum, median, maximum = np.percentile([getattr(result, field.name) for result in results], (0, 50, 100))
        print(f"{field.name}: min {minimum:.1f}, median {median:.1f}, max {maximum:.1f}", file=sys.stderr)


if __name__ == "__main__":
    main()
