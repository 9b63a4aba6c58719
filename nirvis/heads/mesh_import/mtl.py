"""Wavefront MTL reader, with the PBR extension's `Pr`, `map_Pr` and `norm`."""

import codecs
import math
import os
import re
from collections import defaultdict
from pathlib import Path

from nirvis.errors import InputError
from nirvis.io.paths import PathSandbox, fold_name

from .submesh import Material, Texture, TextureKind, TextureSampling

# If several statements give one kind of texture, the last in this table is used.
_TEXTURE_STATEMENTS: dict[str, TextureKind] = {
    "map_kd": "diffuse",
    "map_ks": "specular",
    "map_ns": "roughness",
    "map_pr": "roughness",
    "map_d": "opacity",
    "norm": "normal",
    "map_kn": "normal",
    "map_bump": "bump",
    "bump": "bump",
    "disp": "bump",
    "map_disp": "bump",
}
_IGNORED_PROPERTIES = {"ke": "emission", "pm": "metallic", "ps": "sheen", "pc": "coat", "aniso": "anisotropy"}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPTION_PATTERN = re.compile(
    rf"-([ost]|mm) +({_NUMBER}(?: +{_NUMBER}){{0,2}}) +(?=\S)|-([a-z]{{2,}}) +(\S+) +(?=\S)", re.IGNORECASE
)
_CHANNEL_INDICES = {"r": 0, "g": 1, "b": 2, "m": 3}
_MAX_FILE_BYTES = 2**24


def normalize_whitespace(data: bytes) -> bytes:
    """Return OBJ or MTL text in which LF precedes every line, without tabs, indentation or continuation lines."""
    text = b"\n" + data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\t", b" ")
    return re.sub(rb"\n +", b"\n", re.sub(rb"\\\n(?= *-?\d)", b" ", text))


def find_material_files(obj_path: Path, library_names: list[str], sandbox: PathSandbox) -> list[Path]:
    """Return the files that the `mtllib` arguments `library_names` name, or else the file named after `obj_path`."""
    split_names = [name for library_name in library_names for name in library_name.split()]
    for names in (library_names, split_names, [f"{obj_path.stem}.mtl", f"{obj_path.name}.mtl"]):
        if paths := [
            path for name in dict.fromkeys(names) if (path := sandbox.resolve_reference(name, obj_path.parent))
        ]:
            return [path for path in paths if path.stat().st_size < _MAX_FILE_BYTES]
    return []


def read_materials(obj_path: Path, library_names: list[str], sandbox: PathSandbox) -> dict[str, Material]:
    """Return the materials of an OBJ file, keyed by `fold_name` of their names.

    Raises:
        InputError: A material file is not 8-bit text.
    """
    materials: dict[str, Material] = {}
    for path in find_material_files(obj_path, library_names, sandbox):
        data = path.read_bytes()
        if b"\0" in data.rstrip(b"\0"):
            raise InputError(f"{path} is UTF-16 or binary. Save it as UTF-8 text.")
        statements: dict[str, dict[str, str]] = defaultdict(dict)
        name = ""
        for line in os.fsdecode(normalize_whitespace(data)).split("\n"):
            keyword, _, argument = line.partition(" # ")[0].strip().partition(" ")
            if keyword.lower() == "newmtl":
                name = argument.strip()
            if argument and not keyword.startswith("#"):
                statements[name][keyword.lower()] = argument.strip()
        materials |= {fold_name(name): _parse_material(name, values, path) for name, values in statements.items()}
    return materials


def _parse_material(name: str, statements: dict[str, str], path: Path) -> Material:
    textures: dict[TextureKind, Texture] = {}
    unsupported: list[str] = []
    for keyword, kind in _TEXTURE_STATEMENTS.items():
        if keyword in statements:
            options, file_name = _split_options(statements[keyword])
            textures[kind] = Texture(file_name, path, sampling=_parse_sampling(options, kind, unsupported))
            if any(_parse_numbers(options.get("t", ""), unsupported)):
                unsupported.append(f"the turbulence (-t) of {keyword}")

    diffuse = statements.get("kd", "")
    colour = _parse_numbers(diffuse, unsupported)
    # Exporters write an arbitrary grey Kd beside map_Kd, and Blender and Maya do not multiply the two.
    if "diffuse" in textures and colour and max(colour) - min(colour) > 0.01:
        unsupported.append(f"the tint Kd {diffuse} of map_Kd")
    opacity = _parse_numbers(statements.get("d", "").removeprefix("-halo"), unsupported)
    roughness = _parse_numbers(statements.get("pr", ""), unsupported)
    ignored = [
        label
        for keyword, label in _IGNORED_PROPERTIES.items()
        if f"map_{keyword}" in statements or re.search("[1-9]", statements.get(keyword, ""))
    ]
    return Material(
        name,
        textures,
        colour=(colour * 3)[:3] if len(colour) == 1 or len(colour) >= 3 else None,
        is_transparent=bool(opacity) and 0 < opacity[0] < 0.5,  # some tools write 0 for opaque
        roughness=roughness[0] if roughness else None,
        ignored_properties=tuple(ignored),
        unsupported_features=tuple(unsupported),
    )


def _split_options(argument: str) -> tuple[dict[str, str], str]:
    """Split the argument of a texture statement into its options and its file name, which may contain spaces."""
    options = {}
    while match := _OPTION_PATTERN.match(argument):
        options[(match[1] or match[3]).lower()] = match[2] or match[4]
        argument = argument[match.end() :]
    if match := re.fullmatch(rf"(.+?) +-bm +({_NUMBER})", argument):  # some exporters append this option
        argument, options["bm"] = match.groups()
    return options, argument


def _parse_sampling(options: dict[str, str], kind: TextureKind, unsupported: list[str]) -> TextureSampling:
    def parse_option(name: str, *defaults: float) -> tuple[float, ...]:
        values = _parse_numbers(options.get(name, ""), unsupported)
        return (*values, *defaults[len(values) :])[: len(defaults)]

    (scale_u, scale_v), (offset_u, offset_v) = parse_option("s", 1, 1), parse_option("o", 0, 0)
    bias, gain = parse_option("mm", 0, 1)
    if kind in ("normal", "bump"):
        bias, gain = 0, gain * parse_option("bm", 1)[0]
    return TextureSampling(
        channel=_CHANNEL_INDICES.get(options.get("imfchan", "").lower()),
        gain=(gain, gain, gain),
        bias=(bias, bias, bias),
        uv_transform=((scale_u, 0, offset_u), (0, scale_v, offset_v)),
        is_clamped=options.get("clamp", "").lower() == "on",
    )


def _parse_numbers(text: str, unsupported: list[str]) -> tuple[float, ...]:
    """Return the numbers in `text`. If it contains anything else, return none and describe it in `unsupported`."""
    # Exporters in some locales write decimal commas.
    tokens = [token.rstrip(",").replace(",", ".") for token in text.partition("#")[0].split()]
    if all(re.fullmatch(_NUMBER, token) and math.isfinite(float(token)) for token in tokens):
        return tuple(map(float, tokens))
    unsupported.append(f"the non-numeric value {text!r:.60}")
    return ()
