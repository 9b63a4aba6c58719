"""Measure the speed and stability of training and evaluation.

Usage: python -m benchmarks.recognition_speed DATASET [cpu] [lightcnn] [seeds] [classes] [scoring]
DATASET is any rendered dataset with at least 256 identities. Without names, every measurement runs.
"""

import csv
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from nirvis.dataset.image_records import Identity, ImageRecord
from recognition.data.sources import read_identities
from recognition.devices import configure_allocator
from recognition.evaluation.scoring import score_split
from recognition.evaluation.splits import make_benchmark_split
from recognition.models.lightcnn import LightCNN29
from recognition.training.distributed import DistributedContext
from recognition.training.objective import Objective
from recognition.training.recipe import load_recipe
from recognition.training.trainer import Trainer

LIGHTCNN_BATCH_SIZE = 16
FIRST_STAGE_OVERRIDES = ("stages.domain.epochs=0", f"batch_size={LIGHTCNN_BATCH_SIZE}")


def run_training(identities: list[Identity], recipe_name: str, *overrides: str) -> list[dict[str, float]]:
    """Train on the CPU, and return the rows of metrics.csv."""
    with tempfile.TemporaryDirectory() as run_directory:
        recipe = load_recipe(recipe_name, ["validation=0", *overrides])
        Trainer(recipe, [identities], Path(run_directory), None, DistributedContext(torch.device("cpu"))).train({})
        rows = csv.DictReader(Path(run_directory, "metrics.csv").read_text().splitlines())
        return [{name: float(value) for name, value in row.items() if name != "stage"} for row in rows]


def select_subset(identities: list[Identity], identity_count: int) -> list[Identity]:
    """Return the first identities, with two images per spectrum."""
    return [
        Identity(identity.name, identity.get_images("vis")[:2] + identity.get_images("nir")[:2], identity.key)
        for identity in identities[:identity_count]
    ]


def measure_cpu_recipe(identities: list[Identity]) -> None:
    for precision in ("mixed", "float32"):
        first_row, *rows = run_training(select_subset(identities, 256), "cpu", "epochs=5", f"precision={precision}")
        images_per_s = np.median([row["images_per_s"] for row in rows])
        loading_fraction = np.median([row["loading_share"] for row in rows])
        print(f"cpu recipe, {precision}: {images_per_s:.0f} images/s")
        print(
            f"  loading and augmentation: {loading_fraction:.1%} of a step; {first_row['loading_share']:.1%} uncached"
        )


def measure_lightcnn(identities: list[Identity]) -> None:
    # The baseline: in evaluation mode, the network uses only PyTorch's built-in operators.
    network = LightCNN29(112).eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, durations_s = torch.optim.SGD(network.parameters(), 1e-3, 0.9), []
    images = torch.rand(LIGHTCNN_BATCH_SIZE, 1, 112, 112).contiguous(memory_format=torch.channels_last)
    for _ in range(4):
        start_time = time.perf_counter()
        functional.cross_entropy(network(images), torch.arange(LIGHTCNN_BATCH_SIZE)).backward()
        optimizer.step()
        optimizer.zero_grad()
        durations_s.append(time.perf_counter() - start_time)
    print(f"LightCNN-29, plain channels_last loop: {LIGHTCNN_BATCH_SIZE / np.mean(durations_s[1:]):.1f} images/s")
    for precision in ("float32", "mixed"):
        overrides = (*FIRST_STAGE_OVERRIDES, "stages.identity.epochs=2", "cache_mb=0", f"precision={precision}")
        row = run_training(select_subset(identities, 12), "paper", *overrides)[-1]
        print(f"LightCNN-29, {precision}: {row['images_per_s']:.1f} images/s, loading {row['loading_share']:.1%}")


def measure_seed_stability(identities: list[Identity]) -> None:
    for seed in range(5):
        overrides = (*FIRST_STAGE_OVERRIDES, "stages.identity.epochs=30", f"seed={seed}")
        first_row, *_, last_row = run_training(select_subset(identities, 8), "paper", *overrides)
        changes = (f"{name} {first_row[name]:.2f} to {last_row[name]:.2f}" for name in ("loss", "accuracy"))
        print(f"LightCNN-29 from scratch, seed {seed}:", ", ".join(changes))


def measure_large_classifier(_identities: list[Identity]) -> None:
    class_count, batch_size, step_count = 200_000, 512, 3
    stage, rng, mask = load_recipe("paper", []).stages["identity"], np.random.default_rng(0), np.ones(batch_size, bool)
    objective, start_time = Objective(class_count, 256), time.perf_counter()
    optimizer = torch.optim.SGD(objective.parameters(), stage.lr, stage.momentum)
    for _ in range(step_count):
        embeddings, labels = torch.randn(batch_size, 256, requires_grad=True), rng.integers(0, class_count, batch_size)
        objective(embeddings, labels, mask, mask, stage, 1, rng)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    step_s = (time.perf_counter() - start_time) / step_count
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{class_count:,} classes, batches of {batch_size}: {step_s:.2f} s/step, peak memory {peak_gb:.1f} GB")


def measure_scoring(_identities: list[Identity]) -> None:
    records = [ImageRecord("", "vis", ""), *[ImageRecord("", "nir", "")] * 90]
    embeddings = functional.normalize(torch.randn(27_300, 256)).numpy()
    start_time = time.perf_counter()
    split = make_benchmark_split([Identity(str(label), records) for label in range(300)])
    score_split(split, embeddings[:300], embeddings[300:])
    print(f"Scoring 27,000 x 300 pairs: {time.perf_counter() - start_time:.2f} s")


MEASUREMENTS: dict[str, Callable[[list[Identity]], None]] = {
    "classes": measure_large_classifier,  # first, because it reports the process's peak memory
    "scoring": measure_scoring,
    "cpu": measure_cpu_recipe,
    "lightcnn": measure_lightcnn,
    "seeds": measure_seed_stability,
}


def main() -> None:
    if len(sys.argv) < 2 or not MEASUREMENTS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    configure_allocator()  # as `recognition.train` does
    identities = read_identities(Path(sys.argv[1]))
    for name in sys.argv[2:] or MEASUREMENTS:
        MEASUREMENTS[name](identities)


if __name__ == "__main__":
    main()
