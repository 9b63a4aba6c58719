"""Operators that use the rendering service."""

import webbrowser
from pathlib import Path

import bpy

from . import tasks
from .base_operators import NO_HEAD_MESSAGE, BaseOperator
from .preferences import create_client
from .queued_render import QueuedRenderTask
from .spec_properties import get_spec

OFFLINE_MESSAGE = "Online access is disabled in Blender's preferences"
_MAX_DATASET_NAME_LENGTH = 60


def _get_latest_dataset_id() -> str | None:
    return getattr(tasks.latest_tasks.get("service"), "dataset_id", None)


class _OnlineOperator(BaseOperator):
    @classmethod
    def poll(cls, _: bpy.types.Context) -> bool:
        return cls.check_condition(bpy.app.online_access, OFFLINE_MESSAGE)


class QueueDataset(_OnlineOperator):
    """Upload the heads and environment maps to the service, and queue a dataset with these settings"""

    bl_idname, bl_label = "nirvis.queue", "Queue Dataset"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        is_uploading = tasks.is_running("service") and not _get_latest_dataset_id()
        return (
            super().poll(context)
            and cls.check_condition(context.scene.nirvis.is_ours, NO_HEAD_MESSAGE)
            and cls.check_condition(not is_uploading, "A dataset's files are being uploaded")
            and cls.check_landmarks_saved(context)
        )

    def run_operation(self, context: bpy.types.Context) -> None:
        dataset_name = Path(bpy.data.filepath).stem[:_MAX_DATASET_NAME_LENGTH] or "Blender"
        task = QueuedRenderTask(create_client(context), get_spec(context.scene.nirvis), dataset_name)
        tasks.start_task("service", task)


class CancelQueuedDataset(_OnlineOperator):
    """Cancel this dataset on the service. You can resume it from the dashboard"""

    bl_idname, bl_label = "nirvis.cancel_queued", "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return super().poll(context) and cls.check_condition(tasks.is_running("service"), "No dataset is queued")

    def run_operation(self, _: bpy.types.Context) -> None:
        tasks.latest_tasks["service"].cancel()


class OpenDashboard(_OnlineOperator):
    """Open the service's dashboard in your browser"""

    bl_idname, bl_label = "nirvis.open_dashboard", "Dashboard"

    def run_operation(self, context: bpy.types.Context) -> None:
        # wm.url_open would write the token to the Info log.
        webbrowser.open(create_client(context).get_dashboard_url(_get_latest_dataset_id()))


CLASSES = (QueueDataset, CancelQueuedDataset, OpenDashboard)
