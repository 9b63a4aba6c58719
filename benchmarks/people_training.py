"""Train the same network from scratch on each of several datasets, and score it on real faces by group.

Every training run is stored in DIRECTORY, so the same command resumes. The photos are read from `NIRVIS_SAMPLES`.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import recognition
from nirvis.pipeline.pool import get_cpu_count

from .face_sets import LONDON_GROUPS, compute_accuracy, compute_group_accuracies, read_london_groups, read_sample_photos
from .tables import print_table
from .training_runs import SHORT_RUN_OVERRIDES, format_percentages, train_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("datasets", type=Path, nargs="+", metavar="DATASET", help="datasets with different names")
    parser.add_argument("--steps", type=int, default=200, help="number of training steps")
    parser.add_argument("--seeds", type=int, default=3, help="number of training runs for each dataset")
    options = parser.parse_args()
    directory = options.directory
    photo_sets = [read_sample_photos(directory, name) for name in ("orl", "london")]

    def train_seed(dataset: Path, seed: int) -> Path:
        overrides = [*SHORT_RUN_OVERRIDES, "size=64", f"seed={seed}", f"steps={options.steps}"]
        return train_model(directory / f"run-{dataset.name}-{seed}", dataset, overrides, thread_count=1)

    def score_model(path: Path) -> list[float]:
        model = recognition.load_model(path)
        orl, london = (photos.embed_images(model) for photos in photo_sets)
        groups = compute_group_accuracies(london, read_london_groups()).values()
        accuracies = (compute_accuracy(orl, orl), compute_accuracy(london, london), *groups)
        return [accuracy.verification_rate for accuracy in accuracies]

    with ThreadPoolExecutor(get_cpu_count()) as executor:
        runs = [[executor.submit(train_seed, item, seed) for seed in range(options.seeds)] for item in options.datasets]
    rows = []
    for dataset, futures in zip(options.datasets, runs, strict=True):
        rates = np.array([score_model(future.result()) for future in futures])
        rows.append((dataset.name, *map(format_percentages, rates.T.tolist())))
    print_table(("Trained on", "ORL", "London", *LONDON_GROUPS), rows)


if __name__ == "__main__":
    main()
