"""The reading of `head.toml` files, whose keys override what is detected in a mesh or estimated from photos."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nirvis.config.settings import suggest_name
from nirvis.errors import InputError
from nirvis.io.paths import PathSandbox

# For each key, its parser and the description of a valid value.
type KeyParsers = Mapping[str, tuple[Callable[[Any], Any], str]]

OVERRIDES_FILE_NAME = "head.toml"
_MAX_FILE_BYTES = 2**16


def read_override_values(path: Path, sandbox: PathSandbox, key_parsers: KeyParsers) -> dict[str, Any]:
    """Return the parsed value of each key in the file at `path`.

    Raises:
        InputError: The file is outside `sandbox`, is not TOML, or has an unknown key or an invalid value.
    """
    sandbox.require_allowed(path, path.parent)
    values = {}
    for key, value in _read_toml(path).items():
        if (name := key.lower()) not in key_parsers:
            raise InputError(f"{path} has the unknown key {key!r:.60} ({suggest_name(name, key_parsers)}).")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Remove one of the two.")
        parse_value, expected = key_parsers[name]
        try:
            values[name] = parse_value(value)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{path}: {name} must be {expected}, not {value!r:.80}.") from None
    return values


def parse_text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(value)
    return value.strip()


def parse_choice(choices: Sequence[str], value: Any) -> str:
    return choices[choices.index(parse_text(value).lower())]


def parse_boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(value)
    return value


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} exceeds the limit of 64 KiB. It should contain only a few keys.")
        text = path.read_text(encoding="utf-8-sig")
        # TOML would parse the "\t" in a Windows path as a tab.
        return tomllib.loads(re.sub(r'"[^"\n]*\.\w+"', lambda match: re.sub(r"\\+", "/", match[0]), text))
    except (ValueError, OSError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML ({error}). Correct or remove it.") from None
