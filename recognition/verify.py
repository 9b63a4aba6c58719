"""`python -m recognition.verify`."""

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


@add_model_options
def verify_photos(
    model_source: ModelArgument,
    first_path: Annotated[Path, typer.Argument(metavar="A", help="A photo or an aligned crop, in VIS or NIR")],
    second_path: Annotated[Path, typer.Argument(metavar="B", help="The one to compare it with")],
    far: FarOption = None,
    requested_threshold: ThresholdOption = None,
    is_aligned: AlignedOption = None,
    bit_depth: BitDepthOption = None,
    as_json: JsonOption = False,
    requested_device: DeviceOption = "auto",
    *,
    model_options: ModelOptions,
) -> None:
    """Print the cosine similarity of two faces, and whether they are one person. The default FAR is 1e-4."""
    validate_decision_options(far, requested_threshold)
    require_train_extra("verify")

    from .devices import select_device
    from .embedding import Embedder
    from .evaluation.decisions import DEFAULT_FAR, Threshold, detect_spectrum, find_threshold
    from .evaluation.ranking import load_face

    first, second = (load_face(path, bit_depth, is_aligned) for path in (first_path, second_path))
    model = load_command_model(model_source, model_options)
    embedder = Embedder(model.backbone, select_device(requested_device))
    first_embedding, second_embedding = embedder.embed_records([first, second])
    similarity = min(float(first_embedding @ second_embedding), 1.0)
    if requested_threshold is None:
        spectra = (detect_spectrum(first), detect_spectrum(second))
        threshold = find_threshold(model, embedder, spectra, far or DEFAULT_FAR)
    else:
        threshold = Threshold(requested_threshold, None, "--threshold")
    is_same_person = similarity > threshold.cosine
    if as_json:
        decision = {"same_person": is_same_person, "similarity": similarity, "threshold": threshold.cosine}
        print(json.dumps(decision | {"far": threshold.far, "threshold_source": threshold.source}, indent=1))
        return
    print("Same person" if is_same_person else "Different people")
    print(f"Similarity: {similarity:.4f}")
    print(f"Threshold: {threshold}")


if __name__ == "__main__":
    run_command(verify_photos)
