"""`python -m recognition.evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nirvis.errors import InputError

from .cli import (
    AlignedOption,
    BitDepthOption,
    DeviceOption,
    FoldsOption,
    JsonOption,
    ListsOption,
    ModelArgument,
    ModelOptions,
    ProtocolOption,
    add_model_options,
    load_command_model,
    require_train_extra,
    run_command,
)
from .console import log_message
from .evaluation.report_directory import select_report_directory, validate_report_directory


@add_model_options
def evaluate_model(
    model_source: ModelArgument,
    data_path: Annotated[
        Path,
        typer.Option("--data", help="A dataset, identity directories, shards, a benchmark or an insightface .bin file"),
    ],
    pairs_path: Annotated[
        Path | None, typer.Option("--pairs", help="List of pairs of images in --data, such as LFW's pairs.txt")
    ] = None,
    is_aligned: AlignedOption = None,
    protocol: ProtocolOption = None,
    lists_directory: ListsOption = None,
    requested_folds: FoldsOption = None,
    is_fine_tuned: Annotated[
        bool,
        typer.Option(
            "--fine-tuned", help="Use Oulu-CASIA's 20 test identities, for a model that was tuned on it elsewhere"
        ),
    ] = False,
    bit_depth: BitDepthOption = None,
    unseen_only: Annotated[
        bool, typer.Option("--unseen", help="Evaluate only identities that the model was not trained on")
    ] = False,
    max_identities: Annotated[
        int | None, typer.Option("--people", min=2, help="Evaluate only the first N identities of a dataset")
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", help="Directory for the report", show_default="evaluation/<data> beside the model"),
    ] = None,
    with_report: Annotated[
        bool, typer.Option("--report/--no-report", help="Write report.html and results.json")
    ] = True,
    as_json: JsonOption = False,
    requested_device: DeviceOption = "auto",
    *,
    model_options: ModelOptions,
) -> None:
    """Measure Rank-1 or pair accuracy, and the verification rate and the threshold at FARs of 1%, 0.1% and 0.01%."""
    is_bin_file = data_path.suffix.lower() == ".bin" and not data_path.is_dir()
    has_pairs = is_bin_file or pairs_path is not None
    if is_bin_file and pairs_path:
        raise InputError(f"{data_path} contains its own pairs. Remove --pairs.")
    if has_pairs and (protocol or unseen_only or max_identities):
        raise InputError("--protocol, --unseen and --people do not apply to a list of pairs. Remove them.")
    if is_aligned is False and not pairs_path:
        raise InputError("--unaligned applies only to --pairs. Run `nirvis align` on other data first.")
    if protocol and (unseen_only or max_identities):
        raise InputError(f"--unseen and --people do not apply to --protocol {protocol}. Remove them.")
    if not protocol and (lists_directory or requested_folds):
        raise InputError("--lists and --fold require --protocol. Add it, or remove them.")
    if is_fine_tuned and protocol != "oulu":
        raise InputError("--fine-tuned applies only to --protocol oulu. Remove it.")
    require_train_extra("evaluate")

    from .data.benchmarks import Benchmark
    from .devices import select_device
    from .embedding import Embedder
    from .evaluation.leakage import is_fine_tuned_on, load_benchmark_splits, load_dataset_split
    from .evaluation.pairs import evaluate_pairs, load_pairs
    from .evaluation.results import evaluate_split, summarize_results
    from .evaluation.tables import print_summary

    model, model_path = load_command_model(model_source, model_options), Path(model_source)
    subject_path, list_names = pairs_path or data_path, []
    if has_pairs:
        pair_list = load_pairs(data_path, pairs_path, model, model_source, bit_depth, is_aligned)
    elif protocol:
        benchmark = Benchmark(protocol, data_path, lists_directory, bit_depth)
        is_fine_tuned = is_fine_tuned or is_fine_tuned_on(benchmark, model)
        splits = load_benchmark_splits(benchmark, requested_folds, model, model_source, is_fine_tuned)
        list_names = [path.name for fold in splits for path in benchmark.find_test_lists(fold, is_fine_tuned)]
    else:
        splits = {1: load_dataset_split(data_path, model, model_source, unseen_only, max_identities, bit_depth)}
    if with_report:
        _create_report_directory(
            output_directory, model_path, subject_path
        )  # before the embedding, which can take hours

    embedder = Embedder(model.backbone, select_device(requested_device))
    summary: dict[str, Any] = {"model": model_source, "data": str(data_path), "protocol": protocol, "lists": list_names}
    if has_pairs:
        pair_summary, result = evaluate_pairs(pair_list, embedder)
        summary |= {"pairs": str(subject_path), **pair_summary}
        results = {1: result}
    else:
        results = {fold: evaluate_split(split, embedder, with_report) for fold, split in splits.items()}
        summary |= summarize_results(results)
    if with_report:
        from .evaluation.report import write_report

        # Selected again, because another command may have written to the default directory meanwhile.
        report_directory = _create_report_directory(output_directory, model_path, subject_path)
        log_message(f"Report: {write_report(report_directory, summary, list(results.values()))}")
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        print_summary(summary)


def _create_report_directory(requested_directory: Path | None, model_path: Path, data_path: Path) -> Path:
    directory = requested_directory or select_report_directory(model_path, data_path)
    validate_report_directory(directory, model_path, data_path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{directory} cannot be created: {error.strerror}. Pass another one with --out.") from None
    return directory


if __name__ == "__main__":
    run_command(evaluate_model)
