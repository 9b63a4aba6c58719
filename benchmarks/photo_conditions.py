"""Measure heads from poor photos in NIRVIS_SAMPLES: python -m benchmarks.photo_conditions OUT

The photos are dim, small and three-quarter versions of 11 London people of even index, and the second photo of 20 ORL
people. A sheet for each condition shows every photo beside its renders.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

import recognition
from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.reconstruction.assembly import reconstruct_head
from nirvis.heads.reconstruction.portrait import detect_portrait
from nirvis.io.photo_reader import read_photo
from nirvis.pipeline.renderer import Renderer

from .photo_likeness import align_photo, render_sheet_tiles, write_sheet
from .samples import get_sample_path, list_london_people
from .tables import print_table

PAIR_COUNT = 2
DIM_GAINS, DIM_NOISE_SIGMA = np.array([0.16, 0.11, 0.06]), 4  # three stops darker and orange; σ in 8-bit levels
SMALL_SCALE = 0.23  # the aligned crop then spans about 70 px


def dim_photo(photo: Array) -> Array:
    noise = np.random.default_rng(0).normal(0, DIM_NOISE_SIGMA, photo.shape)
    return np.clip(photo * DIM_GAINS ** (1 / 2.2) + noise, 0, 255).astype(np.uint8)


def shrink_photo(photo: Array) -> Array:
    return cv2.resize(photo, None, fx=SMALL_SCALE, fy=SMALL_SCALE, interpolation=cv2.INTER_AREA)


def measure_condition(
    people: Sequence[Path], names: tuple[str, str], degrade_photo: Callable[[Array], Array], sheet_path: Path
) -> tuple[str, ...]:
    """Build each person's head from the photo `names[0]`, and compare its renders with the photo `names[1]`."""
    model = recognition.load_model(get_sample_path("models/mbf.onnx"))
    gallery = model.embed_images([align_photo(person / names[1]) for person in people])
    renderer, tiles, similarities, matches, warning_count = Renderer("cpu", 1), [], [], [], 0
    for index, person in enumerate(people):
        path = person / names[0]
        try:
            result = reconstruct_head([detect_portrait(degrade_photo(read_photo(path)), path)[0]], path)
        except InputError as error:
            print(error)
            continue
        warning_count += bool(result.head.warnings)
        pairs = list(renderer.render_pairs(result.head, Spec(), person.name, range(PAIR_COUNT)))
        scores = np.array([model.embed_images([p.images[name] for p in pairs]) @ gallery.T for name in ("vis", "nir")])
        similarities.append(scores[..., index].mean(axis=1))
        matches.append(scores.argmax(axis=2) == index)
        tiles += render_sheet_tiles(renderer, result)
    write_sheet(sheet_path, tiles, 8)
    means = (f"{value:.2f}" for value in np.mean(similarities, axis=0))
    return f"{len(matches)} of {len(people)}", str(warning_count), *means, f"{np.mean(matches):.0%}"


def measure_conditions(output_directory: Path) -> None:
    london = list_london_people()[::10]
    frontal = "neutral_front.jpg", "smiling_front.jpg"
    conditions: dict[str, tuple[list[Path], tuple[str, str], Callable[[Array], Array]]] = {
        "dim": (london, frontal, dim_photo),
        "small": (london, frontal, shrink_photo),
        "three-quarter": (london, ("neutral_left_3quarter.jpg", frontal[1]), np.asarray),
        "orl": ([get_sample_path(f"orl/s{number}") for number in range(1, 41, 2)], ("2.pgm", "3.pgm"), np.asarray),
    }
    rows = [(name, *measure_condition(*c, output_directory / f"{name}.png")) for name, c in conditions.items()]
    print_table(("Photos", "Heads", "Warnings", "VIS similarity", "NIR similarity", "Rank-1"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    directory = parser.parse_args().output_directory
    directory.mkdir(parents=True, exist_ok=True)
    measure_conditions(directory)
