"""Compares adaptation recipes, on tests that differ from the training data in their heads, engine and camera.

Half of the London people give the unlabelled training photos. The other half are the real VIS test, and the heads of
the "photo heads" test: NIR renders of a head built from one photo, against the person's other real photos.
`python -m benchmarks.adaptation_data DIRECTORY` prepares the data. Finished runs are kept in DIRECTORY/results.jsonl.
"""

import argparse
import functools
import json
import multiprocessing
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from recognition.adaptation.fine_tuning import FineTuner
from recognition.adaptation.image_sets import ImageSet, PairedSet, read_paired_set
from recognition.adaptation.objective import AdaptationObjective, compute_centroids
from recognition.adaptation.pair_scores import Comparison, PairScores
from recognition.adaptation.photos import PhotoSet, read_photos
from recognition.adaptation.recipe import create_recipe
from recognition.data.sources import read_identities
from recognition.devices import configure_allocator, select_device
from recognition.models import Backbone
from recognition.models.loading import load_model

from .face_sets import read_london_groups
from .intervals import format_interval
from .tables import print_table

ORIGINAL = "original"
_PAIRS_KEY = "data"  # in a variant: the training datasets in DIRECTORY, joined by "+"


@functools.cache
def load_network(model_path: Path) -> Backbone:
    backbone = load_model(model_path, trainable=True).backbone
    backbone.to(select_device("auto"), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return backbone


@functools.cache
def load_photos(directory: Path, model_path: Path) -> PhotoSet:
    return read_photos(directory / "training_photos", load_network(model_path), 10_000, print)


@functools.cache
def load_pairs(directory: Path, names: str, identity_count: int, model_path: Path) -> tuple[PairedSet, torch.Tensor]:
    """Return the first `identity_count` identities of the datasets `names`, and their centroids."""
    identities = [identity for name in names.split("+") for identity in read_identities(directory / name)]
    pairs = read_paired_set(identities[:identity_count], load_network(model_path))
    return pairs, compute_centroids(load_network(model_path), pairs)


@functools.cache
def load_tests(directory: Path, model_path: Path) -> dict[str, Comparison]:
    def read_set(name: str) -> PairedSet:
        return read_paired_set(read_identities(directory / name), load_network(model_path))

    people, heads, london = map(read_set, ("test_people", "test_heads", "test_photos"))
    shots = [record.shot for identity in london.identities for record in identity.get_images("vis") if record.detected]
    gallery = london.vis.select_rows(np.flatnonzero([s != "neutral_front" and "profile" not in s for s in shots]))
    labels_by_name = {identity.name: label for label, identity in enumerate(london.identities)}
    head_labels = np.array([labels_by_name[identity.name] for identity in heads.identities])[heads.nir.labels]
    tests = {
        "people": Comparison(people.vis, people.nir),
        "photo heads": Comparison(gallery, ImageSet(heads.nir.crops, head_labels, np.full(len(head_labels), -1))),
        "London": Comparison(london.vis, london.vis),
        "London without profiles": Comparison(gallery, gallery),
    }
    tones = np.array([identity.attributes["skin_tone"] for identity in people.identities])[people.nir.labels]
    for tone in np.unique(tones):
        tests[f"people, {tone}"] = Comparison(people.vis, people.nir.select_rows(np.flatnonzero(tones == tone)))
    for group, names in read_london_groups().items():
        is_member = np.isin(list(labels_by_name), names)
        for name in ("photo heads", "London without profiles"):
            probes = tests[name].probes
            tests[f"{name}, {group}"] = Comparison(
                gallery, probes.select_rows(np.flatnonzero(is_member[probes.labels]))
            )
    return tests


def score_network(backbone: Backbone, tests: dict[str, Comparison]) -> dict[str, float]:
    """Return each test's false reject rate at FAR 0.1%, in percent, and its z.

    z is the mean genuine score, in standard deviations above the probe's impostor scores.
    """
    embeddings_by_crop: dict[bytes, np.ndarray] = {}  # several tests share their images

    def embed_set(images: ImageSet) -> np.ndarray:
        keys = [crop.tobytes() for crop in images.crops]
        if rows := [row for row, key in enumerate(keys) if key not in embeddings_by_crop]:
            embeddings = images.select_rows(np.array(rows)).compute_embeddings(backbone)
            embeddings_by_crop.update(zip([keys[row] for row in rows], embeddings, strict=True))
        return np.array([embeddings_by_crop[key] for key in keys])

    metrics = {}
    for name, test in tests.items():
        gallery, probes = embed_set(test.gallery), embed_set(test.probes)
        metrics[f"{name} FRR"] = 100 * (1 - PairScores(test, gallery, probes).compute_main_rate())
        scores, is_same = probes @ gallery.T, test.probes.labels[:, None] == test.gallery.labels
        z = (scores - scores.mean(1, keepdims=True, where=~is_same)) / scores.std(1, keepdims=True, where=~is_same)
        metrics[f"{name} z"] = float(z[is_same & (test.probes.shots[:, None] != test.gallery.shots)].mean())
    return metrics


def run_variant(directory: Path, job: tuple[Path, str, int]) -> dict[str, Any]:
    model_path, variant, seed = job
    backbone = load_network(model_path)
    if variant != ORIGINAL:
        settings = dict(setting.split("=") for setting in variant.split(",") if setting != "default")
        names = settings.pop(_PAIRS_KEY, "people")
        recipe = create_recipe(settings | {"seed": seed})
        pairs, centroids = load_pairs(directory, names, recipe.identities, model_path)
        photos = load_photos(directory, model_path)
        tuner = FineTuner(backbone, photos, recipe)
        tuner.run_steps(AdaptationObjective(backbone, pairs, centroids, photos, recipe), None, lambda _: None, print)
        backbone, _ = tuner.build_backbone(strength=1)
    metrics = score_network(backbone, load_tests(directory, model_path))
    return {"model": model_path.stem, "variant": variant, "seed": seed, "metrics": metrics}


def initialize_process(thread_count: int) -> None:
    configure_allocator()
    torch.set_num_threads(thread_count)


def print_results(results: list[dict[str, Any]]) -> None:
    """Print the mean over the seeds, and the half-width of its 95% Student interval."""
    groups = defaultdict(list)
    for result in results:
        groups[result["model"], result["variant"]].append(result["metrics"])
    keys = sorted(groups)
    rows = [
        [name, *(format_interval(np.array([run[name] for run in groups[key]])) for key in keys)]
        for name in results[0]["metrics"]
    ]
    print_table(
        ["Metric", *(f"{model}, {variant} (n = {len(groups[model, variant])})" for model, variant in keys)], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", nargs="+", type=Path, required=True)
    parser.add_argument(
        "--variants", nargs="*", default=["default"], help="settings, as in steps=500,data=heads+people"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    results_path = arguments.directory / "results.jsonl"
    results_path.touch()
    results = list(map(json.loads, results_path.read_text().splitlines()))
    finished = {(result["model"], result["variant"], result["seed"]) for result in results}
    jobs = [
        (path, variant, seed)
        for path in arguments.models
        for variant in [ORIGINAL, *arguments.variants]
        for seed in range(1 if variant == ORIGINAL else arguments.seeds)
        if (path.stem, variant, seed) not in finished
    ]
    thread_count = max(1, (os.process_cpu_count() or 1) // arguments.processes)
    with multiprocessing.get_context("spawn").Pool(arguments.processes, initialize_process, [thread_count]) as pool:
        for result in pool.imap_unordered(functools.partial(run_variant, arguments.directory), jobs):
            results.append(result)
            with results_path.open("a") as file:
                print(json.dumps(result), file=file)
    print_results(results)


if __name__ == "__main__":
    main()
