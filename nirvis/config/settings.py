"""Declaration, validation and serialization of settings.

A setting is a field of a frozen dataclass, with a default, a range and a help text. The API's schema, the sidebar's
properties, the docs and `dataset.json` all derive from `describe_settings`.
"""

import dataclasses
import difflib
import functools
import math
import numbers
import os
from collections.abc import Collection, Mapping
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from nirvis.errors import InputError

Range = tuple[float, float]  # the minimum and maximum of a random variable
FloatOrRange = float | Range  # a range whose value is one number, not a pair, if it is constant
SettingType = Literal["bool", "int", "float", "range", "float_or_range", "choice", "path", "group"]
_TYPES_BY_ANNOTATION: dict[Any, SettingType] = {
    bool: "bool",
    int: "int",
    float: "float",
    Range: "range",
    FloatOrRange: "float_or_range",
    str | None: "path",
}
_UNITS_BY_SUFFIX = {"deg": "°", "mm": "mm", "m": "m", "px": "px", "nm": "nm", "years": "years"}
_ACRONYMS = ("vis", "nir")


class SettingError(InputError):
    """An unknown setting or an invalid value. `path` identifies the setting, as in ("flood", "cone_deg")."""

    def __init__(self, path: tuple[str, ...], reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'The spec'} {self.reason}."


def suggest_name(name: str, valid_names: Collection[str]) -> str:
    """Return a clause for an error message: the valid name that is closest to `name`, or else all valid names."""
    matches = difflib.get_close_matches(name.lower(), valid_names, 1)
    return f"did you mean {matches[0]}" if matches else f"valid names are {', '.join(valid_names)}"


def declare_setting(
    default: Any, help: str, minimum: float = -math.inf, maximum: float = math.inf, *, label: str = "", unit: str = ""
) -> Any:
    """Return a dataclass field.

    Annotate it as bool, int, float, Range, FloatOrRange, a Literal, a path (`str | None`) or a group. `label` and
    `unit` are for forms, and default to the words and the suffix of the field's name.
    """
    metadata = {"help": help, "minimum": minimum, "maximum": maximum, "label": label, "unit": unit}
    return dataclasses.field(default=default, metadata=metadata)


def get_bounds(value: FloatOrRange) -> Range:
    """Return the minimum and the maximum of `value`."""
    return value if isinstance(value, tuple) else (value, value)


def get_midpoint(value: FloatOrRange) -> float:
    """Return the center of a range, or the number itself."""
    return sum(get_bounds(value)) / 2


@dataclasses.dataclass(frozen=True)
class Setting:
    """The declaration of one field. The default of a group is an instance of its `Settings` class."""

    name: str
    kind: SettingType
    default: Any
    help: str
    minimum: float
    maximum: float
    choices: tuple[str, ...]
    label: str = ""
    unit: str = ""

    def validate_value(self, value: Any) -> Any:
        """Return `value` converted to the setting's type.

        A range also accepts one number, a path accepts a `Path`, and a group accepts a mapping of overrides.

        Raises:
            SettingError: `value` has the wrong type or is out of range.
        """
        match self.kind:
            case "int" | "float":
                return self._validate_number(value)
            case "range":
                return self._validate_range(value)
            case "float_or_range":
                minimum, maximum = self._validate_range(value)
                return minimum if minimum == maximum else (minimum, maximum)
            case "path" if value is not None:
                return self._validate_path(value)
            case "group" if not isinstance(value, type(self.default)):
                return _override_group(self.name, self.default, value)
            case "bool" if not isinstance(value, bool):
                raise self._make_validation_error("true or false", value)
            case "choice" if value not in self.choices:
                raise self._make_validation_error(f"one of {', '.join(self.choices)}", value)
        return value

    def _validate_number(self, value: Any) -> float:
        is_integer_setting = self.kind == "int"
        is_number = not isinstance(value, bool) and isinstance(value, numbers.Real)
        if not is_number or not self.minimum <= value <= self.maximum or (is_integer_setting and value % 1):
            noun = "an integer" if is_integer_setting else "a number"
            raise self._make_validation_error(f"{noun} from {self.minimum:.10g} to {self.maximum:.10g}", value)
        return int(value) if is_integer_setting else float(value)

    def _validate_range(self, value: Any) -> Range:
        bounds = value if isinstance(value, list | tuple) else (value, value)
        if len(bounds) != 2 or self._validate_number(bounds[0]) > self._validate_number(bounds[1]):
            raise self._make_validation_error("a number or [min, max]", value)
        return float(bounds[0]), float(bounds[1])

    def _validate_path(self, value: Any) -> str:
        path = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(path, str) or not path or "\0" in path:
            raise self._make_validation_error("a path", value)
        return path

    def _make_validation_error(self, expected: str, value: Any) -> SettingError:
        return SettingError((self.name,), f"must be {expected}, not {value!r:.80}")


@functools.cache
def describe_settings(group: type) -> tuple[Setting, ...]:
    """Return the declarations of the `Settings` subclass `group`, in field order."""
    annotations = get_type_hints(group)
    declarations = []
    for field in dataclasses.fields(group):
        annotation = annotations[field.name]
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        kind: SettingType = "choice" if choices else _TYPES_BY_ANNOTATION.get(annotation, "group")
        label, unit = _derive_label_and_unit(field.name)
        metadata = {**field.metadata, "label": field.metadata["label"] or label, "unit": field.metadata["unit"] or unit}
        declarations.append(Setting(field.name, kind, field.default, choices=choices, **metadata))
    return tuple(declarations)


def _derive_label_and_unit(name: str) -> tuple[str, str]:
    """Return ("Offset x", "mm") for "offset_x_mm"."""
    words = name.split("_")
    unit = _UNITS_BY_SUFFIX[words.pop()] if words[-1] in _UNITS_BY_SUFFIX else ""
    label = " ".join(word.upper() if word in _ACRONYMS else word for word in words)
    return label[0].upper() + label[1:], unit


@dataclasses.dataclass(frozen=True)
class Settings:
    """An immutable group of settings. The constructor raises `SettingError` for an invalid value."""

    def __post_init__(self) -> None:
        for declaration in self._get_declarations():
            object.__setattr__(self, declaration.name, declaration.validate_value(getattr(self, declaration.name)))

    def apply_overrides(self, overrides: Any) -> Self:
        """Return a copy with the values in the mapping `overrides`. Nested mappings are merged into their groups.

        Raises:
            SettingError: `overrides` is not a mapping, or contains an unknown name or an invalid value.
        """
        if not isinstance(overrides, Mapping):
            raise SettingError((), f"must be a table of settings, not {overrides!r:.80}")
        declarations = {declaration.name: declaration for declaration in self._get_declarations()}
        values = dict(overrides)
        for name, value in overrides.items():
            if name not in declarations:
                raise SettingError((str(name),), f"is not a setting ({suggest_name(str(name), declarations)})")
            if declarations[name].kind == "group":
                values[name] = _override_group(name, getattr(self, name), value)
        return dataclasses.replace(self, **values)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as nested dicts, which JSON can encode and `apply_overrides` accepts."""
        return dataclasses.asdict(self)

    def _get_declarations(self) -> tuple[Setting, ...]:
        group: type = type(self)
        return describe_settings(group)


def _override_group(name: str, group: Settings, overrides: Any) -> Settings:
    """Apply `overrides` to `group`, and prefix the path of any error with the group's `name`."""
    try:
        return group.apply_overrides(overrides)
    except SettingError as error:
        raise SettingError((name, *error.path), error.reason) from None
