"""The API with a dataset of 200,000 identities. Each completed identity is a placeholder: one 1 kB file."""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support.live_service import LiveService

from .tables import print_table

IDENTITY_COUNT = 200_000


def measure_api(service: LiveService, identity_count: int) -> Iterator[tuple[str, str]]:
    """Yield (description, formatted result) for each measurement."""
    service.start_redis()
    service.start_api()
    create_ms = _measure_ms(lambda: service.create_dataset({"identities": identity_count + 2}))
    yield "Accept the spec", f"{create_ms:.0f} ms"

    dataset_id = service.http.get("/datasets").json()[0]["id"]
    dataset_directory = service.get_dataset_directory(dataset_id)
    service.api.terminate()
    service.api.wait()
    for index in range(1, identity_count + 1):
        _write_placeholder_identity(dataset_directory, index)
    yield "Start the API when they are complete", f"{_measure_ms(service.start_api) / 1000:.1f} s"

    _write_placeholder_identity(dataset_directory, identity_count + 1)  # triggers a full rescan
    latencies_ms, done_count = [], identity_count
    while done_count == identity_count:
        time.sleep(0.01)
        start_time = time.perf_counter()
        done_count = service.get_status(dataset_id)["done"]
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    yield "Status during a rescan", f"median {statistics.median(latencies_ms):.1f} ms, max {max(latencies_ms):.0f} ms"

    route = f"/datasets/{dataset_id}/identities"
    queries = {"First page of names": "", "Last page": f"?offset={identity_count - 50}", "Search": "?search=999"}
    for description, query in queries.items():
        yield description, f"{1000 * service.http.get(route + query).raise_for_status().elapsed.total_seconds():.0f} ms"

    initial_mb = peak_mb = _read_rss_mb(service.api.pid)
    with service.http.stream("GET", f"/datasets/{dataset_id}/archive") as response:
        for _ in response.iter_bytes(1 << 20):
            peak_mb = max(peak_mb, _read_rss_mb(service.api.pid))
    yield "API memory before and while streaming the archive", f"{initial_mb:.0f} MB, peak {peak_mb:.0f} MB"


def _measure_ms(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start_time)


def _write_placeholder_identity(dataset_directory: Path, index: int) -> None:
    directory = dataset_directory / f"identities/{index:06}"
    directory.mkdir(parents=True)
    (directory / "shots.json").write_bytes(bytes(1000))


def _read_rss_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as directory, LiveService(Path(directory)) as service:
        print_table((f"With {IDENTITY_COUNT:,} identities", ""), measure_api(service, IDENTITY_COUNT))


if __name__ == "__main__":
    main()
