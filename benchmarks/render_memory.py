"""The RSS of each render process at its 100th pair, its 2,000th pair and the end of the job. Linux only."""

import argparse
import re
from pathlib import Path

from nirvis.config.spec import Spec
from nirvis.pipeline.events import JobStarted, PairsRendered
from nirvis.pipeline.job import RenderJob

from .scan import make_scan_spec

REPORT_PAIR_COUNTS = (100, 2000)  # per process


def read_child_memory_mb(field: str) -> list[int]:
    """Return `field` of /proc/PID/status, in MB, for each child process in the order of their PIDs."""
    pids = sorted(int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split())
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return [int(size_kb) // 1000 for status in statuses for size_kb in re.findall(rf"{field}:\s+(\d+)", status)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="a new directory for the dataset")
    parser.add_argument("--identities", type=int, help="render this many generated people instead of the scan")
    parser.add_argument("--pairs", type=int, default=2000, help="number of pairs for each identity")
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    spec = Spec(identities=arguments.identities) if arguments.identities else make_scan_spec()
    job = RenderJob(arguments.output_directory, spec.apply_overrides({"pairs": arguments.pairs}), "cpu")
    pair_count, process_count, report_counts = 0, 1, set[int]()
    for event in job.run(arguments.processes):
        if isinstance(event, JobStarted):
            process_count = event.process_count
            report_counts = {count * process_count for count in REPORT_PAIR_COUNTS}
            report_counts.add(event.total_pair_count - event.completed_pair_count)
        elif isinstance(event, PairsRendered) and event.pair_count:
            pair_count += event.pair_count
            if pair_count in report_counts:
                rss_mb, peak_mb = read_child_memory_mb("VmRSS"), read_child_memory_mb("VmHWM")
                print(f"pair {pair_count // process_count}: {rss_mb} MB, peak {peak_mb} MB", flush=True)


if __name__ == "__main__":
    main()
