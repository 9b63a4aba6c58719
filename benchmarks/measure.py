"""Run a command, and print its wall seconds, its CPU seconds and the peak RSS in MB of its largest process. Linux only.

This is a separate program because a child's peak RSS starts at its parent's RSS.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start_time = time.perf_counter()
    result = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    wall_seconds, usage = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        sys.exit(result.stderr)
    print(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
