"""Measure heads and crops on the London Set in NIRVIS_SAMPLES: python -m benchmarks.photo_likeness heads|profiles OUT

The constants of reconstruction were chosen on the people of odd index, so `heads` uses those of even index. It builds
each head from `neutral_front.jpg`, and writes sheets of each photo beside its render. `profiles` aligns every profile.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import recognition
from nirvis.comparison.photo_matching import make_shot_from_pose, warp_portrait_to_camera
from nirvis.config.spec import Spec
from nirvis.dataset.preview import build_contact_sheet
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.reconstruction.assembly import Reconstruction
from nirvis.heads.reconstruction.source import PhotoSource
from nirvis.io.images import encode_png
from nirvis.io.photo_reader import read_photo
from nirvis.optics.environments import INDOOR_ENVIRONMENT
from nirvis.photos.cropping import crop_to_template
from nirvis.photos.faces import locate_face
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.shots import KeyLight, LightParameters

from .samples import HELD_OUT_HALF, get_sample_path, list_london_people
from .tables import print_table

GALLERIES = {
    "smiling, frontal": ["smiling_front"],
    "neutral, three-quarter": ["neutral_left_3quarter", "neutral_right_3quarter"],
}
PAIR_COUNT, MATCH_THRESHOLD = 4, 0.3
TEXEL_MM = 1.2  # as for a default render
SHEET_SPEC = Spec().apply_overrides({"size": 144, "camera": {"framing": "portrait", "portrait_scale": 1.7}})
SHEET_LIGHTS = LightParameters(INDOOR_ENVIRONMENT, key=KeyLight(2, 0, 20, 40))
SHEET_COLUMN_COUNT = 10


def align_photo(path: Path) -> Array:
    photo = read_photo(path)
    return crop_to_template(photo, locate_face(photo, path).landmarks, 112)


def write_sheet(path: Path, tiles: Sequence[Array], column_count: int) -> None:
    rows = [tiles[start : start + column_count] for start in range(0, len(tiles), column_count)]
    path.write_bytes(encode_png(build_contact_sheet(rows)))


def render_sheet_tiles(renderer: Renderer, result: Reconstruction) -> list[Array]:
    """Return the photo and a VIS render in its pose, with the same framing."""
    (pair,) = renderer.render_shots(result.head, SHEET_SPEC, [make_shot_from_pose(result.pose, SHEET_LIGHTS)])
    return [warp_portrait_to_camera(result.portrait, result.pose, result.shape, pair.camera), pair.images["vis"]]


def measure_heads(output_directory: Path) -> None:
    people = list_london_people()[HELD_OUT_HALF]
    renderer, renders, tiles, cpu_times_s = Renderer("cpu", 1), [], [], []
    for person in people:
        start_s = time.process_time()
        result = PhotoSource(person / "neutral_front.jpg").reconstruct("neutral_front", TEXEL_MM)
        cpu_times_s.append(time.process_time() - start_s)
        print(person.name, *result.head.attributes.values(), *result.head.warnings)
        pairs = list(renderer.render_pairs(result.head, Spec(), person.name, range(PAIR_COUNT)))
        renders.append([[pair.images["vis"] for pair in pairs], [np.dstack([p.images["nir"]] * 3) for p in pairs]])
        tiles += render_sheet_tiles(renderer, result)
    write_sheet(output_directory / "heads.png", tiles, SHEET_COLUMN_COUNT)
    print(f"Median CPU time of a head: {np.median(cpu_times_s):.2f} s")

    model = recognition.load_model(get_sample_path("models/mbf.onnx"))

    def embed_images(images: Array) -> Array:
        return model.embed_images(images.reshape(-1, 112, 112, 3)).reshape(*images.shape[:-3], -1)

    embeddings, rows = embed_images(np.array(renders)), []  # (people, spectra, pairs, D)
    for name, stems in GALLERIES.items():
        photos = embed_images(np.array([[align_photo(person / f"{stem}.jpg") for stem in stems] for person in people]))
        similarities = np.einsum("pskd,pgd->spkg", embeddings, photos).mean(axis=(1, 2, 3))
        rows.append((f"Similarity to a photo: {name}", *(f"{value:.3f}" for value in similarities)))
    impostors = np.einsum("pskd,qjd->spqkj", embeddings, embeddings[:, 0])[:, ~np.eye(len(people), dtype=bool)]
    rows.append(("False matches with others' VIS renders", *(f"{np.mean(s > MATCH_THRESHOLD):.2%}" for s in impostors)))
    print_table((f"{len(people)} people", "VIS", "NIR"), rows)


def measure_profiles(output_directory: Path) -> None:
    paths, crops = sorted(get_sample_path("london").glob("*/*_profile.jpg")), []
    for path in paths:
        try:
            crops.append(align_photo(path)[::2, ::2])
        except InputError as error:
            print(error)
    write_sheet(output_directory / "profiles.png", crops, 24)
    print(f"Aligned {len(crops)} of {len(paths)} profiles")


if __name__ == "__main__":
    measures = {"heads": measure_heads, "profiles": measure_profiles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    measures[arguments.measure](arguments.output_directory)
