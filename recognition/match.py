"""`python -m recognition.match`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .cli import (
    AlignedOption,
    BitDepthOption,
    DeviceOption,
    FarOption,
    JsonOption,
    ModelArgument,
    ModelOptions,
    ThresholdOption,
    add_model_options,
    load_command_model,
    require_train_extra,
    run_command,
    validate_decision_options,
)
from .console import log_message


@add_model_options
def match_probes(
    model_source: ModelArgument,
    gallery_path: Annotated[
        Path, typer.Option("--gallery", help="Enrolled faces: a dataset, or one subdirectory or image per identity")
    ],
    probes_path: Annotated[
        Path, typer.Option("--probes", help="Faces to identify: a dataset, a directory of images, or one image")
    ],
    match_count: Annotated[int, typer.Option("--top", min=1, help="Number of identities to list per probe")] = 5,
    threshold: ThresholdOption = None,
    far: FarOption = None,
    is_aligned: AlignedOption = None,
    bit_depth: BitDepthOption = None,
    as_json: JsonOption = False,
    requested_device: DeviceOption = "auto",
    *,
    model_options: ModelOptions,
) -> None:
    """Rank the gallery's identities for each probe. With --threshold or --far, also name one, or answer "unknown"."""
    validate_decision_options(far, threshold)
    require_train_extra("match")

    from .devices import select_device
    from .embedding import Embedder
    from .evaluation.ranking import load_gallery_and_probes, rank_gallery

    gallery, probes = load_gallery_and_probes(gallery_path, probes_path, bit_depth, is_aligned)
    model = load_command_model(model_source, model_options)
    embedder = Embedder(model.backbone, select_device(requested_device))
    if far is not None:
        from .evaluation.decisions import find_gallery_threshold

        found_threshold = find_gallery_threshold(model, embedder, gallery, probes, far)
        log_message(f"Threshold: {found_threshold}")
        threshold = found_threshold.cosine
    rankings = rank_gallery(gallery, probes, embedder, match_count, threshold)
    if as_json:
        print(json.dumps(list(rankings), indent=1))
        return
    for ranking in rankings:
        decision = [] if threshold is None else [ranking["identity"] or "unknown"]
        cells = (f"{match['identity']} {match['similarity']:.3f}" for match in ranking["matches"])
        print(ranking["probe"], *decision, *cells, sep="\t")


if __name__ == "__main__":
    run_command(match_probes)
