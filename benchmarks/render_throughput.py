"""Pairs/s of the whole `nirvis render` command for generated people, on any device and at any size. It needs no bpy.

An untimed command runs first, so that the kernels are compiled.
"""

import argparse
import sys

from .render_speed import measure_command_rate, print_results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="gpu")
    parser.add_argument("--engines", nargs="+", choices=("batch", "cycles"), default=["batch"])
    parser.add_argument("--identities", type=int, default=2000)
    parser.add_argument("--pairs", type=int, default=20, help="number of pairs for each identity")
    parser.add_argument("--size", type=int, default=112)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "render_worker", "render", "--device", arguments.device]
    options = [f"--{name}={getattr(arguments, name)}" for name in ("identities", "pairs", "size", "seed")]
    rates: dict[str, list[float]] = {engine: [] for engine in arguments.engines}
    for engine in rates:
        measure_command_rate(command, ["--identities=1", "--pairs=1", "--engine", engine])
    for _ in range(arguments.rounds):
        for engine, values in rates.items():
            values.append(measure_command_rate(command, [*options, "--engine", engine]))
    print_results(rates)


if __name__ == "__main__":
    main()
