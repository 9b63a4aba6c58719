"""The spec as Blender properties, generated from the declarations of its settings."""

import dataclasses
import json
import os
from collections.abc import Callable
from typing import Any

import bpy
import numpy as np

from nirvis.config.presets import PRESETS
from nirvis.config.settings import Setting, Settings, describe_settings, get_bounds
from nirvis.config.spec import CROP_SETTINGS, Spec

type UpdateCallback = Callable[[Any, bpy.types.Context], None]

_UNIT_SYMBOLS = {"deg": "°", "mm": "mm", "m": "m", "px": "px", "years": "years"}
_SPELLINGS = {
    "nir": "NIR",
    "vis": "VIS",
    "led": "LED",
    "cpu": "CPU",
    "gpu": "GPU",
    "to": "to",
    "per": "per",
    "um": "µm",
}
_LABEL_OVERRIDES = {
    "nir_model": "Model",
    "wavelength": "Wavelength (nm)",
    "size": "Size (px)",
    "display8": "8-bit Display",
    "linear16": "16-bit Linear",
    "jpeg": "JPEG",
    "fov_deg": "Field of View (°)",
}
# A drag applies every intermediate value, and larger values take seconds each. The user can still type them.
_SOFT_MAXIMA = {"size": 512, "identities": 10_000}


def format_label(name: str) -> str:
    """Return the label of a setting or a choice: "offset_x_mm" becomes "Offset X (mm)"."""
    if name in _LABEL_OVERRIDES:
        return _LABEL_OVERRIDES[name]
    words = name.split("_")
    unit = [f"({_UNIT_SYMBOLS[words.pop()]})"] if words[-1] in _UNIT_SYMBOLS else []
    return " ".join([*(_SPELLINGS.get(word, word.title()) for word in words), *unit])


def list_settings(group: Settings) -> list[Setting]:
    """Return the settings of `group` with its values as defaults: two groups of one class may differ in theirs."""
    group_class: type = type(group)
    settings = describe_settings(group_class)
    return [dataclasses.replace(setting, default=getattr(group, setting.name)) for setting in settings]


def make_choice_property(name: str, choices: tuple[str, ...], description: str, **options: Any) -> Any:
    items = [(choice, format_label(choice), "") for choice in choices]
    return bpy.props.EnumProperty(
        name=format_label(name), description=description, items=items, options=set(), **options
    )


def make_setting_property(setting: Setting, update: UpdateCallback) -> Any:
    """Return the property for a setting that is not a group. It is not animatable, since a spec has no keyframes."""
    name, default, minimum, maximum = setting.name, setting.default, setting.minimum, setting.maximum
    common: dict[str, Any] = {"name": format_label(name), "description": setting.help, "update": update}
    common["options"] = {"PATH_SUPPORTS_BLEND_RELATIVE"} if setting.kind == "path" else set()
    float_options: dict[str, Any] = {"default": default, "min": minimum, "max": maximum}
    if maximum > 100 or name.endswith(("_deg", "_years")):
        float_options |= {"precision": 1, "step": 100}  # Blender's step is in hundredths
    else:
        float_options |= {"precision": 3 if maximum < 0.5 else 2, "step": 1}
    match setting.kind:
        case "bool":
            return bpy.props.BoolProperty(default=default, **common)
        case "int":
            soft_maximum = _SOFT_MAXIMA.get(name, int(maximum))
            return bpy.props.IntProperty(
                default=default, min=int(minimum), max=int(maximum), soft_max=soft_maximum, **common
            )
        case "float" | "float_or_range":
            return bpy.props.FloatProperty(**float_options, **common)
        case "range":
            common["description"] += ". Each sample is between these two values"
            return bpy.props.FloatVectorProperty(size=2, **float_options, **common)
        case "choice":
            return make_choice_property(name, setting.choices, setting.help, default=default, update=update)
    return bpy.props.StringProperty(subtype="DIR_PATH", **common)


