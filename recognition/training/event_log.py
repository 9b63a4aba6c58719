"""Writing scalars for TensorBoard.

`SummaryWriter` writes from a background thread, which prints a traceback if the disk is full.
"""

import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from nirvis.errors import translate_write_errors


class EventLog:
    """A new event file in `directory`, which supersedes the events of earlier files from `first_step` on.

    Raises:
        StorageError: the file cannot be written.
    """

    def __init__(self, directory: Path, first_step: int) -> None:
        # TensorBoard reads the files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = directory / f"events.out.tfevents.{seconds}.{nanoseconds:09}.{os.getpid()}"
        with translate_write_errors(directory):
            directory.mkdir(exist_ok=True)
        self._append_event(Event(file_version="brain.Event:2"))
        self._append_event(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def write_scalars(self, step: int, values: dict[str, float]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._append_event(Event(step=step, summary=Summary(value=scalars)))

    def _append_event(self, event: Event) -> None:
        event.wall_time = time.time()
        with translate_write_errors(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
