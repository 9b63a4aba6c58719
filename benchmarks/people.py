"""Time the generation of a person and its upload to Cycles, or write the contact sheet of docs/people.md."""

import argparse
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2

from nirvis.config.spec import Spec
from nirvis.dataset.preview import build_contact_sheet
from nirvis.engines import create_engine, prepare_head, prepare_shot
from nirvis.heads.procedural import generate_person
from nirvis.heads.sources import format_identity_name
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT, INDOOR_ENVIRONMENT, EnvironmentLibrary
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.shots import HeadPose, KeyLight, LightParameters, sample_shot

COLUMN_COUNT, ROW_COUNT, TILE_SIZE = 8, 3, 192
SHEET_ENVIRONMENTS = (DAYLIGHT_ENVIRONMENT, INDOOR_ENVIRONMENT, "daylight/phalzer_forest_01.exr")


def measure_generation_time(person_count: int, seed: int) -> None:
    """Print median times. The load time is that of a person's first image minus that of the same image again."""
    spec, engine = Spec(seed=seed), create_engine("cycles", "cpu", thread_count=1)
    environments = EnvironmentLibrary(spec.environments)
    timings = []
    for name in map(str, range(person_count + 1)):
        start_time = time.perf_counter()
        head = generate_person(seed, name, spec.people)
        generated_time = time.perf_counter()
        prepared_head = prepare_head(head, spec)
        shot = sample_shot(spec, name, 0, head, environments.names[:1])
        prepared_shot = prepare_shot(prepared_head, shot, environments, spectra=("vis",))
        renders = engine.render_shots(prepared_head, [prepared_shot] * 2, environments)
        first_time, second_time = (time.perf_counter() for _ in renders)
        timings.append((generated_time - start_time, (first_time - generated_time) - (second_time - first_time)))
    del timings[0]  # the first person also fills the process's caches
    generation_seconds, load_seconds = zip(*timings, strict=True)
    total_seconds = [sum(timing) for timing in timings]
    print(
        f"{person_count} people on one core: generation {statistics.median(generation_seconds):.2f} s, "
        f"load {statistics.median(load_seconds):.2f} s, "
        f"total {statistics.median(total_seconds):.2f} s (maximum {max(total_seconds):.2f} s)",
        file=sys.stderr,
    )


def write_contact_sheet(path: Path, seed: int) -> None:
    """Write the first people of `seed`, without selection. The last row repeats the row above it in NIR."""
    response = {"noise": 0.003, "blur_px": 0, "exposure": 0.3, "gamma": 2.1}
    camera = {"framing": "portrait", "portrait_scale": 1.45, "distance_m": [0.8, 1.2]}
    spec = Spec(seed=seed, size=TILE_SIZE, engine="cycles").apply_overrides(
        {"camera": camera, "sensor": {"vis": response, "nir": response}}
    )
    renderer, pairs = Renderer("cpu"), []
    for index in range(COLUMN_COUNT * ROW_COUNT):
        name, yaw_deg = format_identity_name(index), (index * 7 % 5 - 2) * 9.0
        head = generate_person(seed, name, spec.people, spec.size)
        posed_spec = spec.apply_overrides({"pose": {"yaw_deg": yaw_deg, "pitch_deg": 0}})
        shot = sample_shot(posed_spec, name, 0, head, SHEET_ENVIRONMENTS)
        environment = SHEET_ENVIRONMENTS[index % len(SHEET_ENVIRONMENTS)]
        lights = LightParameters(environment, key=KeyLight(1.2, -yaw_deg, 30, 35))
        pairs += renderer.render_shots(head, spec, [replace(shot, pose=HeadPose(yaw_deg), lights=lights)])
    vis_images = [pair.images["vis"] for pair in pairs]
    first_row, *other_rows = (vis_images[start : start + COLUMN_COUNT] for start in range(0, len(pairs), COLUMN_COUNT))
    nir_row = [pair.images["nir"] for pair in pairs[:COLUMN_COUNT]]
    sheet = build_contact_sheet([*other_rows, first_row, nir_row])
    cv2.imwrite(str(path), sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=20, help="the number of people to time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sheet", type=Path, help="write the contact sheet to this JPEG file instead of timing")
    arguments = parser.parse_args()
    if arguments.sheet:
        write_contact_sheet(arguments.sheet, arguments.seed)
    else:
        measure_generation_time(arguments.people, arguments.seed)


if __name__ == "__main__":
    main()
