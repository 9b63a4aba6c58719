"""The rendering, training and evaluation commands of the experiments. Each stores its result, and resumes."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from .tables import print_table

PAIR_COUNT, TEST_SEED = 8, 90210
SHORT_RUN_OVERRIDES = ["batch_size=64", "validation=0"]  # smaller batches give a short run more steps

type Summary = dict[str, Any]  # the output of a command with --json


def run_module(module: str, *arguments: object, thread_count: int | None = None) -> str:
    """Run `python -m module`, and return its standard output."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(thread_count)} if thread_count else {})
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_cached(cache_path: Path, module: str, *arguments: object, thread_count: int | None = None) -> Summary:
    """Return a command's JSON output, from `cache_path` if the command has already run."""
    if not cache_path.exists():
        cache_path.write_text(run_module(module, *arguments, "--json", thread_count=thread_count))
    return json.loads(cache_path.read_text())


def render_dataset(output_directory: Path, identity_count: int, pair_count: int, *options: object) -> Path:
    counts = ("--identities", identity_count, "--pairs", pair_count)
    run_module("render_worker", "render", output_directory, *counts, *options)
    return output_directory


def link_subset(dataset: Path, output_directory: Path, indices: range, without: str = "") -> Path:
    """Create a dataset of hard links to the generated people `indices`, omitting the spectrum `without`."""
    if not (output_directory / "dataset.json").exists():
        shutil.rmtree(output_directory, ignore_errors=True)
        for index in indices:
            source, destination = (root / f"identities/{index:06}" for root in (dataset, output_directory))
            shutil.copytree(source, destination, copy_function=os.link, ignore=shutil.ignore_patterns(without))
        shutil.copy(dataset / "dataset.json", output_directory)
    return output_directory


def train_model(
    run_directory: Path,
    dataset: Path,
    overrides: list[str],
    *options: object,
    recipe: str | Path = "cpu",
    thread_count: int | None = None,
) -> Path:
    """Train `recipe`, or resume it, and return the model's path. `options` are further command arguments."""
    settings = (f"--set={item}" for item in overrides)
    arguments = ("--data", dataset, "--out", run_directory, "--recipe", recipe, *settings, *options)
    run_module("recognition.train", *arguments, thread_count=thread_count)
    return run_directory / "model.pt"


def evaluate_model(model_path: Path, dataset: Path, thread_count: int | None = None) -> Summary:
    cache_path = model_path.with_name(f"{model_path.stem}-{dataset.name}.json")
    arguments = (model_path, "--data", dataset, "--no-report")
    return run_cached(cache_path, "recognition.evaluate", *arguments, thread_count=thread_count)


def format_percentages(fractions: list[float]) -> str:
    """Return the mean in percent, with the standard deviation if there are several values."""
    deviation = f" ± {100 * statistics.stdev(fractions):.1f}" if len(fractions) > 1 else ""
    return f"{100 * statistics.mean(fractions):.1f}{deviation}"


def print_scores(title: str, summaries_by_row: dict[str, list[Summary]]) -> None:
    rows = [
        (
            name,
            format_percentages([summary["rank1"] for summary in summaries]),
            format_percentages([summary["vr_at_far"]["0.01"] for summary in summaries]),
        )
        for name, summaries in summaries_by_row.items()
    ]
    print()
    print_table((title, "Rank-1, %", "VR at FAR = 1%, %"), rows)
