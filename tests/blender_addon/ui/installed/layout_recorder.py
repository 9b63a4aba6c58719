"""Records what the panels draw. A UILayout exists only in a window, so each call is validated against its RNA."""

from types import SimpleNamespace

import bpy
from sidebar_driver import import_ui_module

CONTAINER_FUNCTIONS = {"row", "column", "box", "split", "grid_flow"}


def draw_sidebar(sections_open=True, panel_classes=None):
    """Draw the panels that are visible in the current state. Return their `text`, `properties` and `operators`."""
    recording = SimpleNamespace(sections_open=sections_open, text="", properties=set(), operators=set())
    area = next(area for area in bpy.context.screen.areas if area.type == "VIEW_3D")
    with bpy.context.temp_override(area=area):
        for panel_class in panel_classes or import_ui_module("panels").CLASSES:
            if not hasattr(panel_class, "poll") or panel_class.poll(bpy.context):
                methods = {name: method for name, method in vars(panel_class).items() if "draw" in name}
                panel = type("Panel", (), {**methods, "layout": RecordingLayout(recording)})()
                for name in methods.keys() & {"draw", "draw_header_preset"}:
                    getattr(panel, name)(bpy.context)
    return recording


class RecordingLayout:
    def __init__(self, recording):
        vars(self)["recording"] = recording

    def __setattr__(self, name, value):
        assert not bpy.types.UILayout.bl_rna.properties[name].is_readonly

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def record_call(*arguments, **options):
            assert len(arguments) == sum(parameter.is_required and not parameter.is_output for parameter in parameters)
            for key, value in options.items():
                assert parameters[key].type != "ENUM" or value in parameters[key].enum_items, f"{name}({key}={value})"
            self.recording.text += f" {options.get('text', '')}"
            if name in ("prop", "operator"):
                return getattr(self, f"_record_{name}")(*arguments)
            if name == "operator_menu_enum":
                operator_id, property_name = arguments
                assert self._record_operator(operator_id).definitions[property_name].type == "ENUM"
            if name == "panel":
                return self, self if self.recording.sections_open else None
            return self if name in CONTAINER_FUNCTIONS else None

        return record_call

    def _record_prop(self, group, name):
        assert group.bl_rna.properties[name].description, f"{name} has no tooltip"
        self.recording.properties.add(group.path_from_id(name))

    def _record_operator(self, operator_id):
        category, name = operator_id.split(".")
        operator = getattr(getattr(bpy.ops, category), name)
        assert operator.get_rna_type().description, f"{operator_id} has no tooltip"
        if category == "nirvis":
            operator.poll()
            self.recording.operators.add(name)
        return OperatorProperties(operator.get_rna_type().properties)


class OperatorProperties:
    def __init__(self, definitions):
        vars(self)["definitions"] = definitions

    def __setattr__(self, name, value):
        assert self.definitions[name].type != "ENUM" or value in self.definitions[name].enum_items
