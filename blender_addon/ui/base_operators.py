"""Base classes of the sidebar's operators."""

from pathlib import Path
from typing import Any

import bpy

from nirvis.errors import describe_failure

from . import landmarks
from .spec_properties import resolve_path

NO_HEAD_MESSAGE = "Generate or import a head first"


class BaseOperator(bpy.types.Operator):
    """An operator that reports exceptions in the status bar. A subclass's docstring is its tooltip."""

    def run_operation(self, context: bpy.types.Context) -> str | None:
        """Perform the operation, and return a message for the status bar or None."""
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            message = self.run_operation(context)
        except Exception as error:
            self.report({"ERROR"}, describe_failure(error))
            return {"CANCELLED"}
        if message:
            self.report({"INFO"}, message)
        return {"FINISHED"}

    @classmethod
    def check_condition(cls, condition: Any, message: str) -> bool:
        """Return `condition` for `poll`. If it is false, the disabled button's tooltip shows `message`."""
        if not condition:
            cls.poll_message_set(message)
        return bool(condition)

    @classmethod
    def check_landmarks_saved(cls, context: bpy.types.Context) -> bool:
        """For `poll`: a dataset is aligned by the landmarks in the head's files, not by the handles."""
        has_unsaved_landmarks = landmarks.has_unsaved_changes(context.scene)
        return cls.check_condition(not has_unsaved_landmarks, "Save the moved landmarks or press Reload first")


class SceneOperator(BaseOperator):
    """An operator that is available only in the nirvis scene."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return cls.check_condition(context.scene.nirvis.is_ours, NO_HEAD_MESSAGE)


class FileOperator(BaseOperator):
    """An operator that opens the file browser."""

    filepath: bpy.props.StringProperty(name="Path", description="The file or directory", subtype="FILE_PATH")
    hide_props_region: bpy.props.BoolProperty(default=True, options={"HIDDEN"})

    @property
    def path(self) -> Path:
        return Path(resolve_path(self.filepath))

    def invoke(self, context: bpy.types.Context, _: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


def make_filter_property(*suffixes: str) -> Any:
    """Return a `filter_glob` property, which limits the file browser to `suffixes`."""
    return bpy.props.StringProperty(default=";".join(f"*{suffix}" for suffix in suffixes), options={"HIDDEN"})