def make_group_classes(defaults: Settings, class_name: str, update: UpdateCallback) -> list[type]:
    """Return the property groups for `defaults` in registration order. The last one contains the others."""
    classes, annotations = [], {}
    for setting in list_settings(defaults):
        if setting.kind == "group":
            classes += make_group_classes(setting.default, f"{class_name}_{setting.name}", update)
            annotations[setting.name] = bpy.props.PointerProperty(
                type=classes[-1], name=format_label(setting.name), description=setting.help
            )
        else:
            annotations[setting.name] = make_setting_property(setting, update)
        if setting.kind == "float_or_range":  # the property above is the number, or the minimum of the range
            annotations[f"{setting.name}_max"] = make_setting_property(setting, update)
            annotations[f"{setting.name}_is_range"] = bpy.props.BoolProperty(
                name="Range", description="Sample each shot's value between two values", update=update, options=set()
            )
    return [*classes, type(class_name, (bpy.types.PropertyGroup,), {"__annotations__": annotations})]


def get_spec(state: Any) -> Spec:
    """Return the spec that the properties of `state` describe. Raises InputError if it is invalid."""
    values = _read_group(state.spec, Spec, json.loads(state.loaded_spec or "{}"))
    if (values["engine"], values["quality"]) == ("batch", "reference"):
        values["engine"] = "auto"  # the pair is invalid, and the sidebar has no control for the engine
    # The sidebar hides the settings of the other framings, and keeps their values.
    if values["camera"]["framing"] == "frame":
        del values["size"]
        values["camera"] = {name: value for name, value in values["camera"].items() if name not in CROP_SETTINGS}
    else:
        del values["frame"]
    return Spec().apply_overrides(values)


def set_spec(state: Any, spec: Spec) -> None:
    state.loaded_spec = json.dumps(spec.to_dict())
    _write_group(state.spec, spec)


def apply_preset(state: Any, name: str) -> None:
    """Set the properties that the preset `name` defines. The others are not read, so they may be invalid."""
    _write_group(state.spec, Spec().apply_overrides({"preset": name}), PRESETS[name].overrides)


def recover_decimal(value: float, exact_value: float | None = None) -> float:
    """Undo the rounding to float32: return `exact_value` if it rounds to `value`, or else the shortest decimal."""
    stored_value = np.float32(value)
    if exact_value is not None and np.float32(exact_value) == stored_value:
        return exact_value
    return float(str(stored_value))


def resolve_path(path: str) -> str:
    """Return the absolute form of `path`, which may start with Blender's // or with ~."""
    return os.path.realpath(os.path.expanduser(bpy.path.abspath(path)))  # noqa: PTH111 (pathlib raises for ~unknown)


def _read_group(group: Any, settings_class: type, exact_values: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for setting in describe_settings(settings_class):
        value, exact_value = getattr(group, setting.name), exact_values.get(setting.name)
        match setting.kind:
            case "group":
                value = _read_group(value, type(setting.default), exact_value or {})
            case "float":
                value = recover_decimal(value, exact_value)
            case "range":
                value = sorted(map(recover_decimal, value, exact_value or (None, None)))
            case "float_or_range":
                is_range = getattr(group, f"{setting.name}_is_range")
                bounds = value, getattr(group, f"{setting.name}_max") if is_range else value
                exact_bounds = exact_value if isinstance(exact_value, list) else (exact_value, exact_value)
                value = sorted(map(recover_decimal, bounds, exact_bounds))
            case "path":
                value = resolve_path(value) if value else None
        values[setting.name] = value
    return values


def _write_group(group: Any, settings: Settings, selection: dict[str, Any] | None = None) -> None:
    """Write all of `settings`, or only those that are keys of the nested dict `selection`."""
    for setting in list_settings(settings):
        if selection and setting.name not in selection:
            continue
        value = getattr(settings, setting.name)
        if setting.kind == "group":
            _write_group(getattr(group, setting.name), value, selection and selection[setting.name])
        elif setting.kind == "float_or_range":
            for suffix, item in zip(
                ("", "_max", "_is_range"), (*get_bounds(value), isinstance(value, tuple)), strict=True
            ):
                setattr(group, setting.name + suffix, item)
        else:
            setattr(group, setting.name, "" if value is None else value)
