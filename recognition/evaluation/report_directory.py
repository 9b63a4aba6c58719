"""Selection of a report directory in which no user's file, and no other model's or dataset's report, is replaced."""

import itertools
from pathlib import Path
from typing import Any

from nirvis.errors import InputError
from nirvis.io.files import read_versioned_json, translate_read_errors
from recognition.hub import is_hub_url

RESULTS_NAME, PAGE_NAME = "results.json", "report.html"
RESULTS_FORMAT = 1

_PAGE_MARKER = b": nirvis evaluation</title>"
_RESULTS_KEYS = {"model", "data", "vr_at_far", "folds"}


def describe_subject(model_path: Path, data_path: Path) -> dict[str, str]:
    """Return the fields of `results.json` that identify its model and data from any working directory."""
    return {"absolute_model": str(model_path.resolve()), "absolute_data": str(data_path.resolve())}


def validate_report_directory(directory: Path, model_path: Path, data_path: Path) -> None:
    """Raise an InputError unless a report in `directory` would replace only a report of the same model and data."""
    if conflict := _find_conflict(directory, model_path, data_path):
        raise InputError(f"{conflict}. Pass another directory with --out, or move that file.")


def select_report_directory(model_path: Path, data_path: Path) -> Path:
    """Return `evaluation/<data>` beside the model or, if that is in use, `evaluation/<data>-<model>[-N]`.

    For a model on the Hub, it is in the working directory.
    """
    parent = Path("evaluation") if is_hub_url(model_path) else model_path.parent / "evaluation"
    data_name = data_path.resolve().name
    numbered_names = (f"{data_name}-{model_path.stem}-{number}" for number in itertools.count(2))
    candidates = (
        parent / name for name in itertools.chain([data_name, f"{data_name}-{model_path.stem}"], numbered_names)
    )
    return next(path for path in candidates if not _find_conflict(path, model_path, data_path))


def _find_conflict(directory: Path, model_path: Path, data_path: Path) -> str | None:
    """Return the reason for which `directory` cannot be used, or None."""
    results_path, page_path = directory / RESULTS_NAME, directory / PAGE_NAME
    if directory.is_file():
        return f"{directory} is a file"
    if results_path.exists():
        if (results := _read_results(results_path)) is None:
            return f"{results_path} exists, and this version of nirvis did not write it"
        # nirvis 0.3.0 recorded only the paths that were typed.
        recorded_paths = [Path(results.get(f"absolute_{key}", results[key])) for key in ("model", "data")]
        if describe_subject(*recorded_paths) != describe_subject(model_path, data_path):
            return f"{results_path} is the report of {recorded_paths[0]} on {recorded_paths[1]}"
    with translate_read_errors(page_path):
        # The page is written second, so one without results belongs to an unknown model.
        if page_path.exists() and not (results_path.exists() and _PAGE_MARKER in page_path.read_bytes()):
            return f"{page_path} exists, and is not a report of {model_path}"
    return None


def _read_results(path: Path) -> dict[str, Any] | None:
    try:
        results = read_versioned_json(path, RESULTS_FORMAT)
    except InputError:
        return None
    return results if results.keys() >= _RESULTS_KEYS else None
