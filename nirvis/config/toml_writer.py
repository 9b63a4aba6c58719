"""Formatting a `Spec` as a TOML file with comments."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .settings import Settings, describe_settings
from .spec import Spec


def format_spec_toml(spec: Spec, header_lines: Sequence[str] = (), notes: Mapping[str, str] | None = None) -> str:
    """Return TOML with the settings that differ from the defaults or have a note, each below its help text.

    Args:
        header_lines: The comment at the top of the file.
        notes: An additional comment for each dotted setting name, such as "flood.ratio".
    """
    lines = [*map(_format_comment, header_lines), *_format_group(spec, Spec(), "", notes or {})]
    return "\n".join(lines).strip() + "\n"


def format_toml_value(value: Any) -> str:
    """Return a setting's value in TOML. A range whose bounds are equal becomes one number."""
    is_constant = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], float) and value[0] == value[1]
    # JSON's numbers, booleans, arrays and strings are valid TOML, apart from an unescaped DEL.
    return json.dumps(value[0] if is_constant else value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _format_group(group: Settings, defaults: Settings, prefix: str, notes: Mapping[str, str]) -> Iterator[str]:
    group_type: type = type(group)
    lines, subgroup_lines = [], list[str]()
    for setting in describe_settings(group_type):
        name, value, default = prefix + setting.name, getattr(group, setting.name), getattr(defaults, setting.name)
        if setting.kind == "group":
            subgroup_lines += _format_group(value, default, f"{name}.", notes)
        elif value != default or name in notes:
            lines.append(_format_comment(f"{setting.help}. {notes.get(name, '')}"))
            lines.append(f"{setting.name} = {format_toml_value(value)}")
    if lines:
        yield from ["", f"[{prefix[:-1]}]"] if prefix else [""]
    yield from lines + subgroup_lines


def _format_comment(text: str) -> str:
    """Replace control characters, so that a file name cannot end the comment."""
    return f"# {''.join(character if character.isprintable() else '?' for character in text)}".rstrip()
