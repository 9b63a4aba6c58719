"""Train the same network on each engine's images of the same people, and score it on ORL and on Cycles test images.

Every step stores its result in DIRECTORY, so the same command resumes.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nirvis.pipeline.pool import get_cpu_count

from .samples import get_sample_path
from .training_runs import (
    SHORT_RUN_OVERRIDES,
    TEST_SEED,
    Summary,
    evaluate_model,
    print_scores,
    render_dataset,
    run_module,
    train_model,
)

ENGINES = ("batch", "cycles")
IMAGE_SIZE = 112  # the input size of the `cpu` recipe's network
TRAINING_PAIR_COUNT, TEST_PAIR_COUNT = 5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--people", type=int, default=200, help="number of training identities; the test has half")
    parser.add_argument("--steps", type=int, default=200, help="number of training steps")
    parser.add_argument("--seeds", type=int, default=3, help="number of training runs for each engine")
    options = parser.parse_args()
    directory, size = options.directory, ("--size", IMAGE_SIZE)
    training_sets = {
        engine: render_dataset(directory / engine, options.people, TRAINING_PAIR_COUNT, *size, "--engine", engine)
        for engine in ENGINES
    }
    test_options = (*size, "--engine", "cycles", "--seed", TEST_SEED)
    test_sets = {
        "Cycles, NIR against VIS": render_dataset(
            directory / "test", options.people // 2, TEST_PAIR_COUNT, *test_options
        ),
        "ORL": directory / "orl",
    }
    run_module("render_worker", "align", get_sample_path("orl"), test_sets["ORL"])

    def score_run(engine: str, seed: int) -> dict[str, Summary]:
        overrides = [*SHORT_RUN_OVERRIDES, f"seed={seed}", f"steps={options.steps}"]
        model_path = train_model(directory / f"run-{engine}-{seed}", training_sets[engine], overrides, thread_count=1)
        return {title: evaluate_model(model_path, test_set, thread_count=1) for title, test_set in test_sets.items()}

    with ThreadPoolExecutor(get_cpu_count()) as executor:
        runs = {
            engine: [executor.submit(score_run, engine, seed) for seed in range(options.seeds)] for engine in ENGINES
        }
    for title in test_sets:
        print_scores(
            title, {f"Trained on {engine}": [run.result()[title] for run in runs[engine]] for engine in ENGINES}
        )


if __name__ == "__main__":
    main()
