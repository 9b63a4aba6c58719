"""Loading of one part's texture files as the fields of `MaterialTextures`."""

import dataclasses
import functools
import re
from collections.abc import Callable

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.raster import rasterize_uvs
from nirvis.geometry.uv import compute_texel_size_mm
from nirvis.heads.face import select_face_triangles
from nirvis.heads.head import Array, MaterialTextures, Mesh, make_constant_texture
from nirvis.io.images import convert_to_float, encode_srgb
from nirvis.io.paths import PathSandbox

from . import texture_conventions
from .colour_encoding import COLOUR_ENCODINGS, ColourEncoding, read_colour_encoding
from .face_masks import FaceMasks, FaceView
from .naming import tokenize_name
from .normal_maps import convert_to_tangent_normals
from .overrides import Overrides
from .report import ImportReport
from .submesh import ColourSpace, TextureKind
from .texture_arrays import get_channel, get_rgb, halve_image, map_values, pad_islands
from .texture_decoding import decode_texture, describe_texture, read_texture_data
from .texture_search import KIND_TOKENS, Confidence, TextureFile
from .uv_transforms import warp_texture

PLAUSIBLE_SKIN_SPECULAR = (0.12, 0.7)
_MIN_SIDE, _MAX_FACE_SIDE, _MAX_OTHER_SIDE = 1024, 8192, 2048
_NEXTFACE_PATTERN = re.compile(r"(specular|roughness)Map_\d+\.png")  # NextFace encodes every texture with gamma 2.2

type _LoadResult = tuple[Array | None, str]  # a texture, and a description of any conversion


@dataclasses.dataclass(eq=False)
class TextureContext:
    """The state that the parts of one head share."""

    masks: FaceMasks
    overrides: Overrides
    sandbox: PathSandbox
    texel_mm: float | None
    report: ImportReport
    # Overrides, or what was detected on the face, which is loaded first.
    flip_v: bool | None
    vertex_colour_space: ColourSpace | None


