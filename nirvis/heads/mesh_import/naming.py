"""Tokenization and classification of the names of files, directories, objects and materials."""

import functools
import re
import unicodedata
from itertools import pairwise

from nirvis.heads.head import MaterialType


def parse_token_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEUTRAL_TOKENS = parse_token_set("neutral id identity rest base canonical")
EXPRESSION_TOKENS = parse_token_set(
    "neutral exp expr expression expressions posed unposed smile smiling happy happiness sad sadness angry anger "
    "surprise surprised fear disgust disgusted contempt frown frowning laugh laughing grin blink wink squint pucker "
    "kiss scream talking open opened closed stretch dimpler raiser puckerer funneler blowing jaw mouth lip chin cheek"
)
POINT_SET_TOKENS = parse_token_set("points pointcloud cloud landmarks lmk lmks kpt")  # saved as meshes by some tools
_FORMAT_TOKENS = parse_token_set("obj ply glb gltf fbx usd usda usdc usdz blend blender")
_QUALITY_TOKENS = parse_token_set(
    "lod v ver version stage level subd sub div high low mid medium hi lo poly res hires lowres highres highpoly "
    "lowpoly detail detailed coarse fine dense final raw clean cleaned decimated retopo registered reg aligned "
    "textured copy"
)
_GENERIC_NOUNS = parse_token_set(
    "head face mesh meshes model models scan bust geometry geo source export exports output result generic"
)
_VERSION_TOKENS = EXPRESSION_TOKENS | _FORMAT_TOKENS | _QUALITY_TOKENS | _GENERIC_NOUNS
_FILE_VERSION_TOKENS = (
    _VERSION_TOKENS
    | NEUTRAL_TOKENS
    | POINT_SET_TOKENS
    | parse_token_set("hrn recon reconstruction shape with without no")
)
_NUMBERED_TOKENS = parse_token_set("lod v ver version stage level subd sub div exp expr expression smile copy")
_EXPRESSION_MODIFIERS = parse_token_set("eye eyes brow brows left right lower forward roll up down wide")
_POSSIBLE_PERSON_NAMES = parse_token_set("chin lip")

# Real-time heads cover the eyes with transparent shells, which require the shaders of their own engine.
_SHELL_TOKENS = parse_token_set(
    "cornea occlusion lacrimal tear tearline eyeblend eyeshell eyeedge eyewet meniscus saliva cartilage"
)
LASH_AND_BROW_TOKENS = parse_token_set("lash lashes eyelash eyelashes brow brows eyebrow eyebrows")
_MATERIAL_TYPE_TOKENS = {
    MaterialType.LENS: parse_token_set("lens lenses"),
    MaterialType.GLASSES: parse_token_set("glasses eyeglasses spectacles sunglasses"),
    MaterialType.HAIR: LASH_AND_BROW_TOKENS | parse_token_set("hair hairs beard moustache mustache"),
    MaterialType.TEETH: parse_token_set("teeth tooth gum gums tongue"),
    MaterialType.EYE: parse_token_set("eye eyes eyeball eyeballs sclera iris pupil"),
    MaterialType.CLOTHES: parse_token_set(
        "cloth clothes clothing shirt tshirt jacket collar top sweater hat cap scarf"
    ),
}
PART_TOKENS = frozenset().union(*_MATERIAL_TYPE_TOKENS.values()) | _SHELL_TOKENS | {"ball"}
SIDE_TOKENS = parse_token_set("l r left right upper lower")
_TOKEN_PATTERN = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")


@functools.lru_cache(maxsize=4096)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split `name` into lower-case words and numbers: "specAlbedo_2" gives ("spec", "albedo", "2")."""
    return tuple(token.casefold() for token in _TOKEN_PATTERN.findall(unicodedata.normalize("NFC", name)))


def remove_tokens(name: str, excluded: frozenset[str]) -> str:
    """Return `name` without the `excluded` tokens and their counters, keeping the spelling of the remainder."""
    name = unicodedata.normalize("NFC", name)
    tokens = tokenize_name(name)
    if excluded.isdisjoint(tokens):
        return name
    if set(tokens) & ((EXPRESSION_TOKENS - _POSSIBLE_PERSON_NAMES) | {"with", "no"}):
        excluded |= _EXPRESSION_MODIFIERS
    else:
        excluded -= _POSSIBLE_PERSON_NAMES
    spans = [match.span() for match in _TOKEN_PATTERN.finditer(name)]
    remainder = ""
    for index, token in enumerate(tokens):
        previous_token, next_token = ("", *tokens)[index], (*tokens, "")[index + 1]
        is_adjacent = index > 0 and spans[index - 1][1] == spans[index][0]
        follows_numbered_token = token.isdigit() and previous_token in _NUMBERED_TOKENS & excluded
        is_counter = follows_numbered_token and (is_adjacent or previous_token in _QUALITY_TOKENS)
        is_id_prefix = token in _GENERIC_NOUNS and next_token.isdigit() and not remainder  # as in "head_001"
        if is_id_prefix or not (token in excluded or is_counter):
            start = spans[index - 1][1] if remainder else spans[index][0]
            remainder += name[start : spans[index][1]]
    return remainder


def extract_person_from_file(stem: str) -> str:
    """Return the part of a file name that identifies the person. It is empty for a stem such as "stage3_mesh_exp"."""
    return remove_tokens(stem, _FILE_VERSION_TOKENS)


def extract_person_from_directory(name: str) -> str:
    """Return the part of a directory name that identifies the person. It is empty for "models_reg" or "OBJ"."""
    return remove_tokens(name, EXPRESSION_TOKENS) if remove_tokens(name, _VERSION_TOKENS) else ""


def infer_material_type(name: str) -> MaterialType | None:
    tokens = set(tokenize_name(name))
    return next((material_type for material_type, known in _MATERIAL_TYPE_TOKENS.items() if tokens & known), None)


def is_shell_name(name: str) -> bool:
    tokens = tokenize_name(name)
    return not _SHELL_TOKENS.isdisjoint({*tokens, *map("".join, pairwise(tokens))})
