"""A person's `head.toml`, whose keys replace what reconstruction would estimate from their photos."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from nirvis.errors import InputError
from nirvis.heads.override_files import KeyParsers, parse_boolean, parse_choice, parse_text, read_override_values
from nirvis.heads.procedural.hair_density import BEARD_LENGTHS_MM
from nirvis.heads.procedural.hair_styles import HAIR_STYLE_NAMES
from nirvis.heads.procedural.pigments import HAIR_COLORS, IRIS_COLORS, RGB, WHITE_HAIR_RGB, compute_skin_albedo, to_rgb
from nirvis.heads.procedural.traits import Traits
from nirvis.io.images import decode_srgb
from nirvis.io.paths import PathSandbox, fold_name

# A melanin amount within each class of `classify_skin_tone`.
_SKIN_MELANIN = {"very light": 0.02, "light": 0.25, "intermediate": 0.5, "tan": 0.75, "brown": 1.3, "dark": 2.4}
SKIN_COLORS = {name: to_rgb(compute_skin_albedo(melanin, 0.1)) for name, melanin in _SKIN_MELANIN.items()}
_HAIR_COLORS = HAIR_COLORS | {"grey": (0.25, 0.24, 0.23), "white": to_rgb(WHITE_HAIR_RGB)}
_MIN_ALBEDO, _MAX_ALBEDO = 0.005, 0.85


@dataclass(frozen=True)
class PersonOverrides:
    """The keys of the file, described in docs/photos.md. None means that the value is estimated."""

    file_name: str = ""  # not a key
    photo: str | None = None
    skin_colour: RGB | None = None
    eye_colour: RGB | None = None
    hair_colour: RGB | None = None
    hair_style: str | None = None
    hairline_mm: float | None = None
    balding: float | None = None
    curl: float | None = None
    facial_hair: str | None = None
    glasses: bool | None = None

    @property
    def changes_hairline(self) -> bool:
        return any(value is not None for value in (self.hair_style, self.hairline_mm, self.balding))

    def find_photo(self, files: Sequence[PurePosixPath]) -> PurePosixPath | None:
        """Return the one of `files` that `photo` names, or None if it is not set. Raises InputError if none matches."""
        if self.photo is None:
            return None
        name = fold_name(PureWindowsPath(self.photo).name)
        for file in files:
            if name in (fold_name(file.name), fold_name(file.stem)):
                return file
        raise InputError(f"{self.file_name}: photo must name one of this person's photos, not {self.photo!r:.80}.")

    def list_notes(self) -> list[str]:
        keys = [key for key in _KEY_PARSERS if getattr(self, key) is not None]
        return [f"{self.file_name} sets {', '.join(keys)}."] if keys else []

    def apply_to_traits(self, traits: Traits) -> Traits:
        """Return `traits` with the overridden hair and eyes. A stated style discards the estimated baldness."""
        if self.hair_style:
            traits = replace(traits, hair_styles=(self.hair_style,), hair_volume=1, balding=0)
        elif self.balding is not None and self.balding < 1 and traits.hair_styles == ("shaved",):
            traits = replace(traits, hair_styles=("crop",))
        if self.facial_hair:
            traits = replace(
                traits, facial_hair=self.facial_hair, sex="female" if self.facial_hair == "none" else "male"
            )
        values = {"iris_rgb": self.eye_colour, "hair_rgb": self.hair_colour}
        numbers = {"hairline_mm": self.hairline_mm, "balding": self.balding, "curl": self.curl}
        stated_values: dict[str, Any] = {name: value for name, value in (values | numbers).items() if value is not None}
        return replace(traits, **stated_values)


NO_OVERRIDES = PersonOverrides()


def _parse_color(colors: Mapping[str, RGB], value: Any) -> RGB:
    text = re.sub(r"[\s_-]+", " ", parse_text(value).lower()).replace("gray", "grey").replace("blonde", "blond")
    if not re.fullmatch(r"#?[0-9a-f]{6}", text):
        return colors[text]
    return to_rgb(decode_srgb(np.frombuffer(bytes.fromhex(text[-6:]), np.uint8) / 255).clip(_MIN_ALBEDO, _MAX_ALBEDO))


def _parse_number(minimum: float, maximum: float, value: Any) -> float:
    if not minimum <= value <= maximum:
        raise ValueError(value)
    return float(value)


_KEY_PARSERS: KeyParsers = {
    "photo": (parse_text, "the name of one of the person's photos"),
    **{
        key: (partial(_parse_color, colors), f'an sRGB color such as "#8a5c44", or one of {", ".join(colors)}')
        for key, colors in (("skin_colour", SKIN_COLORS), ("eye_colour", IRIS_COLORS), ("hair_colour", _HAIR_COLORS))
    },
    **{
        key: (partial(parse_choice, names), f"one of {', '.join(names)}")
        for key, names in (("hair_style", HAIR_STYLE_NAMES), ("facial_hair", tuple(BEARD_LENGTHS_MM)))
    },
    **{
        key: (partial(_parse_number, minimum, maximum), f"a number from {minimum} to {maximum}")
        for key, minimum, maximum in (("hairline_mm", 45, 100), ("balding", 0, 1), ("curl", 0, 1))
    },
    "glasses": (parse_boolean, "true or false"),
}


def read_person_overrides(path: Path, sandbox: PathSandbox) -> PersonOverrides:
    """Read the file at `path`, or raise InputError as `read_override_values` does."""
    return PersonOverrides(path.name, **read_override_values(path, sandbox, _KEY_PARSERS))
