"""Random number generators that depend on their purpose and never on the order of work."""

import hashlib

import numpy as np


def create_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return an independent generator for `purpose`, as in `create_rng(seed, identity, shot_index, "pose")`."""
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16], "little"))
