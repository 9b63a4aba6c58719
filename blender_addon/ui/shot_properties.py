"""The viewport's shot: one of the dataset's sampled shots, in which the user can pin individual values."""

import dataclasses
import json
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from nirvis.config.people import ACCESSORY_NAMES
from nirvis.config.settings import Setting
from nirvis.config.spec import Spec
from nirvis.heads.head import Head
from nirvis.sampling.appearance import EXPRESSIONS
from nirvis.sampling.shots import Shot, parse_shot_record, sample_shot

from .spec_properties import list_settings, recover_decimal


class NumericField(NamedTuple):
    group_name: str  # of the spec
    range_name: str  # the setting in that group from which the value is sampled
    shot_attribute: str  # the dotted path of the sampled value in a Shot


NUMERIC_FIELDS = {
    "rotation_deg": NumericField("ambient", "rotation_deg", "lights.rotation_deg"),
    "key_light": NumericField("ambient", "key_ratio", "lights.key.ratio"),
    "flood_ratio": NumericField("flood", "ratio", "lights.flood_ratio"),
    "yaw_deg": NumericField("pose", "yaw_deg", "pose.yaw_deg"),
    "pitch_deg": NumericField("pose", "pitch_deg", "pose.pitch_deg"),
    "roll_deg": NumericField("pose", "roll_deg", "pose.roll_deg"),
    "distance_m": NumericField("camera", "distance_m", "distance_m"),
}
# A .blend file stores the pinned fields as bit flags in this order, so only append to it.
FIELD_NAMES = ("environment", "expression", *NUMERIC_FIELDS, "accessory")
ACCESSORY_CHOICES = ("none", *ACCESSORY_NAMES)  # a .blend file stores the index


def make_scalar_setting(field_name: str) -> Setting:
    """Return a float setting with the bounds and the help text of the range from which `field_name` is sampled."""
    field = NUMERIC_FIELDS[field_name]
    settings = list_settings(getattr(Spec(), field.group_name))
    range_setting = next(setting for setting in settings if setting.name == field.range_name)
    return dataclasses.replace(range_setting, name=field_name, kind="float", default=range_setting.default[0])


def get_requested_environment(shot_group: Any) -> str | None:
    """Return the environment map's name if the shot is recorded or pins one, and None if it is sampled."""
    if shot_group.record:
        return json.loads(shot_group.record)["lights"]["environment"]
    return shot_group.environment if "environment" in shot_group.pinned else None


def resolve_shot(shot_group: Any, spec: Spec, identity_name: str, head: Head, environment_names: Sequence[str]) -> Shot:
    """Return the shot that the property group `shot_group` describes.

    A pin narrows a range of `spec` to one value before sampling. The other sampled values are therefore unchanged,
    and the gaze still depends on the pose.
    """
    if shot_group.record:
        return _drop_missing_variants(parse_shot_record(json.loads(shot_group.record)), head)
    for name in shot_group.pinned & NUMERIC_FIELDS.keys():
        field = NUMERIC_FIELDS[name]
        spec = spec.apply_overrides({field.group_name: {field.range_name: recover_decimal(getattr(shot_group, name))}})
    if "flood_ratio" in shot_group.pinned:
        spec = spec.apply_overrides({"flood": dict.fromkeys(("night_ratio", "sunlight_ratio"), spec.flood.ratio)})
    if "accessory" in shot_group.pinned:
        spec = spec.apply_overrides({"looks": {name: float(name == shot_group.accessory) for name in ACCESSORY_NAMES}})
    if "expression" in shot_group.pinned:
        spec = spec.apply_overrides({"looks": {name: float(name == shot_group.expression) for name in EXPRESSIONS}})
    if "environment" in shot_group.pinned and shot_group.environment in environment_names:
        environment_names = [shot_group.environment]
    shot = sample_shot(spec, identity_name, shot_group.index, head, environment_names)
    if "key_light" in shot_group.pinned:  # the sun's ratio is not sampled from the spec
        key_light = dataclasses.replace(shot.lights.key, ratio=spec.ambient.key_ratio[0])
        shot = dataclasses.replace(shot, lights=dataclasses.replace(shot.lights, key=key_light))
    return shot


def _drop_missing_variants(shot: Shot, head: Head) -> Shot:
    """A recorded shot may be of a head that had more variants, such as a person from another version of nirvis."""
    outfits = {name: index for name, index in shot.look.outfits.items() if index < len(head.variant_sets.get(name, ()))}
    return dataclasses.replace(shot, look=dataclasses.replace(shot.look, outfits=outfits))


def write_shot_properties(shot_group: Any, shot: Shot) -> None:
    """Copy the sampled values of `shot` to the properties of `shot_group`. Pinned numbers are left as typed."""
    shot_group.environment, shot_group.expression = shot.lights.environment, shot.look.expression
    shot_group.accessory = next((name for name in shot.look.accessories if name in ACCESSORY_NAMES), "none")
    for name in NUMERIC_FIELDS.keys() - shot_group.pinned:
        setattr(shot_group, name, operator.attrgetter(NUMERIC_FIELDS[name].shot_attribute)(shot))
