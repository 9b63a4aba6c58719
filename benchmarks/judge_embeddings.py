#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11,<3.15"
# dependencies = ["numpy", "onnxruntime", "opencv-python-headless"]
# ///
"""Score a dataset's identities with an ArcFace-style network trained on real photos; print the metrics as JSON.

The network is `models/mbf.onnx` in the directory `NIRVIS_SAMPLES`. The script imports nothing from nirvis, so that its
results are comparable between releases. With --real, the renders are also compared with the aligned photos of the
identities that have the same names.
"""

import argparse
import functools
import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime

MODEL_PATH = Path(os.environ.get("NIRVIS_SAMPLES", "")) / "models/mbf.onnx"
MATCH_THRESHOLD = 0.3  # cosine similarity


@functools.cache
def load_session(model_path: Path) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model_path)


def embed_files(paths: list[Path], model_path: Path = MODEL_PATH) -> np.ndarray:
    """Return one unit-length embedding per aligned crop."""
    session, rows = load_session(model_path), []
    for path in paths:
        rgb = cv2.resize(cv2.imread(str(path)), (112, 112), interpolation=cv2.INTER_AREA)[..., ::-1]
        batch = rgb.transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
        rows.append(session.run(None, {session.get_inputs()[0].name: batch})[0].ravel())
    embeddings = np.array(rows)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def list_images(dataset: Path, spectrum: str, per_identity: int) -> list[Path]:
    directories = sorted(dataset.glob(f"identities/*/{spectrum}"))
    return [path for directory in directories for path in sorted(directory.iterdir())[:per_identity]]


def compute_metrics(probes: list[Path], gallery: list[Path], embeddings: dict[Path, np.ndarray]) -> dict[str, float]:
    """Compare each probe with each gallery image, except the two images of one shot."""
    similarity = np.array([embeddings[path] for path in probes]) @ np.array([embeddings[path] for path in gallery]).T
    same_identity = np.array([[p.parts[-3] == g.parts[-3] for g in gallery] for p in probes])
    same_shot = np.array([[p.parents[1] == g.parents[1] and p.stem == g.stem for g in gallery] for p in probes])
    genuine, impostor = similarity[same_identity & ~same_shot], similarity[~same_identity]
    metrics = {
        "genuine_mean": genuine.mean(),
        "impostor_mean": impostor.mean(),
        "d_prime": (genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2),
        "false_match_rate": (impostor > MATCH_THRESHOLD).mean(),
    }
    return {name: round(float(value), 4) for name, value in metrics.items()}


def score_dataset(
    dataset: Path, per_identity: int, real: Path | None = None, model_path: Path = MODEL_PATH
) -> dict[str, dict[str, float]]:
    vis, nir = (list_images(dataset, spectrum, per_identity) for spectrum in ("vis", "nir"))
    photos = list_images(real, "vis", per_identity) if real else []
    paths = [*vis, *nir, *photos]
    embeddings = dict(zip(paths, embed_files(paths, model_path), strict=True))
    comparisons = {
        "vis_to_vis": (vis, vis),
        "nir_to_vis": (nir, vis),
        "vis_to_real": (vis, photos),
        "nir_to_real": (nir, photos),
    }
    return {name: compute_metrics(*sets, embeddings) for name, sets in comparisons.items() if all(sets)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--per-identity", type=int, default=4)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--model", type=Path, default=MODEL_PATH, help="an ONNX model of 112 px RGB in [-1, 1]")
    arguments = parser.parse_args()
    if not arguments.model.is_file():
        parser.error(f"The model {arguments.model} does not exist. Set NIRVIS_SAMPLES, or pass --model.")
    print(json.dumps(score_dataset(arguments.dataset, arguments.per_identity, arguments.real, arguments.model)))
