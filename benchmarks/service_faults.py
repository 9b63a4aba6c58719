"""Seconds from each fault until a small dataset is done, with the default timeouts. The full disk requires root."""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redis

from render_worker.service.broker import Broker
from tests.support.live_service import LiveService, Process, mount_small_disk, wait_until
from tests.support.service_files import read_tree, render_with_cli

from .tables import print_table

# Cycles writes one pair at a time, so a fault can be injected in the middle of an identity.
SPEC = {"identities": 3, "pairs": 10, "size": 32, "quality": "draft", "engine": "cycles"}


def measure_recoveries(service: LiveService) -> Iterator[tuple[str, str, str, str]]:
    """Yield one table row per fault."""
    expected_files = read_tree(render_with_cli(SPEC, service.directory) / "identities")
    service.start_redis()
    service.start_api()
    for fault_name, inject_fault in _create_fault_injectors(service, service.start_worker()).items():
        dataset_id = service.create_dataset(SPEC)
        directory = service.get_dataset_directory(dataset_id)
        wait_until(lambda: any(directory.glob(".work/draft-*/identity/nir/*")))  # noqa: B023
        start_time = time.monotonic()
        inject_fault(dataset_id)
        state, elapsed_s = service.wait_for_terminal_state(dataset_id)["state"], time.monotonic() - start_time
        is_identical = read_tree(directory / "identities") == expected_files
        yield fault_name, state, f"{elapsed_s:.0f}", "yes" if is_identical else "no"


def _create_fault_injectors(service: LiveService, worker: Process) -> dict[str, Callable[[str], object]]:
    """Return, by fault name, a function that takes the dataset id."""

    def restart_process(process: Process, start_process: Callable[[], object]) -> None:
        process.kill()
        process.wait()
        start_process()

    def duplicate_tasks(dataset_id: str) -> None:
        broker = Broker(service.redis_url)
        for index in range(3):
            broker.send_task(dataset_id, f"{index:06}")

    def fill_disk(_: str) -> None:
        filler_path = service.data_directory / "filler"
        with contextlib.suppress(OSError):
            filler_path.write_bytes(bytes(70_000_000))
        time.sleep(5)
        filler_path.unlink()

    return {
        "no fault": lambda _: None,
        "kill -9 the API": lambda _: restart_process(service.api, service.start_api),
        "restart Redis": lambda _: restart_process(service.redis, service.start_redis),
        "flush Redis": lambda _: redis.Redis.from_url(service.redis_url).flushall(),
        "duplicate tasks": duplicate_tasks,
        **({"disk full for 5 s": fill_disk} if service.data_directory.is_mount() else {}),
        "kill -9 the worker": lambda _: restart_process(worker, service.start_worker),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        service = LiveService(Path(directory))
        with mount_small_disk(service.data_directory), service:
            print_table(("Fault", "State", "Seconds", "Identical to `nirvis render`"), measure_recoveries(service))


if __name__ == "__main__":
    main()
