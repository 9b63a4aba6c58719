"""The child side of a `SupervisedProcess`, and the messages that the two sides exchange."""

import os
import pickle
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Literal

from nirvis.errors import InputError, StorageError, describe_failure

type TaskHandler = Callable[[Any], Iterable[Any]]
type Initializer = Callable[[], TaskHandler]
type TaskStatus = Literal["completed", "rejected", "failed", "crashed", "timeout", "cancelled", "setup_failed"]

# Separates the messages from anything that the interpreter's start-up (a sitecustomize module) wrote to stdout.
STREAM_HEADER = b"nirvis-messages\n"

_shared_value: Any = None


@dataclass(frozen=True)
class TaskOutcome:
    """The last event of a task.

    Attributes:
        status: "rejected" means that the task raised `InputError`, "failed" that it raised another exception, and
            "setup_failed" that the process could not be spawned or that its initializer raised.
        error: A message for the user. It is None if `status` is "completed" or "cancelled".
    """

    status: TaskStatus
    error: str | None = None


def get_shared_value() -> Any:
    """Return the last value that the parent passed to `SupervisedProcess.set_shared_value`, or None."""
    return _shared_value


def execute_task(handler: TaskHandler, task: Any) -> Iterator[Any]:
    """Yield the events of `handler(task)`, then its `TaskOutcome`.

    Raises:
        StorageError: The handler raised it. A full disk would fail every task, so it is not an outcome of this one.
    """
    try:
        yield from handler(task)
    except StorageError:
        raise
    except Exception as error:
        yield TaskOutcome("rejected" if isinstance(error, InputError) else "failed", describe_failure(error))
    else:
        yield TaskOutcome("completed")


def write_message(stream: IO[bytes], message: Any) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def read_messages(stream: IO[bytes]) -> Iterator[Any]:
    """Yield messages until the other process closes `stream` or dies, which may truncate the last message."""
    while True:
        try:
            yield pickle.load(stream)
        except (EOFError, OSError, pickle.UnpicklingError):
            return


def serve_tasks() -> None:
    """Run the initializer and the tasks that arrive on stdin, until the parent kills this process or exits."""
    request_stream, event_stream = _detach_standard_streams()
    requests = queue.SimpleQueue[bytes]()
    threading.Thread(target=_receive_requests, args=(request_stream, requests)).start()

    def send_event(event: Any) -> None:
        write_message(event_stream, pickle.dumps(event, pickle.HIGHEST_PROTOCOL))

    try:
        event_stream.write(b"\n" + STREAM_HEADER)
        try:
            handler = pickle.loads(requests.get())()
        except Exception as error:
            requests.get()  # report it as the outcome of the first task
            context = "" if isinstance(error, InputError) else "A child process failed to start. "
            send_event(TaskOutcome("setup_failed", context + describe_failure(error)))
            return
        while True:
            try:
                for event in execute_task(lambda request: handler(pickle.loads(request)), requests.get()):
                    send_event(event)
            except StorageError as error:
                send_event(error)
    finally:
        _exit_process()


def _detach_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return private copies of stdin and stdout, and redirect the originals: Blender logs to stdout from C."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(null_descriptor, descriptor)
    return streams


def _receive_requests(stream: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    """Read from the parent while a task runs, so that the end of the stream, the parent's exit, is seen at once."""
    global _shared_value
    for kind, payload in read_messages(stream):
        if kind == "shared_value":
            _shared_value = payload
        else:
            requests.put(payload)
    _exit_process()


def _exit_process() -> None:
    """Delete the temporary directory, and exit without the interpreter's shutdown, in which bpy can hang."""
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os._exit(1)
