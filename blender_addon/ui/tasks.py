"""Background tasks. Each runs in a thread that never calls bpy, and a timer on the main thread redraws its progress."""

import threading
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal

import bpy

from nirvis.errors import describe_failure

from . import status_bar, windows

type TaskKind = Literal["local", "service"]

MAX_DISPLAYED_WARNINGS = 3
_REDRAW_INTERVAL_S = 0.25


@dataclass(frozen=True)
class Progress:
    text: str = "Starting"
    fraction: float = 0.0
    warnings: tuple[str, ...] = ()
    error: str = ""


class BackgroundTask:
    """The base class of tasks for `start_task`."""

    def __init__(self) -> None:
        self.progress, self.is_result_reported = Progress(), False
        self.thread = threading.Thread(target=self._run_and_record_error, daemon=True)

    def run(self) -> None:
        """Perform the task in its thread. An exception becomes `progress.error`."""
        raise NotImplementedError

    def cancel(self) -> None:
        """Cancel the rendering, wherever it runs."""
        raise NotImplementedError

    def stop(self) -> None:
        """Stop the part of the task that runs on this machine."""
        raise NotImplementedError

    def check_on_main_thread(self) -> None:
        """Check any state that needs bpy. The timer calls this while the task runs."""

    def update_progress(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)

    def _run_and_record_error(self) -> None:
        try:
            self.run()
        except Exception as error:
            self.update_progress(text="Stopped", error=describe_failure(error))


latest_tasks: dict[TaskKind, BackgroundTask] = {}


def start_task(kind: TaskKind, task: BackgroundTask) -> None:
    """Stop the previous task of `kind`, and start `task`."""
    if kind in latest_tasks:
        latest_tasks[kind].stop()
    latest_tasks[kind] = task
    task.thread.start()
    if not bpy.app.timers.is_registered(poll_tasks):
        bpy.app.timers.register(poll_tasks, persistent=True)


def is_running(kind: TaskKind) -> bool:
    return kind in latest_tasks and latest_tasks[kind].thread.is_alive()


def poll_tasks() -> float | None:
    """Redraw the progress, and report finished tasks. Return the timer's next interval, or None to unregister it."""
    for task in latest_tasks.values():
        if task.thread.is_alive():
            task.check_on_main_thread()
        elif not task.is_result_reported:
            task.is_result_reported = True
            status_bar.show_message(f"nirvis: {task.progress.error or task.progress.text}")
    windows.redraw_sidebars()
    return None if all(task.is_result_reported for task in latest_tasks.values()) else _REDRAW_INTERVAL_S


def stop_all_tasks() -> None:
    if bpy.app.timers.is_registered(poll_tasks):
        bpy.app.timers.unregister(poll_tasks)
    while latest_tasks:
        latest_tasks.popitem()[1].stop()


def format_remaining_time(seconds: float | None) -> str:
    """Return a suffix such as ", 0:01:30 left", or "" if `seconds` is None."""
    return "" if seconds is None else f", {timedelta(seconds=round(seconds))} left"
