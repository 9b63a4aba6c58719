"""Location of a head's texture files: from its overrides, then from its materials, then by file name."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path

from nirvis.errors import InputError
from nirvis.heads.head import MaterialType
from nirvis.io.paths import PathSandbox, fold_name, parse_portable_path

from . import naming
from .report import ImportReport
from .submesh import Material, Texture, TextureKind, TextureSampling

FIRST_TILE = 1001

# The first kind with a token in the name applies, so "specNormals" is a normal map and "specAlbedo" a specular map.
KIND_TOKENS: dict[TextureKind | None, frozenset[str]] = {
    None: naming.parse_token_set(
        "occlusion ao cavity curvature depth sss subsurface scatter translucency transmission thickness emissive "
        "emission env envmap micro orm"
    ),
    "normal": naming.parse_token_set("normal normals normalmap nrm nor norm nml nmap tangent"),
    "gloss": naming.parse_token_set("gloss glossiness glossy smoothness"),
    "roughness": naming.parse_token_set("rough roughness rgh"),
    "specular": naming.parse_token_set("spec specular specularity reflection refl"),
    "bump": naming.parse_token_set("bump height disp displacement"),
    "opacity": naming.parse_token_set("opacity alpha transparency"),
    "diffuse": naming.parse_token_set("albedo diffuse diff dif col color colour basecolor basecolour"),
}
# These exclude an image, unless its name also has one of the tokens above.
_NON_TEXTURE_TOKENS = naming.parse_token_set(
    "mask masks vis preview thumb thumbnail render rendered input inputs photo metallic metalness landmarks kpt"
)
_DIFFUSE_HINT_TOKENS = naming.parse_token_set("tex texture uv skin material base")
_KIND_SUFFIXES: dict[str, TextureKind] = {
    "n": "normal",
    "nm": "normal",
    "s": "specular",
    "r": "roughness",
    "d": "diffuse",
}
_SHADER_INPUTS = {"gloss": "roughness", "bump": "normal"}  # for the other kinds, the input has the same name
_TILE_PATTERN = re.compile(r"<UDIM>|<UVTILE>|%\(UDIM\)d|(?<![^\W_])(?:10(?!24)\d\d|u\d+_v\d+)(?=\.\w+$)", re.IGNORECASE)


class Confidence(IntEnum):
    """The evidence that an image is a texture of some kind."""

    NEARBY = 0  # it is only near the mesh
    HINTED = 1  # its name has a token such as "tex"
    NAME_MATCH = 2  # it is named like the mesh, or has a suffix such as "_n"
    DECLARED = 3  # a material refers to it, or its name states its kind
    OVERRIDE = 4  # head.toml refers to it


@dataclasses.dataclass(frozen=True)
class TextureFile:
    path: Path  # if `data` is given, the file that embeds the image
    name: str
    data: bytes | None = dataclasses.field(default=None, repr=False)
    sampling: TextureSampling = dataclasses.field(default_factory=TextureSampling)
    confidence: Confidence = Confidence.DECLARED


@dataclasses.dataclass(frozen=True, eq=False)
class TextureFinder:
    mesh_path: Path
    image_paths: list[Path]  # the candidates for a search by name
    sandbox: PathSandbox
    skin_overrides: Mapping[TextureKind, Texture]
    tiles: frozenset[int] = frozenset({FIRST_TILE})  # the UDIM tiles that the mesh uses

    def find_textures(
        self, material: Material, material_type: MaterialType, tile: int, report: ImportReport
    ) -> dict[TextureKind, TextureFile]:
        """Return the textures of `material` on one UDIM tile.

        Raises:
            InputError: A diffuse texture, or any texture in the overrides, is referred to but missing.
        """
        overrides = self.skin_overrides if material_type is MaterialType.SKIN else {}
        assigned_inputs = set(map(_get_shader_input, overrides))
        references = {
            kind: texture
            for kind, texture in material.textures.items()
            if _get_shader_input(kind) not in assigned_inputs
        }
        files: dict[TextureKind, TextureFile] = {}
        for kind, texture in {**references, **overrides}.items():
            if not texture.name:
                assigned_inputs.add(_get_shader_input(kind))
            elif file := self._resolve_texture(texture, tile):
                files[kind] = dataclasses.replace(file, confidence=Confidence.OVERRIDE) if kind in overrides else file
            else:
                name = self._substitute_tile(texture.name, tile)
                message = f'{texture.referrer} refers to the {kind} texture "{name}", which is missing'
                if kind == "diffuse" or kind in overrides:
                    raise InputError(
                        f"{message} from {self.mesh_path.parent}. Add it, or set maps.{kind} in head.toml."
                    )
                report.warnings.append(f"{message}.")

        assigned_inputs.update(map(_get_shader_input, files))
        used_paths = {file.path for file in files.values()}
        for kind, file in self._search_by_name(material, material_type, tile).items():
            if _get_shader_input(kind) not in assigned_inputs and file.path not in used_paths:
                files[kind] = file
        if material_type not in (MaterialType.HAIR, MaterialType.EYE):
            files.pop("opacity", None)
        elif "diffuse" in files and "opacity" not in files:  # the alpha channel, without the colour's gain
            sampling = dataclasses.replace(
                files["diffuse"].sampling, gain=TextureSampling.gain, bias=TextureSampling.bias
            )
            files["opacity"] = dataclasses.replace(files["diffuse"], sampling=sampling)
        return files

    def _resolve_texture(self, texture: Texture, tile: int) -> TextureFile | None:
        if texture.data is not None:
            return TextureFile(texture.referrer, parse_portable_path(texture.name).name, texture.data, texture.sampling)
        for reference in dict.fromkeys([self._substitute_tile(texture.name, tile), texture.name]):
            expected = parse_portable_path(reference)
            # The image may have been moved, or converted to another format.
            same_name = (path for path in self.image_paths if fold_name(path.name) == fold_name(expected.name))
            same_stem = (path for path in self.image_paths if fold_name(path.stem) == fold_name(expected.stem))
            path = self.sandbox.resolve_reference(reference, texture.referrer.parent)
            if path := path or next(same_name, None) or next(same_stem, None):
                return TextureFile(path, path.name, sampling=texture.sampling)
        return None

    def _substitute_tile(self, name: str, tile: int) -> str:
        """Return the file name of `tile`. A number that is not a tile of the mesh, or is in its name, is kept."""
        tiles = {*self.tiles, FIRST_TILE}
        tile_names = {*map(str, tiles), *map(_format_uv_tile, tiles)}

        def replace_match(match: re.Match[str]) -> str:
            text = match[0].lower()
            if (text[0] not in "<%" and text not in tile_names) or text in self.mesh_path.stem:
                return match[0]
            return _format_uv_tile(tile) if "v" in text else str(tile)

        return _TILE_PATTERN.sub(replace_match, name)

    def _search_by_name(
        self, material: Material, material_type: MaterialType, tile: int
    ) -> dict[TextureKind, TextureFile]:
        mesh_tokens = set(naming.tokenize_name(self.mesh_path.stem))
        material_tokens = set(naming.tokenize_name(material.name))
        candidates = []
        for path in self.image_paths:
            all_tokens = naming.tokenize_name(_TILE_PATTERN.sub("", path.name).rpartition(".")[0])
            tokens = [token for token in all_tokens if token not in mesh_tokens]
            directory_name = path.parent.name if path.parent != self.mesh_path.parent else ""
            named_type = naming.infer_material_type(" ".join(tokens)) or naming.infer_material_type(directory_name)
            is_other_tile = self._substitute_tile(path.name, tile) != path.name
            if (named_type or MaterialType.SKIN) is not material_type or is_other_tile or "shape" in tokens:
                continue
            kind, confidence = _infer_texture_kind(tokens, directory_name)
            if kind:
                rank = (
                    confidence,
                    str(tile) in path.name,
                    len(material_tokens.intersection(tokens)),
                    len(mesh_tokens.intersection(all_tokens)),
                    "body" not in tokens,
                    not {"spec", "specular", "tangent"}.isdisjoint(tokens),  # these normals have the finest detail
                    "bump" in tokens,
                    -len(tokens),
                    str(path),
                )
                candidates.append((rank, kind, TextureFile(path, path.name, confidence=confidence)))
        return {kind: file for _, kind, file in sorted(candidates)}  # the last of each kind has the highest rank


def _infer_texture_kind(tokens: Sequence[str], directory_name: str) -> tuple[TextureKind | None, Confidence]:
    for name_tokens in (tokens, naming.tokenize_name(directory_name)):
        for kind, kind_tokens in KIND_TOKENS.items():
            if kind_tokens.intersection(name_tokens):
                return kind, Confidence.DECLARED
    if _NON_TEXTURE_TOKENS.intersection(tokens):
        return None, Confidence.DECLARED
    if not tokens:
        return "diffuse", Confidence.NAME_MATCH
    if tokens[-1] in _KIND_SUFFIXES:
        return _KIND_SUFFIXES[tokens[-1]], Confidence.NAME_MATCH
    return "diffuse", Confidence.HINTED if _DIFFUSE_HINT_TOKENS.intersection(tokens) else Confidence.NEARBY


def _format_uv_tile(tile: int) -> str:
    row, column = divmod(tile - FIRST_TILE, 10)
    return f"u{column + 1}_v{row + 1}"


def _get_shader_input(kind: TextureKind) -> str:
    return _SHADER_INPUTS.get(kind, kind)
