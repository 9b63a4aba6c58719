"""A child process that runs tasks, with detection of crashes and timeouts.

It does not use `multiprocessing`: bpy hangs after a fork, and the "spawn" start method imports the caller's `__main__`
again, which fails in a script without a main guard and in a program read from stdin.
"""

import contextlib
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import IO, Any, Self

from nirvis.engines.process import RENDER_ENVIRONMENT
from nirvis.errors import StorageError

from .child import STREAM_HEADER, Initializer, TaskOutcome, read_messages, write_message

__all__ = ["Initializer", "SupervisedProcess", "TaskOutcome"]

# With the user's Blender profile, the wheels of installed extensions would shadow this environment's packages.
_TEMPORARY_DIRECTORY_VARIABLES = ("TMPDIR", "TEMP", "OPENCV_TEMP_PATH", "BLENDER_USER_RESOURCES")
_POLL_INTERVAL_S = 0.5
# The arguments are the temporary directory and the parent's sys.path. Only the parent handles Ctrl-C.
_BOOTSTRAP = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from nirvis.pipeline.child import serve_tasks
serve_tasks()
"""


class SupervisedProcess:
    """A child process that runs one task at a time, and is replaced after a crash or a timeout.

    The process starts at once and exits when its parent does. It has its own temporary directory and environment,
    and its output is discarded.

    Args:
        initializer: Called once in each child; returns the handler that runs a task and yields its events. It is
            pickled, as are tasks and events, so it must be importable from a module other than `__main__`.
        environment: Environment variables to set in the child, in addition to this process's.
    """

    def __init__(self, initializer: Initializer, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._initializer = pickle.dumps(initializer)
        self._shared_value: Any = None
        self._lock = threading.Lock()  # `set_shared_value` must not miss a child that is starting
        self._child: _ChildProcess | None = None
        with contextlib.suppress(OSError):  # `run` retries, and reports the error
            self._ensure_child()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(self, task: Any, timeout_s: float, should_continue: Callable[[], bool] | None = None) -> Generator[Any]:
        """Run `task` once, and yield its events followed by one `TaskOutcome`.

        Closing the generator before the outcome kills the process.

        Args:
            task: The argument of the handler.
            timeout_s: The longest allowed interval without an event.
            should_continue: Called after each event and twice a second. False cancels the task and kills the process.

        Raises:
            StorageError: The task raised it.
        """
        try:
            child = self._ensure_child()
        except OSError as error:
            yield TaskOutcome("setup_failed", f"Cannot start a child process: {error.strerror}.")
            return
        is_reusable = False
        try:
            child.requests.put(("task", pickle.dumps(task, pickle.HIGHEST_PROTOCOL)))
            while not isinstance(event := child.wait_for_event(timeout_s, should_continue), TaskOutcome | StorageError):
                yield event
            is_reusable = isinstance(event, StorageError) or event.status in ("completed", "rejected", "failed")
        finally:
            if not is_reusable:
                self.stop()
        if isinstance(event, StorageError):
            raise event
        yield event

    def set_shared_value(self, value: Any) -> None:
        """Set the result of `child.get_shared_value()` in this process and its replacements. It is thread-safe."""
        with self._lock:
            if self._child and value != self._shared_value:
                self._child.requests.put(("shared_value", value))
            self._shared_value = value

    def stop(self) -> None:
        """Kill the process, if there is one. The next `run` starts another."""
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.kill()

    def _ensure_child(self) -> "_ChildProcess":
        if self._child and not self._child.is_alive():  # a death between tasks is not the next task's fault
            self.stop()
        with self._lock:
            if self._child is None:
                self._child = _ChildProcess(self._environment)
                self._child.requests.put(("shared_value", self._shared_value))
                self._child.requests.put(("initializer", self._initializer))
            return self._child


class _ChildProcess:
    """One operating-system process. A thread serves each pipe, so a hung process never blocks the caller."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._temporary_directory = tempfile.mkdtemp(prefix="nirvis-")
        private_directories = dict.fromkeys(_TEMPORARY_DIRECTORY_VARIABLES, self._temporary_directory)
        module_search_path = [Path(entry).absolute() for entry in sys.path]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, self._temporary_directory, *module_search_path],
                env=os.environ | RENDER_ENVIRONMENT | private_directories | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError:
            Path(self._temporary_directory).rmdir()
            raise
        self.requests = queue.SimpleQueue[tuple[str, Any] | None]()  # None closes the pipe
        self._events = queue.SimpleQueue[bytes | None]()  # None means that the process has exited
        threading.Thread(target=self._write_requests, args=(self._process.stdin,), daemon=True).start()
        threading.Thread(target=self._read_events, args=(self._process.stdout,), daemon=True).start()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def wait_for_event(self, timeout_s: float, should_continue: Callable[[], bool] | None) -> Any:
        """Return the next event, or the `TaskOutcome` that says why there is none."""
        deadline = time.monotonic() + timeout_s
        while should_continue is None or should_continue():
            try:
                payload = self._events.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                if time.monotonic() < deadline:
                    continue
                return TaskOutcome("timeout", f"The child process timed out: no progress for {timeout_s:.0f} s.")
            if payload is None:
                return TaskOutcome("crashed", f"The child process crashed (exit code {self.kill()}).")
            return pickle.loads(payload)
        return TaskOutcome("cancelled")

    def kill(self) -> int:
        """Kill the process if it is running, release its resources, and return its exit code."""
        self._process.kill()
        exit_code = self._process.wait()
        self.requests.put(None)
        shutil.rmtree(self._temporary_directory, ignore_errors=True)
        return exit_code

    def _write_requests(self, stream: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stream:  # `_read_events` reports a dead process
            for request in iter(self.requests.get, None):
                write_message(stream, request)

    def _read_events(self, stream: IO[bytes]) -> None:
        with stream:
            if STREAM_HEADER in stream:  # consumes the lines up to the header
                for payload in read_messages(stream):
                    self._events.put(payload)
        self._events.put(None)
