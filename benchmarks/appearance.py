"""Measure hair, fabrics and glare in NIR, or write the contact sheet of docs/appearance.md."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from nirvis.config.people import ACCESSORY_NAMES, PopulationSettings
from nirvis.config.spec import Spec
from nirvis.heads.head import Head
from nirvis.heads.procedural.hair_styles import HAIR_STYLE_NAMES
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.pigments import HAIR_COLORS
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.traits import sample_traits
from nirvis.pipeline.renderer import RenderedPair, Renderer
from nirvis.sampling.masks import MaskLabel
from nirvis.sampling.shots import sample_shot

from .tables import print_table

NO_ACCESSORIES = dict.fromkeys(ACCESSORY_NAMES, 0)
MASKED_SPEC = Spec().apply_overrides({"masks": True, "looks": NO_ACCESSORIES})
CHEEKS = np.s_[66:80, 34:78]  # in an aligned crop
GLARE_RATIO = 1.3  # a pixel is glare if its 8-bit value exceeds the cheek's by this factor
TILE_SIZE, COLUMN_COUNT = 144, 10
SHEET_ENVIRONMENTS = ("daylight/hilly_terrain_01.exr",)


def build_head(name: str, population: PopulationSettings, image_size: int = 112, **overrides: object) -> Head:
    traits = replace(sample_traits(0, name, population), **overrides)  # type: ignore[arg-type]
    return build_person(traits, sample_shape(traits), image_size)


def render_people(renderer: Renderer, spec: Spec, count: int, **overrides: object) -> Iterator[RenderedPair]:
    """Yield three pairs each of `count` people without facial hair."""
    for name in map(str, range(count)):
        head = build_head(name, PopulationSettings(facial_hair=0), 112, **overrides)
        yield from renderer.render_pairs(head, spec, name, range(3))


def get_cheek_value(pair: RenderedPair) -> float:
    assert pair.mask is not None
    return float(np.median(pair.images["nir"][CHEEKS][pair.mask[CHEEKS] == MaskLabel.SKIN]))


def format_ratios(pairs: Iterator[RenderedPair], label: MaskLabel) -> str:
    """Return the median and quartiles over `pairs` of the NIR value inside `label` divided by the cheek's."""
    ratios = []
    for pair in pairs:
        is_interior = cv2.erode(np.uint8(pair.mask == label), np.ones((3, 3))) > 0
        if is_interior.sum() >= 50:
            ratios.append(np.median(pair.images["nir"][is_interior]) / get_cheek_value(pair))
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(ratios, (50, 25, 75)))


def measure_glare(pair: RenderedPair) -> list[int]:
    """Return the area in pixels of the glare around each eye."""
    is_glare = pair.images["nir"] >= min(GLARE_RATIO * get_cheek_value(pair), 250)
    return [int(is_glare[y - 11 : y + 12, x - 14 : x + 15].sum()) for x, y in pair.landmarks[:2].round().astype(int)]


def print_nir_measurements(renderer: Renderer, count: int) -> None:
    rows = []
    for name, rgb, gray_fraction in [*((*item, 0) for item in HAIR_COLORS.items()), ("white", HAIR_COLORS["black"], 1)]:
        overrides = {"hair_rgb": rgb, "gray_fraction": gray_fraction, "balding": 0, "has_glasses": False}
        pairs = render_people(renderer, MASKED_SPEC, count, **overrides)
        rows.append((f"{name} hair", format_ratios(pairs, MaskLabel.HAIR)))
    pairs = render_people(renderer, MASKED_SPEC.apply_overrides({"looks": {"hat": 1}}), count, has_glasses=False)
    print_table(("Surface", "NIR value over the cheek's"), [*rows, ("hats", format_ratios(pairs, MaskLabel.HAT))])
    frontal_spec = MASKED_SPEC.apply_overrides({"pose": {"yaw_deg": (-10, 10), "pitch_deg": (-10, 10)}})
    for name, spec in (("within 10° of frontal", frontal_spec), ("in default poses", MASKED_SPEC)):
        pairs = render_people(renderer, spec, 2 * count, has_glasses=True)
        areas = np.array([min(measure_glare(pair)) for pair in pairs if "glasses" in pair.shot.look.accessories])
        print(f"Glasses {name}: {np.sum(areas >= 20)} of {len(areas)} shots have 20 px of glare on each lens")


def write_contact_sheet(renderer: Renderer, path: Path) -> None:
    """Write two rows of hair styles, and a row of accessories in VIS and in NIR."""
    camera = {"framing": "portrait", "portrait_scale": 1.6}
    settings = {"size": TILE_SIZE, "camera": camera, "pose": {"yaw_deg": (-30, 30), "pitch_deg": (-8, 8)}}
    spec, tiles, nir_tiles = Spec().apply_overrides(settings), [], []

    def render_pair(name: str, head: Head, accessory: str | None = None) -> dict:
        looks = {key: float(key == accessory) for key in ACCESSORY_NAMES}
        shot = sample_shot(spec.apply_overrides({"looks": looks}), name, 0, head, SHEET_ENVIRONMENTS)
        return next(renderer.render_shots(head, spec, [shot])).images

    for style in (*HAIR_STYLE_NAMES, "long"):
        people = (str(index) for index in range(len(tiles) * 1000, 10**6))
        population = PopulationSettings(glasses=0, second_hair_style=0, age_years=(18, 60))
        name = next(name for name in people if sample_traits(0, name, population).hair_styles == (style,))
        tiles.append(render_pair(name, build_head(name, population))["vis"])
    for index, accessory in enumerate(ACCESSORY_NAMES * 2):
        head = build_head(str(index), PopulationSettings(female=index // len(ACCESSORY_NAMES)))
        images = render_pair(str(index), head, accessory)
        tiles.append(images["vis"])
        nir_tiles.append(np.dstack([images["nir"]] * 3))
    grid = np.reshape([*tiles, *nir_tiles], (-1, COLUMN_COUNT, TILE_SIZE, TILE_SIZE, 3))
    cv2.imwrite(str(path), np.vstack([np.hstack(row) for row in grid])[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 88))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=8, help="number of people for each measurement")
    parser.add_argument("--sheet", type=Path, help="write the contact sheet to this file instead")
    arguments, renderer = parser.parse_args(), Renderer("cpu", thread_count=1)
    if arguments.sheet:
        write_contact_sheet(renderer, arguments.sheet)
    else:
        print_nir_measurements(renderer, arguments.people)


if __name__ == "__main__":
    main()
