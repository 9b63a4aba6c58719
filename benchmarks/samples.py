"""The sample data in the directory `NIRVIS_SAMPLES`."""

import os
from pathlib import Path

# The halves of London's people, in the order of their names. No recipe was selected on the held-out half.
HELD_OUT_HALF, SELECTION_HALF = slice(0, None, 2), slice(1, None, 2)


def get_sample_path(name: str) -> Path:
    """Return the absolute path of the sample `name`."""
    return Path(os.environ["NIRVIS_SAMPLES"], name).resolve()


def list_london_people() -> list[Path]:
    return sorted(path for path in get_sample_path("london").iterdir() if path.is_dir())
