"""Measure the skin tone of heads from rendered photos, whose true albedo is known. Prints a Markdown table."""

import argparse
import contextlib
from pathlib import Path

import numpy as np

from nirvis.engines import create_engine
from nirvis.errors import InputError
from nirvis.heads.procedural.pigments import classify_skin_tone
from nirvis.heads.reconstruction.assembly import reconstruct_head
from nirvis.heads.reconstruction.portrait import detect_portrait
from nirvis.io.images import LUMINANCE_WEIGHTS
from tests.support.synthetic_photos import PORTRAIT_SPEC, render_subjects

from .tables import print_table

SPEC = PORTRAIT_SPEC.apply_overrides({"size": 192, "pose": {"yaw_deg": (-30, 30)}, "camera": {"portrait_scale": 1.5}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=60, help="number of generated people")
    subjects = render_subjects(create_engine("batch", "cpu"), SPEC, "skin tone", parser.parse_args().people, 1)
    colors, path = [], Path("render")
    for subject in subjects:
        with contextlib.suppress(InputError):  # no face was detected
            head = reconstruct_head([detect_portrait(subject.photos[0].image, path)[0]], path).head
            colors.append((subject.traits.skin_rgb, head.attributes["skin_rgb"]))
    tones = np.array([classify_skin_tone(true_rgb) for true_rgb, _ in colors])
    expected, estimated = np.log(np.array(colors) @ LUMINANCE_WEIGHTS).T
    ratios = np.exp(estimated - expected)
    rows = [(tone, str(sum(tones == tone)), f"{np.median(ratios[tones == tone]):.2f}") for tone in np.unique(tones)]
    print_table(("Skin tone", "People", "Median of estimated over true albedo"), rows)
    print(f"\nCorrelation of the logarithms: {np.corrcoef(expected, estimated)[0, 1]:.2f}")


if __name__ == "__main__":
    main()
