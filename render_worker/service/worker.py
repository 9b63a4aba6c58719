"""The lifecycle of a Celery worker: register, start the render processes, consume tasks, and shut down."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from celery.worker import state as celery_state

from nirvis.config.spec import Device
from nirvis.dataset.manifest import ENGINE_VERSION_KEYS
from nirvis.engines import get_engine_version
from nirvis.errors import InputError, StorageError

from .broker import TASK_NAME, Broker
from .config import ServiceConfig
from .data_directory import DataDirectory, is_disk_full
from .heartbeats import HeartbeatWriter, WorkerInfo, create_worker_id
from .previews import serve_previews
from .process_group import ProcessGroup
from .registration import register_with_api
from .tasks import TaskRunner, WorkerUnhealthyError

logger = logging.getLogger("nirvis")
_HEARTBEAT_INTERVAL_S, _IDLE_HEARTBEAT_INTERVAL_S = 0.25, 10
_SHUTDOWN_TIMEOUT_S = 8  # less than the 10 s after which api.supervisor kills a worker
_STORAGE_RETRY_INTERVAL_S = 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Worker:
    """Renders the service's tasks on `device`, with up to `core_count` render processes."""

    def __init__(self, config: ServiceConfig, device: Device, core_count: int) -> None:
        self._config, self._process_group = config, ProcessGroup(device, core_count)
        self._data_directory, self._broker = DataDirectory(config.data), Broker(config.broker_url)
        host = socket.gethostname()
        self._info = WorkerInfo(
            id=create_worker_id(host),
            host=host,
            pid=os.getpid(),
            reads_photos=find_spec("tflite") is not None,
        )
        self._heartbeat, self._stop_event = HeartbeatWriter(self._data_directory, self._info.id), threading.Event()
        self._task_runner = TaskRunner(self._data_directory, self._process_group, config.hang_s, self._stop_event)
        self._unhealthy_reason: str | None = None
        self._consumer_thread: threading.Thread | None = None

    def run(self) -> None:
        """Consume tasks until SIGINT or SIGTERM. With `NIRVIS_IDLE_WHEN_UNHEALTHY`, a withdrawal waits for one too.

        Raises:
            InputError: Registration failed.
            WorkerUnhealthyError: The worker withdrew.
        """
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.default_int_handler)
        try:
            self._register_with_api()
            self._start_processes()
            self._consume_tasks()
        except KeyboardInterrupt:
            pass
        except WorkerUnhealthyError as error:
            self._unhealthy_reason = str(error)
        finally:
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)
            self._shut_down()
        if self._unhealthy_reason:
            if self._config.idle_when_unhealthy:
                self._idle_until_stopped()
            raise WorkerUnhealthyError(self._unhealthy_reason)

    def _register_with_api(self) -> None:
        def write_heartbeat() -> None:
            self._retry_while_disk_full(lambda: self._heartbeat.write_info(self._info))

        self._data_directory.validate_format()
        if not self._config.redis_url:
            self._config.create_socket_directory()
        register_with_api(self._broker, self._info.id, self._data_directory.root, write_heartbeat)

    def _start_processes(self) -> None:
        self._process_group.start_processes()
        selected_engine = self._config.worker_engine
        engines = [selected_engine] if selected_engine else sorted(filter(get_engine_version, ENGINE_VERSION_KEYS))
        devices = self._retry_while_disk_full(lambda: self._task_runner.check_engines(engines, self._send_heartbeat))
        self._process_group.apply_gpu_limit(devices)
        info = self._info = replace(
            self._info,
            state="ready",
            device=", ".join(sorted(set(devices.values()))),
            processes=len(self._process_group.processes),
            engines={name: str(get_engine_version(name)) for name in ENGINE_VERSION_KEYS if name in devices},
        )
        engines_text = ", ".join(f"{engine} on {device}" for engine, device in devices.items())
        logger.info("Worker %s is ready (engines: %s; processes: %d)", info.id, engines_text, info.processes)

    def _consume_tasks(self) -> None:
        """Use Celery's thread pool: each thread only supervises a render process, and Blender is never forked."""
        app = self._broker.celery_app
        app.set_default()  # the pool's threads look up tasks in the default app

        @app.task(name=TASK_NAME, shared=False)
        def render_identity(dataset_id: str, identity: str) -> None:
            self._handle_task(dataset_id, identity)

        controller = app.WorkController(
            hostname=self._info.id,
            pool="threads",
            concurrency=self._info.processes,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        consumer_thread = self._consumer_thread = threading.Thread(target=controller.start, daemon=True)
        consumer_thread.start()
        preview_arguments = (self._info.id, self._broker, self._data_directory, self._process_group, self._stop_event)
        threading.Thread(target=serve_previews, args=preview_arguments, daemon=True).start()
        previous_busy_count = 0
        while self._send_heartbeat() and not self._stop_event.wait(_HEARTBEAT_INTERVAL_S):
            if not consumer_thread.is_alive():
                raise WorkerUnhealthyError("The Celery consumer thread exited.")
            # The maximum of two samples ignores a process that is only idle between two tasks.
            busy_count = self._process_group.busy_count
            self._process_group.distribute_cores(max(previous_busy_count, busy_count))
            previous_busy_count = busy_count

    def _handle_task(self, dataset_id: str, identity: str) -> None:
        try:
            if not self._stop_event.is_set():
                self._task_runner.run_task(self._info, dataset_id, identity)
                self._info = replace(self._info, problem=None)
        except StorageError as error:
            if str(error) != self._info.problem:
                logger.warning("%s Retrying until the write succeeds.", error)
            self._info = replace(self._info, problem=str(error))
            self._stop_event.wait(_STORAGE_RETRY_INTERVAL_S)
        except WorkerUnhealthyError as error:
            self._unhealthy_reason = str(error)
            self._stop_event.set()

    def _retry_while_disk_full[T](self, action: Callable[[], T]) -> T:
        """Run a start-up step. A full disk delays it, and any other storage error is an InputError."""
        while True:
            try:
                return action()
            except StorageError as error:
                if not is_disk_full(self._data_directory.root):
                    raise InputError(f"{error} Fix the cause, and restart the worker.") from None
                self._send_heartbeat()
                self._stop_event.wait(_STORAGE_RETRY_INTERVAL_S)

    def _send_heartbeat(self) -> bool:
        """Return True, so that this method can serve as a `should_continue` callback."""
        self._heartbeat.send_heartbeat(self._info)
        return True

    def _shut_down(self) -> None:
        """Release the leases. Their finished pairs remain on disk for the next worker."""
        celery_state.should_stop = 0  # the exit code, as Celery's signal handler sets it
        self._stop_event.set()
        if self._consumer_thread:
            self._consumer_thread.join(_SHUTDOWN_TIMEOUT_S)
        self._process_group.stop_processes()
        if self._unhealthy_reason:
            self._heartbeat.send_heartbeat(self._describe_withdrawal())
        else:
            self._heartbeat.delete_file()

    def _describe_withdrawal(self) -> WorkerInfo:
        return replace(self._info, state="withdrawn", processes=0, problem=self._unhealthy_reason)

    def _idle_until_stopped(self) -> None:
        """Stay listed as withdrawn. After an exit, a restart policy would let the worker fail more identities."""
        with contextlib.suppress(KeyboardInterrupt):
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, signal.default_int_handler)
            logger.error("This worker has withdrawn, and is idle until it is restarted. %s", self._unhealthy_reason)
            while True:
                time.sleep(_IDLE_HEARTBEAT_INTERVAL_S)
                self._heartbeat.send_heartbeat(self._describe_withdrawal())
        self._heartbeat.delete_file()
