"""The settings and presets as the pages show them, derived from their declarations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nirvis.config.presets import PRESETS
from nirvis.config.settings import Range, Setting, Settings, describe_settings, get_bounds
from nirvis.config.spec import Spec

_MAIN_PATHS = ("identities", "pairs", "seed", "size", "wavelength", "quality", "engine")


@dataclass(frozen=True)
class SettingEntry:
    """A setting or a group, with its value in one spec."""

    path: str  # "pose.yaw_deg"
    full_label: str  # "Pose › Yaw"
    setting: Setting
    value: Any
    is_changed: bool  # from the default

    @property
    def caption(self) -> str:
        return f"{self.setting.label} ({self.setting.unit})" if self.setting.unit else self.setting.label

    @property
    def bounds(self) -> Range:
        return get_bounds(self.value)

    @property
    def is_notable(self) -> bool:
        return self.is_changed or self.path in _MAIN_PATHS

    @property
    def limits_text(self) -> str:
        return f"{self.setting.minimum:,.10g} to {self.setting.maximum:,.10g}"

    @property
    def allowed_text(self) -> str:
        return self._append_unit(self.limits_text)

    @property
    def value_text(self) -> str:
        match self.setting.kind:
            case "bool":
                return "on" if self.value else "off"
            case "choice":
                return self.value
            case "path":
                return f"(upload {self.value})" if self.value else "none"
        return self._append_unit(" to ".join(f"{bound:.10g}" for bound in dict.fromkeys(self.bounds)))

    def _append_unit(self, text: str) -> str:
        return f"{text}°" if self.setting.unit == "°" else f"{text} {self.setting.unit}".rstrip()


@dataclass(frozen=True)
class PresetOption:
    name: str
    label: str
    description: str
    values_by_path: dict[str, Any]


def list_entries(spec: Spec) -> list[SettingEntry]:
    """Return every setting and group of `spec`, depth first."""
    return list(_walk_settings(spec, Spec(), "", ""))


def list_stored_entries(spec: Spec, stored_spec: Mapping[str, Any]) -> list[SettingEntry]:
    """Return the settings that a manifest's `stored_spec` contains. An older version's lacks the newer settings."""
    paths = set(_walk_paths(stored_spec))
    if spec.heads or spec.photos:
        paths.discard("identities")
    if spec.camera.framing == "frame":
        paths.discard("size")
    return [entry for entry in list_entries(spec) if entry.path in paths]


def list_preset_options() -> list[PresetOption]:
    """Return the presets, after one that restores the defaults. Each sets the same settings."""
    paths = {path for preset in PRESETS.values() for path in _walk_paths(preset.overrides)}

    def select_values(spec: Spec) -> dict[str, Any]:
        return {entry.path: entry.value for entry in list_entries(spec) if entry.path in paths}

    options = [PresetOption("", "None", "", select_values(Spec()))]
    for name, preset in PRESETS.items():
        label, values = name.replace("-", " ").capitalize(), select_values(Spec().apply_overrides(preset.overrides))
        options.append(PresetOption(name, label, preset.description, values))
    return options


def format_number(value: float) -> str:
    """Return `value` exactly, without a trailing ".0"."""
    return repr(value).removesuffix(".0")


def _walk_settings(values: Settings, defaults: Settings, path_prefix: str, label_prefix: str) -> Iterator[SettingEntry]:
    settings_class: type = type(values)
    for setting in describe_settings(settings_class):
        path, label = path_prefix + setting.name, label_prefix + setting.label
        value, default = getattr(values, setting.name), getattr(defaults, setting.name)
        yield SettingEntry(path, label, setting, value, value != default)
        if setting.kind == "group":
            yield from _walk_settings(value, default, f"{path}.", f"{label} › ")


def _walk_paths(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each value that is not a table."""
    for name, value in table.items():
        yield from _walk_paths(value, f"{prefix}{name}.") if isinstance(value, Mapping) else (prefix + name,)
