"""Reading and writing a `Spec` as a JSON or TOML file."""

import json
import tomllib
from pathlib import Path
from typing import Any

from nirvis.errors import InputError
from nirvis.io.files import translate_read_errors, write_atomic

from .settings import describe_settings
from .spec import Spec

MAX_SPEC_BYTES = 1 << 20


def read_spec(path: Path, base_spec: Spec | None = None) -> Spec:
    """Return the spec in a JSON file, a `.toml` file or a `dataset.json`. Its paths are relative to the file.

    Omitted settings keep their values in `base_spec`, or else their defaults.

    Raises:
        InputError: The file is unreadable or is not a valid spec.
    """
    with translate_read_errors(path), path.open("rb") as file:
        content = file.read(MAX_SPEC_BYTES + 1)
    try:
        return resolve_spec_paths(parse_spec(content, path.suffix.lower() == ".toml", base_spec), path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_spec(content: bytes, is_toml: bool = False, base_spec: Spec | None = None) -> Spec:
    """Return the spec that `content` encodes as JSON or TOML. See `read_spec` for `base_spec`.

    Raises:
        InputError: `content` is empty, too large or malformed, or contains an invalid setting.
    """
    if len(content) > MAX_SPEC_BYTES:
        raise InputError(f"The spec exceeds the limit of {MAX_SPEC_BYTES >> 20} MB.")
    if not content.strip():
        raise InputError("The spec is empty. Specify at least one setting.")
    try:
        if is_toml:
            data = tomllib.loads(content.decode("utf-8-sig"))
        else:
            data = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
        is_manifest = isinstance(data, dict) and {"format", "spec"} <= set(data)
        spec = base_spec or Spec()
        return apply_manifest_settings(spec, data["spec"]) if is_manifest else spec.apply_overrides(data)
    except (ValueError, RecursionError) as error:
        expected = "valid TOML in UTF-8" if is_toml else "valid JSON (a TOML file needs the suffix .toml)"
        raise InputError(f"The spec is not {expected}: {error}.") from None


def apply_manifest_settings(spec: Spec, settings: dict[str, Any]) -> Spec:
    """Return `spec` with a manifest's `settings`. One without `frontal_key` is from before 0.7.0, which had none."""
    return spec.apply_overrides({"ambient": {"frontal_key": 0}}).apply_overrides(settings)


def write_spec(path: Path, spec: Spec) -> None:
    """Write every setting of `spec` as JSON, atomically. A failed write raises `StorageError`."""
    write_atomic(path, json.dumps(spec.to_dict(), indent=2).encode() + b"\n")


def resolve_spec_paths(spec: Spec, base_directory: Path) -> Spec:
    """Return `spec` with each path made absolute: `~` is expanded, and a relative path starts at `base_directory`."""
    paths = {setting.name: getattr(spec, setting.name) for setting in describe_settings(Spec) if setting.kind == "path"}
    return spec.apply_overrides(
        {name: (base_directory / Path(path).expanduser()).resolve() for name, path in paths.items() if path}
    )


def _reject_duplicate_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in items:
        if key in table:
            raise InputError(f"The key {key} appears twice. Remove one.")
        table[key] = value
    return table
