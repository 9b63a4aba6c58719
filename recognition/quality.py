"""`python -m recognition.quality`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nirvis.dataset.image_records import Identity
from nirvis.errors import InputError

from .cli import (
    BitDepthOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    ModelOptions,
    add_model_options,
    load_command_model,
    require_train_extra,
    run_command,
)

_PER_SPECTRUM_LABELS = {"fid": "FID", "matching_images": "Matching images", "psnr": "PSNR in dB", "mse": "MSE"}
_METRIC_LABELS = {
    "ms_1v1": "MS 1v1: NIR and VIS, same shot",
    "ms_1vn": "MS 1vN: NIR and VIS, same identity, different shots",
    "mis_vis_vis": "MIS VIS-VIS: different identities",
    "mis_nir_vis": "MIS NIR-VIS: different identities",
    **{
        name + name_suffix: label + label_suffix
        for name, label in _PER_SPECTRUM_LABELS.items()
        for name_suffix, label_suffix in (("", ""), ("_vis", ", VIS"), ("_nir", ", NIR"))
    },
}


@add_model_options
def measure_quality(
    model_source: ModelArgument,
    data_path: Annotated[Path, typer.Option("--data", help="Dataset to measure")],
    reference_path: Annotated[
        Path | None, typer.Option("--real", help="Reference dataset for FID, PSNR and MSE")
    ] = None,
    max_identities: Annotated[
        int, typer.Option("--people", min=2, help="Maximum number of identities to sample from each dataset")
    ] = 1000,
    max_shots: Annotated[
        int, typer.Option("--shots", min=1, help="Maximum number of images to sample per identity and spectrum")
    ] = 16,
    unseen_only: Annotated[
        bool, typer.Option("--unseen", help="Measure only identities that the model was not trained on")
    ] = False,
    bit_depth: BitDepthOption = None,
    as_json: JsonOption = False,
    requested_device: DeviceOption = "auto",
    *,
    model_options: ModelOptions,
) -> None:
    """Measure a dataset's identity consistency (MS), its diversity (MIS), and its distance from a reference."""
    require_train_extra("quality")

    from .data.sources import read_identities
    from .devices import select_device
    from .embedding import Embedder
    from .evaluation.dataset_quality import compute_fid, compute_pixel_errors, compute_similarities, sample_identities
    from .evaluation.duplicates import remove_duplicate_images
    from .evaluation.leakage import UNSEEN_ADVICE, reject_training_identities, remove_training_identities
    from .evaluation.tables import Table, print_table

    model, model_path = load_command_model(model_source, model_options), Path(model_source)

    def load_identities(path: Path) -> tuple[list[Identity], list[Identity]]:
        """Return the identities at `path`, and their sample."""
        all_identities = read_identities(path, bit_depth)
        if unseen_only and not (all_identities := remove_training_identities(all_identities, model)):
            raise InputError(f"{model_path} was trained on every identity in {path}. Use other data or another model.")
        sample = sample_identities(all_identities, max_identities, max_shots)
        reject_training_identities(sample, model, model_path, str(path), UNSEEN_ADVICE)
        return all_identities, remove_duplicate_images(sample)

    _, identities = load_identities(data_path)
    reference, reference_sample = load_identities(reference_path) if reference_path else ([], [])
    embedder = Embedder(model.backbone, select_device(requested_device))
    metrics = compute_similarities(identities, embedder)
    if reference:
        metrics |= compute_fid(identities, reference_sample, embedder)
        metrics |= compute_pixel_errors(identities, reference)
    if as_json:
        print(json.dumps(metrics, indent=1))
        return
    rows = [[_METRIC_LABELS[name], "no images" if value is None else f"{value:.5g}"] for name, value in metrics.items()]
    print_table(Table(["Metric", "Value"], rows))


if __name__ == "__main__":
    run_command(measure_quality)
