"""Runs the service as real processes on loopback, for tests and benchmarks."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import httpx

TOKEN, PASSWORD = "a-token-for-tests", "a-password-for-tests"
_PROJECT_ROOT = Path(__file__).parents[2]

type Process = subprocess.Popen[bytes]


def wait_until[T](condition: Callable[[], T], timeout_s: float = 120) -> T:
    """Poll `condition`, and return its first truthy result. Raises TimeoutError after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after timeout_s={timeout_s}")
        time.sleep(0.05)
    return result


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def list_descendants(pid: int) -> dict[int, str]:
    """Return the command line of each running descendant of `pid`, by process id."""
    rows = [line.split(maxsplit=2) for line in _run_ps("-A", "-o", "pid=,ppid=,args=").splitlines()]
    descendants, parent_pids = {}, [pid]
    while parent_pids:
        children = {int(row[0]): row[2] for row in rows if int(row[1]) in parent_pids and "<defunct>" not in row[2]}
        descendants, parent_pids = descendants | children, list(children)
    return descendants


def is_alive(pid: int) -> bool:
    """Return True if the process exists and is not a zombie."""
    return _run_ps("-o", "stat=", "-p", str(pid)).strip()[:1] not in ("", "Z")


def _run_ps(*options: str) -> str:
    return subprocess.run(["ps", "-ww", *options], capture_output=True, text=True).stdout


@contextlib.contextmanager
def mount_small_disk(directory: Path) -> Iterator[None]:
    """Create `directory`, and mount a 64 MB tmpfs on it if the user has permission."""
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", directory], capture_output=True)
    try:
        yield
    finally:
        if directory.is_mount():
            subprocess.run(["umount", "--lazy", directory])


class LiveService:
    """A context manager that stops every process it started. Without `start_redis`, the API runs its own Redis.

    Args:
        directory: Receives the data directory and the logs.
        settings: `NIRVIS_*` variables, in lower case and without the prefix.
    """

    def __init__(self, directory: Path, **settings: object) -> None:
        self.directory, self.data_directory = directory, directory / "data"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("NIRVIS_")}
        if "NIRVIS_FACE_MODELS" in os.environ:
            settings = {"face_models": os.environ["NIRVIS_FACE_MODELS"]} | settings
        self.environment |= {"NIRVIS_DATA": str(self.data_directory), "NIRVIS_TOKEN": TOKEN}
        self.environment |= {f"NIRVIS_{name.upper()}": str(value) for name, value in settings.items()}
        self.http = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False)
        self._processes: list[Process] = []
        self._api_port = self._redis_port = 0  # reused after a restart

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
        self.http.close()

    def start_redis(self, *options: str) -> None:
        """Start a password-protected Redis, with additional `redis-server` options, and set `redis_url`."""
        port = self._redis_port = self._redis_port or find_free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD, "--save", ""]
        self.redis = self._start_process([*command, "--dir", str(self.directory), *options])
        self.redis_url = self.environment["NIRVIS_REDIS_URL"] = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        self._wait_for_log(self.redis, "Ready to accept")

    def start_api(self, workers: int = 0) -> None:
        """Start the API, and wait until it responds."""
        command = [sys.executable, "-m", "api", "--port", str(self._api_port), "--workers", str(workers)]
        self.api = self._start_process(command)
        match = self._wait_for_log(self.api, r"Dashboard: ((http://127.0.0.1:(\d+))\S*)\n")
        self.dashboard_url, self.url, self._api_port = match[1], match[2], int(match[3])
        self.http.base_url = httpx.URL(self.url)
        self.http.get("/health")

    def start_worker(self, cores: int = 1, **environment: str) -> Process:
        """Start a worker, and wait until it is ready or has exited."""
        command = [sys.executable, "-m", "render_worker", "worker", "--cores", str(cores), "--device", "cpu"]
        worker = self._start_process(command, environment)
        wait_until(lambda: worker.poll() is not None or self.get_worker(worker.pid).get("state") == "ready")
        return worker

    def get_worker(self, pid: int) -> dict[str, Any]:
        """Return the entry of `GET /workers` with this `pid`, or an empty dict."""
        return next((worker for worker in self.http.get("/workers").json() if worker["pid"] == pid), {})

    def read_log(self, process: Process) -> str:
        return (self.directory / f"{self._processes.index(process)}.log").read_text()

    def create_dataset(self, spec: dict[str, Any]) -> str:
        """Post `spec`, and return the dataset id."""
        return self.http.post("/datasets", json=spec).raise_for_status().json()["id"]

    def get_status(self, dataset_id: str) -> dict[str, Any]:
        return self.http.get(f"/datasets/{dataset_id}").raise_for_status().json()

    def wait_for_terminal_state(self, dataset_id: str, timeout_s: float = 120) -> dict[str, Any]:
        """Return the dataset's status once it is neither queued nor running."""
        wait_until(lambda: self.get_status(dataset_id)["state"] not in ("queued", "running"), timeout_s)
        return self.get_status(dataset_id)

    def get_dataset_directory(self, dataset_id: str) -> Path:
        return self.data_directory / "datasets" / dataset_id

    def _start_process(self, command: list[str], extra_environment: dict[str, str] | None = None) -> Process:
        environment = self.environment | (extra_environment or {})
        with (self.directory / f"{len(self._processes)}.log").open("wb") as log_file:
            process = subprocess.Popen(command, cwd=_PROJECT_ROOT, env=environment, stdout=log_file, stderr=log_file)
        self._processes.append(process)
        return process

    def _wait_for_log(self, process: Process, pattern: str) -> re.Match[str]:
        wait_until(lambda: process.poll() is not None or re.search(pattern, self.read_log(process)))
        if not (match := re.search(pattern, self.read_log(process))):
            raise RuntimeError(f"{process.args} exited with code {process.returncode}:\n{self.read_log(process)}")
        return match
