"""Widgets that several panels draw."""

import itertools
import textwrap
from typing import Any

import bpy

from nirvis.config.spec import Spec

from . import tasks
from .spec_properties import list_settings

# Estimated by eye from Blender's default theme, at a UI scale of 1.
_CHARACTER_WIDTH_PX, _MARGIN_PX, _ICON_WIDTH_PX, _DEFAULT_REGION_WIDTH_PX = 5.9, 62, 20, 280
_MIN_LINE_LENGTH, _MAX_LINE_COUNT = 12, 12
_STYLE_BY_SETTING_KIND = {"group": "group", **dict.fromkeys(("range", "float_or_range", "choice", "path"), "labelled")}


def draw_paragraph(layout: Any, text: str, icon: str = "NONE", alert: bool = False) -> None:
    """Draw `text` wrapped to the region's width, since Blender's labels do not wrap."""
    context, has_icon = bpy.context, icon != "NONE"
    ui_scale = context.preferences.system.ui_scale or 1
    region_width_px = context.region.width / ui_scale if context.region else _DEFAULT_REGION_WIDTH_PX
    text_width_px = region_width_px - _MARGIN_PX - (_ICON_WIDTH_PX if has_icon else 0)
    line_length = max(int(text_width_px / _CHARACTER_WIDTH_PX), _MIN_LINE_LENGTH)
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    for line_index, line in enumerate(textwrap.wrap(text, line_length, max_lines=_MAX_LINE_COUNT)):
        column.label(text=line, icon="BLANK1" if line_index and has_icon else icon, translate=False)


def draw_section(layout: Any, title: str) -> Any:
    """Draw a sub-panel that is closed by default. Return the layout of its body, or None while it is closed."""
    header, body = layout.panel(f"nirvis {title}", default_closed=True)
    header.label(text=title)
    return body


def draw_settings(layout: Any, spec_group: Any, group_path: str, *names: str, exclude: tuple[str, ...] = ()) -> None:
    """Draw the settings `names` of a group, or all of its settings if `names` is empty.

    Args:
        spec_group: The property group of the entire spec.
        group_path: A dotted path such as "sensor.vis", or "" for the spec's top level.
        exclude: The names of settings to omit.
    """
    group, defaults = spec_group, Spec()
    for name in filter(None, group_path.split(".")):
        group, defaults = getattr(group, name), getattr(defaults, name)
    selected_settings = [
        setting
        for setting in list_settings(defaults)
        if (not names or setting.name in names) and setting.name not in exclude
    ]
    for style, settings in itertools.groupby(selected_settings, lambda item: _STYLE_BY_SETTING_KIND.get(item.kind)):
        column = layout.column(align=style != "group")
        for setting in settings:
            title = group.bl_rna.properties[setting.name].name
            if style == "group":
                box = column.box()
                box.label(text=title)
                draw_settings(box, spec_group, f"{group_path}.{setting.name}")
            elif style == "labelled":
                row = draw_labelled_row(column, title)
                row.prop(group, setting.name, text="")
                if setting.kind == "float_or_range":
                    if getattr(group, f"{setting.name}_is_range"):
                        row.prop(group, f"{setting.name}_max", text="")
                    row.prop(group, f"{setting.name}_is_range", text="", icon="ARROW_LEFTRIGHT")
            else:
                column.prop(group, setting.name)


def draw_labelled_row(layout: Any, title: str) -> Any:
    """Draw the label `title`, and return the row to its right."""
    split = layout.split(factor=0.42, align=True)
    split.label(text=title)
    return split.row(align=True)


def draw_progress(layout: Any, kind: tasks.TaskKind, cancel_operator: str) -> None:
    """Draw the progress bar, the warnings and the error of the latest task of `kind`, if there is one."""
    if task := tasks.latest_tasks.get(kind):
        progress = task.progress
        row = layout.row(align=True)
        row.progress(text=progress.text, factor=progress.fraction)
        if tasks.is_running(kind):
            row.operator(cancel_operator, text="", icon="X")
        for warning in progress.warnings:
            draw_paragraph(layout, warning, "INFO")
        if progress.error:
            draw_paragraph(layout, progress.error, "ERROR", alert=True)
