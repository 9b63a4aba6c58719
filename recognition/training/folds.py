"""Fine-tuning on each fold of a benchmark, and evaluating each model on its own fold."""

from pathlib import Path
from typing import Any

from nirvis.errors import InputError
from recognition.data.benchmarks import Benchmark
from recognition.data.identity_hashes import is_training_identity
from recognition.embedding import Embedder
from recognition.evaluation.leakage import reject_training_identities
from recognition.evaluation.report import write_report
from recognition.evaluation.report_directory import validate_report_directory
from recognition.evaluation.results import evaluate_split, summarize_results
from recognition.evaluation.splits import make_benchmark_split
from recognition.evaluation.tables import print_summary

from .classes import collect_hashes, hash_members
from .distributed import DistributedContext
from .initial_model import InitialModel
from .recipe import Recipe
from .trainer import Trainer


def train_folds(
    recipe: Recipe,
    benchmark: Benchmark,
    requested_folds: list[int] | None,
    output_directory: Path,
    initial_model: InitialModel | None,
    context: DistributedContext,
    metadata: dict[str, Any],
) -> None:
    """Train each fold in `output_directory/fold-N`, and write one report for all folds.

    Raises:
        InputError: a list is invalid, or a test identity is in the fold's or the initial model's training set. All
            folds are validated before the first one trains.
    """
    folds = benchmark.select_folds(requested_folds)
    splits = {fold: make_benchmark_split(benchmark.list_test_identities(fold)) for fold in folds}
    training_sets = {fold: benchmark.list_training_identities(fold) for fold in folds}
    for fold, split in splits.items():
        training_names = {identity.name for identity in training_sets[fold]}
        if overlap := training_names.intersection(identity.name for identity in split.identities):
            raise InputError(
                f"{benchmark.lists_directory} lists {min(overlap)} for both training and testing in fold {fold}. "
                "Restore the lists."
            )
        training_hashes = collect_hashes(hash_members([training_sets[fold]]))
        for identity in split.identities:
            if is_training_identity(identity, training_hashes):
                raise InputError(
                    f"An image of {identity.name}, a test identity of fold {fold}, is also in that fold's training "
                    f"set. Restore {benchmark.root}."
                )
    if initial_model:
        model = initial_model.load_model()
        for fold, split in splits.items():
            test_set_name, advice = f"fold {fold} of {benchmark.root}", "Pass another model as --init."
            reject_training_identities(split.identities, model, initial_model.source, test_set_name, advice)

    model_pattern = output_directory / "fold-*" / "model.pt"
    if context.is_main_process:
        validate_report_directory(output_directory, model_pattern, benchmark.root)

    results = {}
    for fold, split in splits.items():
        trainer = Trainer(recipe, [training_sets[fold]], output_directory / f"fold-{fold}", initial_model, context)
        trainer.train(metadata)
        if context.is_main_process:
            embedder = Embedder(trainer.model.backbone, context.device)
            results[fold] = evaluate_split(split, embedder, with_tsne_samples=True)
    if context.is_main_process:
        summary = {
            "model": str(model_pattern),
            "data": str(benchmark.root),
            "protocol": benchmark.name,
            **summarize_results(results),
        }
        print_summary(summary)
        print(f"Report: {write_report(output_directory, summary, list(results.values()))}")
