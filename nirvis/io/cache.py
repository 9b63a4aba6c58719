"""The location of the user's cache."""

import os
from pathlib import Path


def get_cache_directory() -> Path:
    """Return `$XDG_CACHE_HOME/nirvis`, by default `~/.cache/nirvis`. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nirvis")
