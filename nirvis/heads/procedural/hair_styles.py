"""The hair styles, and how often people have each. Lengths are mm. All values are our own estimates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

NO_MIN_Z_MM = -500  # lower than any strand reaches
_MIN_COILED_CURL, _MIN_CURLY_CURL = 0.7, 0.42


@dataclass(frozen=True)
class HairStyle:
    """A style whose strands are integrated along a direction field over the skull."""

    flow: Literal["crown", "parting", "back"]  # away from the crown, away from a parting, or toward the back
    top_length_mm: float
    side_length_mm: float
    volume_mm: float  # the height above the top of the scalp
    fringe_z_mm: float  # the height above the eyes at which hair in front of the face is cut
    direction_noise: float = 0.15
    min_z_mm: float = NO_MIN_Z_MM  # the height at which all hair is cut
    front_lift_mm: float = 0  # additional volume at the front hairline
    curl_radius_mm: float = 0  # of the separate curls that cover the strands
    has_bun: bool = False

    @property
    def is_long(self) -> bool:
        return self.side_length_mm > 60

    @property
    def hangs_freely(self) -> bool:
        return self.is_long and self.flow != "back"


HAIR_STYLES = {
    "buzz": HairStyle("crown", 9, 6, 3, 50, 0.3),
    "crop": HairStyle("crown", 32, 14, 12, 58, 0.35),
    "parted": HairStyle("parting", 85, 28, 15, 46),
    "swept": HairStyle("back", 80, 28, 18, 60, 0.2),
    "quiff": HairStyle("back", 62, 12, 18, 60, 0.3, front_lift_mm=16),
    "fringe": HairStyle("crown", 75, 32, 14, 40, 0.22),
    "curly": HairStyle("crown", 48, 28, 19, 58, 0.4, curl_radius_mm=5),
    "shaggy": HairStyle("crown", 110, 75, 17, 38, 0.3, -70),
    "bob": HairStyle("parting", 250, 170, 13, 24, 0.08, -90),
    "bangs": HairStyle("crown", 290, 230, 11, 26, 0.06, -150),
    "shoulder": HairStyle("parting", 320, 230, 13, 24, 0.1, -160),
    "long": HairStyle("parting", 410, 340, 12, 24, 0.08, -290),
    "ringlets": HairStyle("parting", 330, 240, 26, 58, 0.2, -160, curl_radius_mm=8),
    "locks": HairStyle("parting", 280, 220, 16, 56, 0.2, -170),
    "tied": HairStyle("back", 200, 130, 7, 48, 0.05),
    "bun": HairStyle("back", 170, 140, 8, 48, 0.05, has_bun=True),
}
HAIR_STYLE_NAMES = ("shaved", "afro", "cornrows", *HAIR_STYLES)  # the first three have no integrated strands

# Relative sampling weights.
_MALE_STYLES = {"shaved": 1, "buzz": 2, "crop": 3, "parted": 3, "swept": 2, "quiff": 2, "fringe": 2, "shaggy": 0.8,
                "shoulder": 0.4, "bun": 0.2}  # fmt: skip
_FEMALE_STYLES = {"crop": 0.2, "fringe": 0.4, "shaggy": 0.5, "bob": 2, "bangs": 1.2, "shoulder": 2.5, "long": 3.5,
                  "tied": 2.5, "bun": 1.5}  # fmt: skip
_MALE_CURLY_STYLES = {"shaved": 1, "buzz": 2, "crop": 2, "curly": 5, "swept": 1, "ringlets": 0.3}
_FEMALE_CURLY_STYLES = {"curly": 0.8, "ringlets": 4, "shoulder": 1.5, "long": 1.5, "tied": 1.5, "bun": 1.5}
_MALE_COILED_STYLES = {"shaved": 1.5, "buzz": 4, "afro": 3, "locks": 0.7, "cornrows": 0.5}
_FEMALE_COILED_STYLES = {"buzz": 0.5, "afro": 2.5, "locks": 1.5, "cornrows": 1.2, "ringlets": 2, "tied": 1, "bun": 1.5,
                         "bob": 1}  # fmt: skip
_BALDING_STYLES = {"shaved": 1, "buzz": 2, "crop": 3}


def get_style_weights(is_male: bool, curl: float, balding: float) -> Mapping[str, float]:
    """Return the relative probability of each style that suits a person."""
    if balding > 0.5:
        return _BALDING_STYLES
    if curl > _MIN_COILED_CURL:
        return _MALE_COILED_STYLES if is_male else _FEMALE_COILED_STYLES
    if curl > _MIN_CURLY_CURL:
        return _MALE_CURLY_STYLES if is_male else _FEMALE_CURLY_STYLES
    return _MALE_STYLES if is_male else _FEMALE_STYLES
