"""Render people, train the `cpu` recipe on them alone, and score it on real and on generated faces.

Every step stores its result in DIRECTORY, so the same command resumes. The photos are read from `NIRVIS_SAMPLES`.
"""

import argparse
from pathlib import Path

import numpy as np

import recognition

from .face_sets import compute_accuracy, compute_group_accuracies, read_london_groups, read_sample_photos
from .samples import HELD_OUT_HALF, SELECTION_HALF
from .tables import print_table
from .training_runs import (
    PAIR_COUNT,
    TEST_SEED,
    evaluate_model,
    format_percentages,
    print_scores,
    render_dataset,
    train_model,
)

TEST_IDENTITY_COUNT, TEST_PAIR_COUNT = 200, 4


def report_real_faces(directory: Path, model_path: Path) -> None:
    model = recognition.load_model(model_path)
    orl, london = (read_sample_photos(directory, name).embed_images(model) for name in ("orl", "london"))
    names = np.unique(london.identities).tolist()
    groups = {
        "London, selection half": names[SELECTION_HALF],
        "London, held-out half": names[HELD_OUT_HALF],
        "London, all": names,
    }
    accuracies = {"ORL": compute_accuracy(orl, orl), **compute_group_accuracies(london, groups | read_london_groups())}
    rows = [(title, *(format_percentages([value]) for value in accuracy)) for title, accuracy in accuracies.items()]
    print_table(("Real faces", "Rank-1, %", "VR at FAR = 1%, %"), rows)


def report_generated_faces(model_path: Path, test_set: Path) -> None:
    summary = evaluate_model(model_path, test_set)
    print_scores("Generated identities", {"NIR probes, VIS gallery": [summary]})
    rows = [
        (skin_tone, group["people"], format_percentages([group["rank1"]]), format_percentages([group["vr"]]))
        for skin_tone, group in summary["groups"]["skin_tone"].items()
    ]
    print()
    print_table(("Skin tone", "Identities", "Rank-1, %", "VR at the threshold for an overall FAR of 1%, %"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--people", type=int, default=5000, help="number of identities to render for training")
    parser.add_argument("--model", type=Path, help="a model to score, instead of training one")
    options = parser.parse_args()
    directory, model_path = options.directory, options.model
    if not model_path:
        training_set = render_dataset(directory / "people", options.people, PAIR_COUNT)
        model_path = train_model(directory / "run", training_set, [])
    report_real_faces(directory, model_path)
    test_set = render_dataset(directory / "test", TEST_IDENTITY_COUNT, TEST_PAIR_COUNT, "--seed", TEST_SEED)
    report_generated_faces(model_path, test_set)


if __name__ == "__main__":
    main()
