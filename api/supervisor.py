"""A process that runs the API's local Redis and workers, and restarts them, until its stdin closes."""

import contextlib
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from nirvis.pipeline.pool import get_cpu_count
from render_worker.service.config import read_config

_STOP_TIMEOUT_S = 10
_POLL_INTERVAL_S = 1


def supervise_processes(worker_count: int) -> None:
    """Run `worker_count` workers, and a Redis unless `NIRVIS_REDIS_URL` is set."""
    config = read_config()
    redis_commands = [] if config.redis_url else [_build_redis_command(config.private_socket_path)]
    commands = redis_commands + [_build_worker_command(index, worker_count) for index in range(worker_count)]
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    # The supervisor of a killed API may still be stopping its Redis, which would unlink the new socket.
    with FileLock(config.private_socket_path.with_name("lock")):
        processes = [_start_process(command) for command in commands]
        with contextlib.suppress(KeyboardInterrupt):
            while not select.select([sys.stdin], [], [], _POLL_INTERVAL_S)[0]:
                for index, command in enumerate(commands):
                    exit_code = processes[index].poll()
                    # A worker restarts only if a signal killed it. Otherwise it withdrew or was stopped deliberately.
                    if exit_code is not None and (exit_code < 0 or command in redis_commands):
                        print(f"Restarting after exit code {exit_code}: {shlex.join(command)}", file=sys.stderr)
                        processes[index] = _start_process(command)
        _stop_processes(processes[len(redis_commands) :])  # first, because workers use Redis while they shut down
        _stop_processes(processes[: len(redis_commands)])


def _build_redis_command(socket_path: Path) -> list[str]:
    """Persistence is off, because the scheduler resends lost messages."""
    options = {"port": 0, "unixsocket": socket_path, "unixsocketperm": 700, "save": "", "dir": socket_path.parent}
    return ["redis-server", *(part for name, value in options.items() for part in (f"--{name}", str(value)))]


def _build_worker_command(index: int, worker_count: int) -> list[str]:
    core_count = max(1, len(range(index, get_cpu_count(), worker_count)))  # cores are assigned round-robin
    return [sys.executable, "-m", "render_worker", "worker", "--cores", str(core_count)]


def _start_process(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def _stop_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()


if __name__ == "__main__":
    supervise_processes(int(sys.argv[1]))
