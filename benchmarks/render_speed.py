"""Throughput in pairs/s with default settings, compared with the baselines. Each round measures every entry once."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from nirvis.config.spec import Spec
from nirvis.pipeline.job import RenderJob
from nirvis.pipeline.pool import get_cpu_count

from .scan import make_scan_spec
from .tables import print_table

BENCHMARKS_DIRECTORY = Path(__file__).resolve().parent
SHORT_JOB_PAIR_COUNT = 20
BASELINES = ("Cycles loop", "BlenderProc")

type Command = Sequence[str | Path]


def measure_job_seconds(spec: Spec, pair_count: int) -> float:
    """Return the duration of a render job of `pair_count` pairs, with one process for each CPU."""
    with tempfile.TemporaryDirectory() as output_directory:
        start_time = time.perf_counter()
        list(RenderJob(Path(output_directory), spec.apply_overrides({"pairs": pair_count}), "cpu").run(get_cpu_count()))
        return time.perf_counter() - start_time


def measure_steady_rate(spec: Spec) -> float:
    """Return the pairs/s without start-up, as the peers do, from the difference between a long and a short job.

    A timer that starts at the nth event would miss the pairs that an engine has already rendered in the same batch.
    """
    # The long job runs first, so that a cold kernel cache lowers the rate instead of raising it.
    long_job_seconds = measure_job_seconds(spec, SHORT_JOB_PAIR_COUNT + spec.pairs)
    return spec.pairs / (long_job_seconds - measure_job_seconds(spec, SHORT_JOB_PAIR_COUNT))


def measure_command_rate(render_command: Command, options: Sequence[object]) -> float:
    """Return the pairs/s of a `nirvis render` command, including its start-up and the loading of each head."""
    with tempfile.TemporaryDirectory() as output_directory:
        command = [*render_command, output_directory, *map(str, options)]
        start_time = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        wall_seconds = time.perf_counter() - start_time
        return len(list(Path(output_directory).glob("identities/*/nir/*.png"))) / wall_seconds


def measure_peer_rate(command: Command) -> float:
    """Return the pairs/s that a peer script prints last."""
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    return float(log.rpartition("pairs_per_second")[2].split()[0])


def build_measurements(arguments: argparse.Namespace) -> dict[str, Callable[[], float]]:
    """Return the function that measures each entry, by the entry's label."""
    scan_spec = make_scan_spec().apply_overrides({"pairs": arguments.scan_pairs, "seed": arguments.seed})
    measurements: dict[str, Callable[[], float]] = {
        "Cycles loop": partial(measure_peer_rate, [sys.executable, BENCHMARKS_DIRECTORY / "peer_cycles_loop.py"]),
        "nirvis, scan": partial(measure_steady_rate, scan_spec.apply_overrides({"engine": arguments.engine})),
    }
    render_commands: dict[str, Command] = {
        "nirvis": [sys.executable, "-m", "render_worker", "render", "--engine", arguments.engine]
    }
    workloads = {"generated people": ["--identities", arguments.identities]}
    if arguments.compare_with:
        # Another version's job cannot run in this process, so both versions also render the scan as a command.
        render_commands["other nirvis"] = [arguments.compare_with.absolute(), "render"]
        workloads["scan with start-up"] = ["--heads", scan_spec.heads, "--pairs", scan_spec.pairs]
    for workload, options in workloads.items():
        for label, render_command in render_commands.items():
            seeded_options = [*options, "--seed", arguments.seed, "--device", "cpu"]
            measurements[f"{label}, {workload}"] = partial(measure_command_rate, render_command, seeded_options)
    if not arguments.no_blenderproc:
        uv_command = [sys.executable, "-m", "uv", "run", "--quiet", "--script"]
        peer_command: Command = [*uv_command, BENCHMARKS_DIRECTORY / "peer_blenderproc.py"]
        measurements["BlenderProc"] = partial(measure_peer_rate, peer_command)
    return measurements


def print_results(rates: dict[str, list[float]]) -> None:
    medians = {label: statistics.median(values) for label, values in rates.items()}
    baselines = [label for label in BASELINES if label in rates]
    rows = [
        [
            label,
            f"{medians[label]:.2f} ({min(values):.2f} to {max(values):.2f})",
            *(f"{medians[label] / medians[baseline]:.2f}" for baseline in baselines),
        ]
        for label, values in rates.items()
    ]
    print_table(["", "Pairs/s: median (min to max)", *(f"Speedup over {baseline}" for baseline in baselines)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--engine", choices=("auto", "batch", "cycles"), default="auto", help="for this checkout")
    parser.add_argument("--identities", type=int, default=60, help="number of generated people")
    parser.add_argument("--scan-pairs", type=int, default=600, help="number of pairs of the scan")
    parser.add_argument(
        "--compare-with", type=Path, metavar="EXECUTABLE", help="also time another installation's nirvis executable"
    )
    parser.add_argument("--no-blenderproc", action="store_true", help="skip BlenderProc, which uv would install")
    arguments = parser.parse_args()
    measurements = build_measurements(arguments)
    rates: dict[str, list[float]] = {label: [] for label in measurements}
    for round_index in range(arguments.rounds):
        for label, measure_rate in measurements.items():
            rates[label].append(measure_rate())
            print(f"Round {round_index + 1}, {label}: {rates[label][-1]:.2f} pairs/s", file=sys.stderr)
    print_results(rates)


if __name__ == "__main__":
    main()
