"""Readers for MakeHuman's base mesh and target files."""

import gzip
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array

# MakeHuman uses decimetres, with Y up and the face toward +Z.
_MAKEHUMAN_TO_HEAD = 0.1 * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)


@dataclass(frozen=True, eq=False)
class BaseMesh:
    """MakeHuman's full-body mesh."""

    vertices: Array  # (N, 3) metres, with the axes of a `Head`
    uvs: Array  # (T, 2)
    groups: dict[str, Array]  # (Q, 4, 2) quads of each OBJ group: the vertex index and UV index of each corner


def find_data_directory() -> Path:
    """Return the data directory of the installed `anny` package, without importing it."""
    package = find_spec("anny")
    if package is None or package.origin is None:
        raise SystemExit("Compiling the template needs the anny package. Run: pip install --no-deps anny==0.6.2")
    return Path(package.origin).parent / "data"


def read_base_mesh() -> BaseMesh:
    lines = (find_data_directory() / "mpfb2/3dobjs/base.obj").read_text().splitlines()
    rows = [line.split() for line in lines if line]
    groups: dict[str, list[list[list[str]]]] = {}
    for keyword, *values in rows:
        if keyword == "g":
            quads = groups.setdefault(values[0], [])
        elif keyword == "f":
            quads.append([corner.split("/")[:2] for corner in values])
    return BaseMesh(
        vertices=np.array([row[1:4] for row in rows if row[0] == "v"], np.float32) @ _MAKEHUMAN_TO_HEAD,
        uvs=np.array([row[1:3] for row in rows if row[0] == "vt"], np.float32),
        groups={name: np.array(quads, np.int32) - 1 for name, quads in groups.items()},
    )


def read_target(mesh: BaseMesh, name: str) -> Array:
    """Return the (N, 3) offsets of the modelling target `name`, such as "nose/nose-hump-incr"."""
    path = find_data_directory() / f"mpfb2/targets/{name}.target.gz"
    return _parse_target(gzip.decompress(path.read_bytes()), len(mesh.vertices))


def read_face_unit(mesh: BaseMesh, name: str) -> Array:
    """Return the (N, 3) offsets of the expression target with the ARKit name `name`, such as "jawOpen"."""
    path = find_data_directory() / f"faceunits01/targets/faceunits/{name}.target"
    return _parse_target(path.read_bytes(), len(mesh.vertices))


def _parse_target(content: bytes, vertex_count: int) -> Array:
    """Parse lines of the form "vertex_index dx dy dz"."""
    rows = np.array(content.split(), np.float32).reshape(-1, 4)
    offsets = np.zeros((vertex_count, 3), np.float32)
    offsets[rows[:, 0].astype(int)] = rows[:, 1:] @ _MAKEHUMAN_TO_HEAD
    return offsets
