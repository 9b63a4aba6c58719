"""Injects faults into a worker's render processes, when this directory is on its PYTHONPATH.

Flag files in `FAULT_DIRECTORY` select the faults.
"""

import os
import sys
import time
from pathlib import Path

CRASH_SEED, HANG_SEED = 666, 667

if any("nirvis.pipeline.child" in argument for argument in sys.orig_argv):
    from nirvis.heads.sources import ProceduralSource

    original_load_head, fault_directory = ProceduralSource.load_head, Path(os.environ["FAULT_DIRECTORY"])

    def load_head_with_faults(self, name, texel_mm=None):
        seed = self._spec.seed
        if (fault_directory / "driver-error").exists():
            raise RuntimeError("injected driver error")
        if (fault_directory / "out-of-memory").exists() and name != "health-check":
            raise MemoryError("injected allocation failure")
        if seed in (CRASH_SEED, HANG_SEED) and name == "000000" and not (fault_directory / "disabled").exists():
            with (fault_directory / f"attempts-{seed}").open("a") as attempt_log:
                attempt_log.write("x")
            if seed == CRASH_SEED:
                os._exit(139)
            time.sleep(3600)
        return original_load_head(self, name, texel_mm)

    ProceduralSource.load_head = load_head_with_faults
