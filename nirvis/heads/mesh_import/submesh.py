"""The data that mesh readers return: geometry and materials as a file stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nirvis.errors import InputError
from nirvis.heads.head import Array

TextureKind = Literal["diffuse", "specular", "roughness", "gloss", "normal", "bump", "opacity"]
ColourSpace = Literal["srgb", "linear"]
type RGB = tuple[float, float, float]
type UvTransform = tuple[RGB, RGB]  # a 2x3 affine matrix, with V up

IDENTITY_UV_TRANSFORM: UvTransform = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
MAX_VERTICES = 4_000_000
MAX_TRIANGLES = 2 * MAX_VERTICES


@dataclass(frozen=True)
class TextureSampling:
    """How a material samples an image: `bias + gain * image[uv_transform @ uv][channel]`, on linear values."""

    channel: int | None = None  # 3 is alpha
    gain: RGB = (1.0, 1.0, 1.0)  # for a normal or bump map, the factor on its slopes
    bias: RGB = (0.0, 0.0, 0.0)
    uv_transform: UvTransform = IDENTITY_UV_TRANSFORM
    is_clamped: bool = False  # outside [0, 1] the edge texels extend; otherwise the image repeats
    colour_space: ColourSpace | None = None  # None defers to the image file

    @property
    def changes_values(self) -> bool:
        return (self.gain, self.bias) != (TextureSampling.gain, TextureSampling.bias)


@dataclass(frozen=True)
class Texture:
    """A material's reference to an image."""

    name: str  # the path as written, possibly on another operating system; an empty name disables the texture
    referrer: Path  # the file that contains the reference
    data: bytes | None = field(default=None, repr=False)  # the encoded image, if `referrer` embeds it
    sampling: TextureSampling = TextureSampling()


@dataclass(frozen=True, eq=False)
class Material:
    """Constants are None where the file has no value, or has only its exporter's default."""

    name: str = ""
    textures: Mapping[TextureKind, Texture] = field(default_factory=dict)
    colour: tuple[float, ...] | None = None  # linear RGB
    is_transparent: bool = False
    roughness: float | None = None
    specular: float | None = None  # 1 reflects 8% at normal incidence
    vertex_colour_gain: RGB = (1.0, 1.0, 1.0)
    ignored_properties: tuple[str, ...] = ()  # properties that no head has, such as emission; reported as a note
    unsupported_features: tuple[str, ...] = ()  # features that would change a texture; reported as a warning


@dataclass(frozen=True, eq=False)
class Submesh:
    """The triangles of one object that share one material."""

    name: str
    vertices: Array  # (N, 3) in file coordinates; the submeshes of one object share this array
    triangles: Array  # (M, 3)
    uvs: Array | None = None  # (M, 3, 2)
    colours: Array | None = None  # (N, 3) from 0 to 1, encoded in `colour_space`
    material: Material = Material()
    colour_space: ColourSpace = "srgb"
    warnings: tuple[str, ...] = ()  # about the parts of the file that were not read


def validate_mesh_size(path: Path, vertex_count: int, triangle_count: int = 0) -> None:
    """Raise InputError if the mesh in `path` exceeds `MAX_VERTICES` or `MAX_TRIANGLES`."""
    if vertex_count > MAX_VERTICES or triangle_count > MAX_TRIANGLES:
        size = f"{vertex_count:,} vertices" if vertex_count > MAX_VERTICES else f"{triangle_count:,} triangles"
        limit = f"{MAX_VERTICES:,} vertices and {MAX_TRIANGLES:,} triangles"
        raise InputError(f"{path} has {size}, and the limit is {limit}. Decimate it first.")
