"""PSNR on the face of each engine's standard quality against the reference, without the sensor.

Each default environment lights one shot, and with `--source people` another person. A reference pair takes one to two
CPU minutes. The datasets stay in OUTPUT_DIRECTORY, so a repeated run resumes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from nirvis.config.spec import SPECTRA, Spec
from nirvis.io.images import read_image
from nirvis.optics.environments import EnvironmentLibrary, find_default_environments, infer_light_kind
from nirvis.pipeline.job import RenderJob

from .scan import make_scan_spec
from .tables import print_table

FACE_REGION = np.s_[30:105, 25:87]  # from the brows to the chin in an aligned 112 px crop, chosen by eye


def render_face_crops(output_directory: Path, spec: Spec) -> dict[str, np.ndarray]:
    """Render or resume a dataset, and return the stacked face regions of its images, by spectrum."""
    list(RenderJob(output_directory, spec).run())
    paths = {spectrum: sorted(output_directory.glob(f"identities/*/{spectrum}/*.png")) for spectrum in SPECTRA}
    return {spectrum: np.array([read_image(path)[FACE_REGION] for path in paths[spectrum]]) for spectrum in SPECTRA}


def compute_mean_psnr_db(images: np.ndarray, references: np.ndarray) -> float:
    """Return the mean of the per-image PSNR, for stacks of images with values in [0, 1]."""
    squared_errors = np.square(images - references).reshape(len(images), -1)
    psnr_db = -10 * np.log10(squared_errors.mean(axis=1))
    return float(psnr_db.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--source", choices=("scan", "people"), default="scan")
    parser.add_argument("--engines", nargs="*", choices=("batch", "cycles"), default=["batch", "cycles"])
    parser.add_argument("--pairs", type=int, default=1, help="number of pairs for each environment")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--step", type=int, default=1, help="use every Nth environment")
    arguments = parser.parse_args()
    base_spec = make_scan_spec() if arguments.source == "scan" else Spec(identities=1)
    base_spec = base_spec.apply_overrides({"pairs": arguments.pairs, "sensor": {"enabled": False}})
    psnr_db = defaultdict[tuple[str, str], list[float]](list)
    for seed, name in list(enumerate(EnvironmentLibrary(None).names, arguments.seed))[:: arguments.step]:
        environment = {
            "environments": str(find_default_environments() / name),
            "ambient": {"kind": infer_light_kind(name)},
        }
        spec = base_spec.apply_overrides({"seed": seed, **environment})
        directory = arguments.output_directory / f"{arguments.source}-{Path(name).stem}"
        references = render_face_crops(directory / "reference", spec.apply_overrides({"quality": "reference"}))
        for engine in arguments.engines:
            images = render_face_crops(directory / engine, spec.apply_overrides({"engine": engine}))
            for spectrum in SPECTRA:
                psnr_db[engine, spectrum].append(compute_mean_psnr_db(images[spectrum], references[spectrum]))
            print(name, engine, *(f"{psnr_db[engine, spectrum][-1]:.1f} dB" for spectrum in SPECTRA), flush=True)
    rows = []
    for (engine, spectrum), values in psnr_db.items():
        standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
        rows.append([engine, spectrum.upper(), f"{np.mean(values):.1f} ± {standard_error:.1f}", f"{min(values):.1f}"])
    print_table(["Engine", "Spectrum", "PSNR, dB: mean ± standard error", "Min"], rows)


if __name__ == "__main__":
    main()
