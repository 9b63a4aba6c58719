"""Loading evaluation splits that contain none of a model's training identities."""

from pathlib import Path

from nirvis.dataset.image_records import Identity
from nirvis.errors import InputError
from recognition.data.benchmarks import Benchmark
from recognition.data.identity_hashes import is_training_identity
from recognition.data.sources import read_identities
from recognition.models.model import Model

from .duplicates import remove_duplicate_images
from .splits import EvaluationSplit, make_benchmark_split, make_dataset_split

UNSEEN_ADVICE = "Use other identities, such as those of another --seed, or exclude these with --unseen."


def load_dataset_split(
    data_path: Path,
    model: Model,
    model_name: str | Path,
    unseen_only: bool,
    max_identities: int | None,
    bit_depth: int | None = None,
) -> EvaluationSplit:
    """Return the split of the first `max_identities` identities. `unseen_only` omits the model's training identities.

    Raises:
        InputError: `model` was trained on a selected identity, or `remove_duplicate_images` rejects the data.
    """
    identities = read_identities(data_path, bit_depth)
    if unseen_only:
        identities = remove_training_identities(identities, model)
    identities = identities[:max_identities]
    reject_training_identities(identities, model, model_name, str(data_path), UNSEEN_ADVICE)
    return make_dataset_split(remove_duplicate_images(identities))


def is_fine_tuned_on(benchmark: Benchmark, model: Model) -> bool:
    """Return True if `model` records an identity of the lists that `benchmark` has for models without fine-tuning."""
    if not benchmark.protocol.pretrained_test_lists:
        return False
    (fold,) = benchmark.select_folds()
    identities = benchmark.list_test_identities(fold, is_fine_tuned=False)
    return len(remove_training_identities(identities, model)) < len(identities)


def load_benchmark_splits(
    benchmark: Benchmark, requested_folds: list[int] | None, model: Model, model_name: str | Path, is_fine_tuned: bool
) -> dict[int, EvaluationSplit]:
    """Return the split of each requested fold, or of every fold. See `Benchmark.find_test_lists` for `is_fine_tuned`.

    Raises:
        InputError: `model` was trained on a test identity of one of these folds.
    """
    folds = benchmark.select_folds(requested_folds)
    splits = {fold: make_benchmark_split(benchmark.list_test_identities(fold, is_fine_tuned)) for fold in folds}
    advice = "A fine-tuned model is valid only on its own fold: select that with --fold, or use another model."
    for fold, split in splits.items():
        reject_training_identities(split.identities, model, model_name, f"fold {fold} of {benchmark.root}", advice)
    return splits


def remove_training_identities(identities: list[Identity], model: Model) -> list[Identity]:
    """Return the identities that `model` was not trained on."""
    return [identity for identity in identities if not is_training_identity(identity, model.training_hashes)]


def reject_training_identities(
    identities: list[Identity], model: Model, model_name: str | Path, test_set_name: str, advice: str
) -> None:
    """Raise an InputError that ends with `advice` if `model` was trained on any of `identities`."""
    names = [identity.name for identity in identities if is_training_identity(identity, model.training_hashes)]
    if names:
        raise InputError(
            f"{model_name} was trained on {len(names)} of the identities in {test_set_name}, "
            f"such as {names[0]}. {advice}"
        )
