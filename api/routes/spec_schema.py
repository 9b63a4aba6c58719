"""The spec's JSON Schema, derived from the setting declarations."""

from typing import Any

from nirvis.config.presets import PRESETS
from nirvis.config.settings import Setting, Settings, describe_settings
from nirvis.config.spec import PassSettings, Spec

PRESET_SCHEMA = {
    "type": "string",
    "enum": list(PRESETS),
    "description": "A device's settings, which are applied before the others. "
    + " ".join(f"`{name}`: {preset.description}." for name, preset in PRESETS.items()),
}


def build_schema(defaults: Settings) -> dict[str, Any]:
    """Return the JSON Schema of a settings group, with the values of `defaults` as defaults."""
    settings_class: type = type(defaults)
    properties = {
        setting.name: _build_property(setting, getattr(defaults, setting.name))
        for setting in describe_settings(settings_class)
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _build_property(setting: Setting, default: Any) -> dict[str, Any]:
    number_type = "integer" if setting.kind == "int" else "number"
    number_schema = {"type": number_type, "minimum": setting.minimum, "maximum": setting.maximum}
    match setting.kind:
        case "group" if isinstance(default, PassSettings):
            names_schema = {"type": "array", "items": {"type": "string", "enum": list(default.to_dict())}}
            return {"anyOf": [build_schema(default), names_schema, {"type": "string"}], "description": setting.help}
        case "group":
            return {**build_schema(default), "description": setting.help}
        case "path":
            return {"type": ["string", "null"], "description": f"The id of an upload of {setting.name}"}
        case "bool":
            schema: dict[str, Any] = {"type": "boolean"}
        case "choice":
            schema = {"type": "string", "enum": list(setting.choices)}
        case "range" | "float_or_range":
            schema = {"anyOf": [{"type": "array", "items": number_schema, "minItems": 2, "maxItems": 2}, number_schema]}
        case _:
            schema = number_schema
    return {**schema, "default": default, "description": setting.help}


def _build_spec_body() -> dict[str, Any]:
    schema = build_schema(Spec())
    schema["properties"]["preset"] = PRESET_SCHEMA
    example = {"identities": 10, "pairs": 4, "preset": "door-lock", "pose": {"yaw_deg": [-30, 30]}, "masks": True}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}}


SPEC_BODY = _build_spec_body()  # the `openapi_extra` of a route whose body is a spec