class TextureLoader:
    """Loads the textures of one part. Afterwards, `mesh` has the V direction that they require."""

    def __init__(self, context: TextureContext, mesh: Mesh, files: dict[TextureKind, TextureFile], is_face: bool):
        self.mesh = _flip_v(mesh) if context.flip_v else mesh
        self._context, self._files, self._is_face = context, files, is_face
        self._island_masks: dict[tuple[int, int], Array] = {}  # by texture size

    def load_textures(self, label: str) -> dict[str, Array]:
        """Return the fields of `MaterialTextures` that the files provide. `label` names the part in the report.

        Raises:
            InputError: The diffuse texture, or a texture in the overrides, is invalid. Others only cause a warning.
        """
        loaders: list[tuple[str, TextureKind, Callable[[TextureFile], _LoadResult]]] = [
            ("diffuse", "diffuse", self._load_diffuse),
            ("normal", "normal", self._load_normal),
            ("normal", "bump", self._load_normal),
            ("specular", "specular", self._load_specular),
            ("roughness", "roughness", functools.partial(self._load_roughness, is_declared_gloss=False)),
            ("roughness", "gloss", functools.partial(self._load_roughness, is_declared_gloss=True)),
            ("opacity", "opacity", self._load_opacity),
        ]
        report = self._context.report
        textures: dict[str, Array] = {}
        for field, kind, load_texture in loaders:
            if not (file := self._files.get(kind)):
                continue
            if field in textures:
                report.notes.append(f"{label}, {kind}: {file.name} is unused, because there is a {field} texture.")
                continue
            try:
                image, conversion = load_texture(file)
            except InputError as error:
                if file.confidence >= (Confidence.HINTED if kind == "diffuse" else Confidence.OVERRIDE):
                    raise
                report.warnings.append(f"A {kind} texture was not used. {error}")
                continue
            if image is not None:
                textures[field] = image
                report.notes.append(f"{label}, {field}: {file.name}{f' ({conversion})' if conversion else ''}.")
        return textures

    @functools.cached_property
    def _face_view(self) -> FaceView | None:
        """The front view of the part, if it covers enough of the face to detect conventions on."""
        view = FaceView.from_mesh(self.mesh) if self._is_face else None
        return view if view and view.raster.coverage_mask.mean() > 0.3 else None

    @functools.cached_property
    def _min_side(self) -> float:
        """Halving stops at this side, so that a texture ends up smaller than twice this."""
        limit = (_MAX_FACE_SIDE if self._is_face else _MAX_OTHER_SIDE) / 2 + 1
        if self._context.texel_mm is None:
            return limit
        face_mask = select_face_triangles(self.mesh, self._context.masks.landmarks)
        extent_mm = compute_texel_size_mm(self.mesh, (1, 1), face_mask if face_mask.any() else slice(None)).max()
        return float(np.clip(extent_mm / self._context.texel_mm, _MIN_SIDE, limit))

    def _read_image(self, file: TextureFile, colour_data: bytes | None = None) -> Array:
        """Return the stored values of `file`. `colour_data` is its content, if it is a colour texture."""
        image = decode_texture(file, colour_data or read_texture_data(file, self._context.sandbox), self._min_side)
        image = warp_texture(image, file.sampling, 2 * (self._min_side - 1))
        self._match_to_face(file, image, is_colour=colour_data is not None)
        return image

    def _match_to_face(self, file: TextureFile, image: Array, *, is_colour: bool) -> None:
        """Detect the direction of V, and raise InputError if a guessed colour texture does not match the face."""
        context, view = self._context, self._face_view
        is_guess = is_colour and file.confidence < Confidence.DECLARED
        if view is None or not (context.flip_v is None or is_guess):
            return
        thumbnail = convert_to_float(get_rgb(halve_image(image, 512)))
        if is_colour and image.dtype.kind == "f":
            thumbnail = encode_srgb(thumbnail)
        scores = [
            texture_conventions.compute_match_score(thumbnail, view, context.masks, flip_v=flip_v, is_colour=is_colour)
            for flip_v in (False, True)
        ]
        # A preview or the source photo may be named like the mesh. Only a uniform colour need not match the face.
        has_name_evidence = file.confidence > Confidence.NEARBY
        is_uniform = has_name_evidence and view.sample_texture(thumbnail).std(axis=0).max() < 0.06
        min_score = texture_conventions.MIN_MATCH_SCORE * (1 if has_name_evidence else 2)
        if is_guess and max(scores) < min_score and not is_uniform:
            raise InputError(
                f"{file.path} does not match the face. If it is the colour texture, set maps.diffuse in head.toml."
            )
        if context.flip_v is None:
            context.flip_v = texture_conventions.is_v_flipped(*scores)
            if context.flip_v:
                context.report.notes.append("The mesh's V axis was opposite to the textures', and was flipped.")
                self.mesh = _flip_v(self.mesh)
                del self._face_view

    def _pad_background(self, image: Array) -> Array:
        """Pad the UV islands if the rest of `image` is black or white, which filtering would bleed into the seams."""
        shape = image.shape[0], image.shape[1]
        if max(shape) > _MAX_OTHER_SIDE:
            return image
        if shape not in self._island_masks:
            self._island_masks[shape] = rasterize_uvs(self.mesh.uvs, shape).coverage_mask
        island_mask = self._island_masks[shape]
        background = image[::4, ::4][~island_mask[::4, ::4]]
        if not background.size or np.mean((background < 0.004) | (background > 0.99)) < 0.5:
            return image
        eroded_mask = cv2.erode(island_mask.astype(np.uint8), np.ones((3, 3))) > 0
        return pad_islands(image, eroded_mask if eroded_mask.sum() > 0.9 * island_mask.sum() else island_mask)

    def _load_diffuse(self, file: TextureFile) -> _LoadResult:
        data = read_texture_data(file, self._context.sandbox)
        image = get_rgb(self._read_image(file, data))
        default_encoding = COLOUR_ENCODINGS["linear" if image.dtype.kind == "f" else "srgb"]
        encoding = self._get_declared_encoding(file, data) or default_encoding
        image = self._pad_background(encoding.decode_colours(image))
        return _apply_gain(image, file), "" if encoding is default_encoding else encoding.name

    def _get_declared_encoding(self, file: TextureFile, data: bytes) -> ColourEncoding | None:
        if colour_space := self._context.overrides.colour_space or file.sampling.colour_space:
            return COLOUR_ENCODINGS[colour_space]
        try:
            return read_colour_encoding(data)
        except ValueError as error:
            raise InputError(f"{describe_texture(file)}: {error}. Set colour_space in head.toml.") from None

    def _load_normal(self, file: TextureFile) -> _LoadResult:
        image = self._read_image(file)
        return convert_to_tangent_normals(image, self.mesh, file, self._context.overrides.normal_convention)

    def _load_scalar(self, file: TextureFile) -> Array:
        gamma = 2.2 if _NEXTFACE_PATTERN.fullmatch(file.name) else 1
        channel = get_channel(self._read_image(file), file.sampling.channel)
        return _apply_gain(self._pad_background(map_values(channel, lambda values: values.clip(0, 1) ** gamma)), file)

    def _load_specular(self, file: TextureFile) -> _LoadResult:
        """Tools disagree on the meaning of white, so a face with an implausible median is rescaled to the default."""
        image = self._load_scalar(file)
        if self._face_view is None or file.confidence is Confidence.OVERRIDE:
            return image, ""
        median = float(np.median(self._face_view.sample_texture(image)))
        if PLAUSIBLE_SKIN_SPECULAR[0] < median < PLAUSIBLE_SKIN_SPECULAR[1]:
            return image, ""
        image *= MaterialTextures(make_constant_texture(0)).specular / max(median, 0.01)
        return np.minimum(image, 1, out=image), "scaled to the level of skin"

    def _load_roughness(self, file: TextureFile, *, is_declared_gloss: bool) -> _LoadResult:
        image, is_gloss = self._load_scalar(file), is_declared_gloss
        if file.confidence is not Confidence.OVERRIDE and not file.sampling.changes_values:
            prior = _get_gloss_prior(file, is_declared_gloss)
            is_gloss = prior > 0
            if view := self._face_view:
                values = view.sample_texture(image)
                is_gloss = texture_conventions.is_gloss_texture(values, view, self._context.masks, prior)
        return (np.subtract(1, image, out=image), "gloss, inverted") if is_gloss else (image, "")

    def _load_opacity(self, file: TextureFile) -> _LoadResult:
        image = self._read_image(file)
        if image.ndim == 3 and image.shape[2] in (2, 4) and image[..., -1].min() < image.max():
            return _apply_gain(convert_to_float(image[..., -1].copy()), file), "alpha"
        if "diffuse" in self._files and file.name == self._files["diffuse"].name:
            return None, ""
        return _apply_gain(convert_to_float(get_channel(image, file.sampling.channel).copy()), file), ""


def _flip_v(mesh: Mesh) -> Mesh:
    return dataclasses.replace(mesh, uvs=mesh.uvs * np.array([1, -1], np.float32) + np.array([0, 1], np.float32))


def _apply_gain(image: Array, file: TextureFile) -> Array:
    """Apply the material's gain and bias to a float32 `image` in place, and clip it to [0, 1]."""
    sampling = file.sampling
    if sampling.changes_values:
        image *= sampling.gain if image.ndim == 3 else np.mean(sampling.gain)
        image += sampling.bias if image.ndim == 3 else np.mean(sampling.bias)
    return np.clip(image, 0, 1, out=image)


def _get_gloss_prior(file: TextureFile, is_declared_gloss: bool) -> float:
    """Return the evidence from names that `file` is gloss (positive) or roughness (negative)."""
    tokens = tokenize_name(file.name)
    names_gloss, names_roughness = (not KIND_TOKENS[kind].isdisjoint(tokens) for kind in ("gloss", "roughness"))
    if names_gloss != names_roughness:
        return 2.5 if names_gloss else -2.5
    if is_declared_gloss:
        return 1
    return -2.5 if file.sampling.channel else -0.5  # a packed channel implies glTF's convention
