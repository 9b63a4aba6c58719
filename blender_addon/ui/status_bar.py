"""Status bar messages for code that runs outside an operator, and so cannot call `report`."""

import bpy

_MESSAGE_DURATION_S = 10.0


def show_message(text: str) -> None:
    clear_message()
    for window in bpy.context.window_manager.windows:
        with bpy.context.temp_override(window=window):
            window.workspace.status_text_set(lambda header, _: header.layout.label(text=text, icon="INFO"))
    bpy.app.timers.register(_reset_status_bar, first_interval=_MESSAGE_DURATION_S, persistent=True)


def clear_message() -> None:
    if bpy.app.timers.is_registered(_reset_status_bar):
        bpy.app.timers.unregister(_reset_status_bar)
        _reset_status_bar()


def _reset_status_bar() -> None:
    for window in bpy.context.window_manager.windows:
        with bpy.context.temp_override(window=window):
            window.workspace.status_text_set(None)
