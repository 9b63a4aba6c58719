"""The sidebar's state, `scene.nirvis`. A .blend file stores these properties by name, so they cannot be renamed."""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from nirvis.config.spec import Spec
from nirvis.sampling.appearance import EXPRESSIONS

from . import viewport
from .shot_properties import ACCESSORY_CHOICES, FIELD_NAMES, NUMERIC_FIELDS, make_scalar_setting
from .spec_properties import (
    UpdateCallback,
    format_label,
    make_choice_property,
    make_group_classes,
    make_setting_property,
)

_DEVICES = ("auto", "cpu", "gpu")  # a .blend file stores the index


def _update_viewport(group: Any, _: bpy.types.Context) -> None:
    viewport.handle_property_change(group.id_data)


def _make_resample_callback(update_pins: Callable[[set[str]], set[str]]) -> UpdateCallback:
    """Return the callback for a property that the sampled shot depends on. `update_pins` returns the new pins."""

    def resample_shot(group: Any, context: bpy.types.Context) -> None:
        if not viewport.are_updates_suppressed():
            shot_group = group.id_data.nirvis.shot
            shot_group.record, shot_group.pinned = "", update_pins(shot_group.pinned)
            _update_viewport(group, context)

    return resample_shot


def _make_pin_callback(field_name: str) -> UpdateCallback:
    return _make_resample_callback(lambda pins: pins | {field_name})


_resample_with_pins = _make_resample_callback(set)
_resample_without_pins = _make_resample_callback(lambda _: set())
_SPEC_CLASSES = make_group_classes(Spec(), "NIRVIS_spec", _resample_with_pins)


class ShotProperties(bpy.types.PropertyGroup):
    __annotations__ = {
        **{name: make_setting_property(make_scalar_setting(name), _make_pin_callback(name)) for name in NUMERIC_FIELDS},
        "index": IntProperty(
            name="Shot",
            description="The index of the shot to show. It equals the dataset's shot with this index",
            min=0,
            options=set(),
            update=_resample_without_pins,
        ),
        "environment": StringProperty(
            name="Environment",
            description="The environment map that lights this shot",
            search=lambda shot_group, _, __: viewport.list_environment_names(shot_group.id_data),
            search_options={"SORT"},
            update=_make_pin_callback("environment"),
        ),
        "expression": make_choice_property(
            "expression",
            tuple(EXPRESSIONS),
            "The expression, for a head with blendshapes",
            update=_make_pin_callback("expression"),
        ),
        "accessory": make_choice_property(
            "accessory", ACCESSORY_CHOICES, "What the person wears in this shot", update=_make_pin_callback("accessory")
        ),
        "pinned": EnumProperty(items=[(name, format_label(name), "") for name in FIELD_NAMES], options={"ENUM_FLAG"}),
        "record": StringProperty(),  # an entry of a dataset's shots.json, shown until a setting changes
    }


class SidebarState(bpy.types.PropertyGroup):
    is_ours: BoolProperty()  # True for the scene that nirvis manages
    format: IntProperty()
    came_from: StringProperty()  # the previous scene's name; with a pointer, appending this scene would append both
    spec: PointerProperty(type=_SPEC_CLASSES[-1])
    selection: StringProperty()  # the objects that the head was copied from, as JSON
    loaded_spec: StringProperty()  # as JSON, with the digits that float32 properties lose
    shot: PointerProperty(type=ShotProperties)
    identity: IntProperty(
        name="Identity",
        description="The index of the identity to show, from 0",
        min=0,
        options=set(),
        update=_resample_with_pins,
    )
    spectrum: EnumProperty(
        name="Spectrum",
        description="The spectrum of the materials, the world and the flood",
        items=[("vis", "VIS", "Visible light"), ("nir", "NIR", "Near infrared, lit by the flood beside the lens")],
        options=set(),
        update=_update_viewport,
    )
    show_landmarks: BoolProperty(
        name="Landmarks",
        description="Show handles on the eyes, the nose tip and the mouth corners, which align the crop",
        default=True,
        options=set(),
        update=_update_viewport,
    )
    output: StringProperty(
        name="Directory",
        description="A new directory for the dataset, or one with an incomplete dataset of these settings",
        subtype="DIR_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    device: make_choice_property("device", _DEVICES, "The device that renders the dataset. Auto prefers a GPU")
    pair_image: PointerProperty(type=bpy.types.Image)
    vis_image: PointerProperty(type=bpy.types.Image)
    nir_image: PointerProperty(type=bpy.types.Image)
    # The results of the last update of the scene.
    built_head: StringProperty()  # the head's cache key
    built_spec: StringProperty()
    built_versions: StringProperty()  # of nirvis and Blender; empty in a file from nirvis 0.3.0 or earlier
    head_name: StringProperty()
    head_count: IntProperty()
    has_expressions: BoolProperty()
    has_accessories: BoolProperty()
    notes: StringProperty()
    warnings: StringProperty()
    problem: StringProperty()  # the error message if the update failed


CLASSES = (*_SPEC_CLASSES, ShotProperties, SidebarState)
