"""Grouping of mesh files into people, by name, and selection of one version of each person."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path

from . import naming

# In order of preference, for a head that exists in several formats.
MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".fbx", ".usdz", ".usdc", ".usda", ".usd", ".blend", ".ply")

_FULL_HEAD_TOKENS = naming.EXPRESSION_TOKENS | {"head", "face", "bust", "with", "without", "no"}
_PART_FILE_TOKENS = naming.PART_TOKENS - {"iris", "top"}  # these two are also names of people
_SECONDARY_TOKENS = naming.parse_token_set("detail raw low lo lowpoly lowres coarse copy")


@dataclasses.dataclass(frozen=True)
class HeadEntry:
    """The files of one head."""

    mesh_path: Path  # for a saved head, its JSON file
    person: str = ""  # the part of the file name that identifies the person
    overrides_path: Path | None = None
    part_paths: tuple[Path, ...] = ()  # eyeballs, teeth and hair in separate files
    unused_paths: tuple[Path, ...] = ()  # other versions of this person
    shares_directory: bool = False  # with the meshes of other people

    @property
    def version_paths(self) -> tuple[Path, ...]:
        return self.mesh_path, *self.unused_paths


def group_meshes(overrides_paths: Mapping[Path, Path | None], folded_file_names: Collection[str]) -> list[HeadEntry]:
    """Return one entry for each person in a directory.

    Args:
        overrides_paths: For each mesh in the directory, the path of its overrides.
        folded_file_names: `fold_name` of every file in the directory.
    """
    persons = _extract_persons([path.stem for path in overrides_paths], folded_file_names)
    heads: dict[tuple[str, ...], list[HeadEntry]] = defaultdict(list)
    parts: dict[tuple[str, ...], list[HeadEntry]] = defaultdict(list)
    for (path, overrides_path), person in zip(overrides_paths.items(), persons, strict=True):
        entry, tokens = HeadEntry(path, person, overrides_path), set(naming.tokenize_name(path.name))
        if tokens & _PART_FILE_TOKENS and not tokens & _FULL_HEAD_TOKENS:
            owner = naming.remove_tokens(person, naming.PART_TOKENS | naming.SIDE_TOKENS)
            parts[naming.tokenize_name(owner)].append(entry)
        else:
            heads[naming.tokenize_name(person)].append(entry)
    # A part that belongs to no head is treated as a head.
    for owner_key in [key for key in parts if not (key in heads if key else heads)]:
        for entry in parts.pop(owner_key):
            heads[naming.tokenize_name(entry.person)].append(entry)
    entries = []
    for key, versions in heads.items():
        part_entries = parts[key] + (parts[()] if len(heads) == 1 else [])
        part_paths = tuple({part.mesh_path.stem: part.mesh_path for part in part_entries}.values())
        _, entry = select_preferred_version([(version.person, version) for version in versions])
        entries.append(dataclasses.replace(entry, part_paths=part_paths, shares_directory=len(heads) > 1))
    return entries


def select_preferred_version(versions: list[tuple[str, HeadEntry]]) -> tuple[str, HeadEntry]:
    """Return the preferred (label, entry) pair, with the meshes of the others added to its `unused_paths`."""
    if len(versions) == 1:
        return versions[0]
    (label, preferred), *others = sorted(versions, key=lambda version: _rank_version(version[1].mesh_path))
    unused_paths = [path for _, entry in others for path in entry.version_paths]
    return label, dataclasses.replace(preferred, unused_paths=(*preferred.unused_paths, *unused_paths))


def _extract_persons(stems: list[str], folded_file_names: Collection[str]) -> list[str]:
    if "diffusemap_0.png" in folded_file_names:  # NextFace numbers the photos of one person
        stems = [re.sub(r"^mesh\d+$", "mesh", stem) for stem in stems]
    # FaceScape numbers expressions ("1_neutral", "2_smile"); other tools number people ("1_neutral", "2_neutral").
    matches = filter(None, (re.fullmatch(r"([1-9]\d?)_(\D+)", stem) for stem in stems))
    pairs = {match.groups() for match in matches if naming.EXPRESSION_TOKENS & set(naming.tokenize_name(match[2]))}
    if len({number for number, _ in pairs}) == len({expression for _, expression in pairs}) == len(pairs):
        stems = ["" if tuple(stem.split("_", 1)) in pairs else stem for stem in stems]
    return [naming.extract_person_from_file(stem) for stem in stems]


def _rank_version(path: Path) -> tuple:
    """Return a sort key: neutral first, then the last stage of a fit, then the base mesh, which has the texture."""
    stem_tokens = naming.tokenize_name(path.stem)
    tokens = {*stem_tokens, *naming.tokenize_name(path.parent.name)}
    stages = (int(number) for token, number in pairwise(stem_tokens) if token in ("stage", "v") and number.isdigit())
    is_expression = bool(tokens & ((naming.EXPRESSION_TOKENS - {"neutral"}) | naming.POINT_SET_TOKENS))
    is_neutral = bool(tokens & naming.NEUTRAL_TOKENS)
    is_secondary = bool(tokens & _SECONDARY_TOKENS) or {"hrn", "high"} <= tokens
    format_rank = MESH_SUFFIXES.index(path.suffix.lower()) if path.suffix.lower() in MESH_SUFFIXES else 0
    return is_expression, -next(stages, 0), not is_neutral, is_secondary, format_rank, len(stem_tokens), str(path)
