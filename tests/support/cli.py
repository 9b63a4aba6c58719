"""Running the `nirvis` command in a subprocess."""

import subprocess
import sys


def build_command(*arguments):
    return [sys.executable, "-m", "render_worker", *map(str, arguments)]


def run_nirvis(*arguments, **popen_options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, **popen_options)
