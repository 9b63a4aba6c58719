"""Renders a dataset in a background Blender process, so that the user interface stays responsive."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

import nirvis
from nirvis.config.spec import Device, Spec
from nirvis.engines.process import RENDER_ENVIRONMENT
from nirvis.errors import InputError
from nirvis.pipeline.child import STREAM_HEADER, TaskOutcome, read_messages
from nirvis.pipeline.events import IdentityFailed, IdentityWarning, JobFinished, JobStarted, PairsRendered

from .tasks import MAX_DISPLAYED_WARNINGS, BackgroundTask, format_remaining_time

_SCRIPT_PATH = Path(__file__).with_name("local_render_script.py")


class LocalRenderTask(BackgroundTask):
    """Starts the background process, and translates the events of its render job into progress."""

    def __init__(self, output_directory: Path, spec: Spec, device: Device) -> None:
        super().__init__()
        self._is_cancelled, self._warning_count = False, 0
        self._recent_warnings: list[str] = []
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="nirvis-", ignore_cleanup_errors=True)
        # A private profile, because a start with factory settings may delete the wheels of the user's extensions.
        private_paths = dict.fromkeys(("BLENDER_USER_RESOURCES", "TMPDIR", "TEMP"), self._temporary_directory.name)
        request = {
            "output_directory": str(output_directory),
            "spec": spec.to_dict(),
            "device": device,
            "wheel_directory": str(Path(nirvis.__file__).parents[1]),
        }
        if bpy.app.binary_path:
            interpreter = [bpy.app.binary_path, "--background", "--factory-startup", "--python"]
        else:  # Blender runs as the bpy module
            interpreter = [sys.executable, "-P"]
        self._process = subprocess.Popen(
            [*interpreter, _SCRIPT_PATH],
            env={**os.environ, **RENDER_ENVIRONMENT, **private_paths, "NIRVIS_RENDER_REQUEST": json.dumps(request)},
            stdin=subprocess.PIPE,  # the child exits when this pipe closes
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def run(self) -> None:
        with self._temporary_directory, self._process:
            is_finished = self._track_progress()
            self._process.wait()
        if is_finished:
            return
        if not self._is_cancelled:
            raise InputError(
                f"The background Blender crashed with exit code {self._process.returncode}. Render again to resume."
            )
        self.update_progress(text="Cancelled. Render again to resume")

    def cancel(self) -> None:
        self._is_cancelled = True
        self._process.kill()

    def stop(self) -> None:
        self.cancel()
        self.thread.join()

    def _track_progress(self) -> bool:
        """Process the child's events until it exits, and return True if its job finished."""
        completed_count, total_count = 0, 1
        first_pair_time, first_pair_count = None, 0  # the rate excludes the start-up and any resumed pairs
        for event in self._read_events():
            match event:
                case str():
                    self._add_warning(event)
                case JobStarted():
                    completed_count, total_count = event.completed_pair_count, event.total_pair_count
                case PairsRendered():
                    completed_count += event.pair_count
                    remaining_s = None
                    if first_pair_time is None:
                        first_pair_time, first_pair_count = time.monotonic(), completed_count
                    elif completed_count > first_pair_count:
                        seconds_per_pair = (time.monotonic() - first_pair_time) / (completed_count - first_pair_count)
                        remaining_s = seconds_per_pair * (total_count - completed_count)
                    text = f"{completed_count:,}/{total_count:,} pairs{format_remaining_time(remaining_s)}"
                    self.update_progress(text=text, fraction=completed_count / total_count)
                case IdentityWarning():
                    self._add_warning(f"{event.name}: {event.message}")
                case IdentityFailed():
                    self._add_warning(f"{event.name} failed: {event.message}")
                case TaskOutcome(error=str(message)):
                    raise InputError(message)
                case JobFinished():
                    failures = f", {event.failed_count:,} failed" if event.failed_count else ""
                    self.update_progress(text=f"{event.completed_count:,} identities done{failures}", fraction=1.0)
                    return True
        return False

    def _read_events(self) -> Iterator[Any]:
        stream: Any = self._process.stdout
        for line in stream:  # Blender prints its version before the script starts
            if line == STREAM_HEADER:
                yield from read_messages(stream)
                return

    def _add_warning(self, warning: str) -> None:
        self._warning_count += 1
        warnings = self._recent_warnings = [*self._recent_warnings, warning][-MAX_DISPLAYED_WARNINGS:]
        if omitted_count := self._warning_count - len(warnings):
            warnings = [
                *warnings,
                f"Earlier warnings: {omitted_count:,}. See failed/ and the notes in each shots.json.",
            ]
        self.update_progress(warnings=tuple(warnings))
