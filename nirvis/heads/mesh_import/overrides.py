"""`head.toml`, whose keys override what the importer would detect."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.override_files import (
    OVERRIDES_FILE_NAME,
    KeyParsers,
    parse_boolean,
    parse_choice,
    parse_text,
    read_override_values,
)
from nirvis.io.paths import PathSandbox

from .submesh import ColourSpace, TextureKind

UNIT_LENGTHS_M = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_NORMAL_CONVENTIONS = ("opengl", "directx", "object")


@dataclasses.dataclass(frozen=True, eq=False)
class Overrides:
    """The keys of a `head.toml`, described in docs/heads.md. None means that the value is detected."""

    path: Path | None = None
    identity: str | None = None
    mesh: str | None = None
    up: Array | None = None
    front: Array | None = None
    unit: float | None = None  # in metres
    landmarks: Array | None = None
    flip_v: bool | None = None
    normal_convention: str | None = None
    colour_space: ColourSpace | None = None
    maps: Mapping[TextureKind, str] = dataclasses.field(default_factory=dict)  # an empty name disables a texture
    lenient: bool = False  # not a key: the sidebar sets it to load a mesh without a face, with a warning


def parse_landmarks(value: Any) -> Array:
    """Return `value` as (5, 3) points. Raises ValueError unless they are finite and not close to collinear."""
    points = np.array(value, float)
    if points.shape != (5, 3) or not np.isfinite(points).all():
        raise ValueError(value)
    singular_values = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    if singular_values[1] <= 0.1 * singular_values[0]:
        raise ValueError(value)
    return points


def _parse_identity(value: Any) -> str:
    return str(value) if type(value) is int else parse_text(value)


def _parse_axis(value: Any) -> Array:
    name = parse_text(value).lower().removeprefix("+")
    axis = np.eye(3)[["x", "y", "z"].index(name.removeprefix("-"))]
    return -axis if name.startswith("-") else axis


def _parse_unit(value: Any) -> float:
    if isinstance(value, str):
        return UNIT_LENGTHS_M[parse_text(value).lower()]
    if isinstance(value, bool) or not 1e-12 < value < 1e12:
        raise ValueError(value)
    return float(value)


def _parse_maps(value: Any) -> dict[str, str]:
    if not all(isinstance(name, str) for name in value.values()):
        raise ValueError(value)
    return {parse_choice(get_args(TextureKind), kind): name for kind, name in value.items()}


_KEY_PARSERS: KeyParsers = {
    "identity": (_parse_identity, "a name"),
    "mesh": (parse_text, "a file name"),
    "up": (_parse_axis, 'an axis such as "+y" or "-z"'),
    "front": (_parse_axis, 'an axis such as "+y" or "-z"'),
    "unit": (_parse_unit, f"a length in metres, or one of {', '.join(UNIT_LENGTHS_M)}"),
    "landmarks": (parse_landmarks, "five [x, y, z] points: both eyes, the nose tip and both mouth corners"),
    "flip_v": (parse_boolean, "true or false"),
    "normal_convention": (partial(parse_choice, _NORMAL_CONVENTIONS), f"one of {', '.join(_NORMAL_CONVENTIONS)}"),
    "colour_space": (partial(parse_choice, get_args(ColourSpace)), " or ".join(get_args(ColourSpace))),
    "maps": (_parse_maps, f"a table of file names with the keys {', '.join(get_args(TextureKind))}"),
}


def read_overrides(path: Path | None, sandbox: PathSandbox) -> Overrides:
    """Read a `head.toml`, or return no overrides if `path` is None.

    Raises:
        InputError: The file is outside `sandbox`, is not TOML, or has an unknown key or an invalid value.
    """
    if path is None:
        return Overrides()
    values = read_override_values(path, sandbox, _KEY_PARSERS)
    if "up" in values and "front" in values and values["up"] @ values["front"]:
        raise InputError(f"{path}: up and front are the same axis. Change one of them.")
    return Overrides(path, **values)


def get_mesh_overrides_path(mesh_path: Path) -> Path:
    """Return the path of the overrides that apply to only `mesh_path`, in a directory of several meshes."""
    return mesh_path.with_name(f"{mesh_path.stem}.{OVERRIDES_FILE_NAME}")
