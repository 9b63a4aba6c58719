"""Starts and stops the API, with its local Redis and workers."""

import contextlib
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from urllib.parse import quote

import uvicorn

from nirvis.errors import InputError
from render_worker.service.config import ServiceConfig, configure_logging, read_config
from render_worker.service.data_directory import DataDirectory

from .app import create_app
from .auth import load_or_create_token
from .scheduler.scheduler import Scheduler

_REDIS_START_TIMEOUT_S = 10


def run_server(host: str, port: int, worker_count: int) -> None:
    """Serve on `host`:`port` with `worker_count` local workers, until SIGINT or SIGTERM.

    Raises:
        InputError: A `NIRVIS_*` variable is invalid, the address or data directory is in use, or Redis is missing.
        StorageError: The data directory is not writable.
    """
    config = read_config()
    data_directory = DataDirectory(config.data)
    configure_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        _open_listener(host, port) as listener,
        data_directory.open_exclusive(),
    ):
        token, scheduler = config.token or load_or_create_token(data_directory.root), Scheduler(config)
        with _run_supervisor(config, worker_count), scheduler.run_in_background():
            url_host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
            # NIRVIS_TOKEN may protect other systems too, so only a generated token is logged.
            fragment = "" if config.token else f"#token={quote(token)}"
            print(f"Data: {data_directory.root}")
            print(f"Dashboard: http://{url_host}:{listener.getsockname()[1]}/{fragment}", flush=True)
            app = create_app(scheduler, token)
            settings = uvicorn.Config(app, ws="none", log_level="warning", timeout_graceful_shutdown=2)
            uvicorn.Server(settings).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Use another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # avoids a 40 ms delayed ACK per small response
    return listener


@contextlib.contextmanager
def _run_supervisor(config: ServiceConfig, worker_count: int) -> Iterator[None]:
    """Run the local Redis and workers. The supervisor stops them when its stdin closes, even if the API is killed."""
    needs_redis = not config.redis_url
    if not needs_redis and not worker_count:
        yield
        return
    if needs_redis and not shutil.which("redis-server"):
        raise InputError("redis-server is not on PATH. Install it, or set NIRVIS_REDIS_URL to a running Redis.")
    config.create_socket_directory()
    command = [sys.executable, "-m", "api.supervisor", str(worker_count)]
    supervisor = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)  # its group does not receive Ctrl-C
    try:
        deadline = time.monotonic() + _REDIS_START_TIMEOUT_S
        while needs_redis and not config.private_socket_path.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        yield
    finally:
        supervisor.communicate()
