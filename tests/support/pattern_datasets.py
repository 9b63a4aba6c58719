"""Small datasets of synthetic patterns, which need no renderer and which an untrained network can distinguish."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

_IMAGE_SIZE = 32
_NOISE_SIGMA = 6


def write_pattern_dataset(
    root: Path,
    identity_count: int = 6,
    shot_count: int = 3,
    seed: int = 0,
    is_rendered: bool = True,
    spectra: Sequence[str] = ("vis", "nir"),
) -> Path:
    """Write a dataset in which an identity is a smooth, symmetric pattern and a shot adds noise, and return `root`."""
    for index in range(identity_count):
        rng = np.random.default_rng([seed, index])
        left_half = rng.uniform(30, 220, (6, 3))
        pattern = cv2.resize(np.hstack([left_half, left_half[:, ::-1]]), (_IMAGE_SIZE, _IMAGE_SIZE))
        directory = root / "identities" / f"{index:06}"
        for spectrum in spectra:
            (directory / spectrum).mkdir(parents=True)
            for shot in range(shot_count):
                image = (pattern + rng.normal(0, _NOISE_SIGMA, pattern.shape)).clip(0, 255).astype(np.uint8)
                channel_count = 1 if spectrum == "nir" else 3
                cv2.imwrite(str(directory / spectrum / f"{shot:03}.png"), np.dstack([image] * channel_count))
        if is_rendered:
            # The skin tone is HTML, so that tests can check the report's escaping.
            attributes = {"sex": ("female", "male")[index % 2], "age_years": 20 + 5 * index, "skin_tone": "<b>"}
            record = {
                "format": 1,
                "source": {"kind": "generated", "hash": f"{seed}-{index}", "origin_keys": [f"pattern:{seed}:{index}"]},
                "attributes": attributes,
                "shots": [{"distance_m": shot} for shot in range(shot_count)],
            }
            (directory / "shots.json").write_text(json.dumps(record))
    manifest = {"format": 1, "spec": {}, "versions": {"revision": 2}} | ({} if is_rendered else {"aligned": []})
    (root / "dataset.json").write_text(json.dumps(manifest))
    return root
