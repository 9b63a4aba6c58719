"""The batch engine against analytic results, and its reproducibility."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import drjit as dr
import numpy as np
import pytest

from nirvis.config.spec import SPECTRA, Spec
from nirvis.engines import create_engine, prepare_head, prepare_shot
from nirvis.engines.constants import LENS_REFLECTANCES
from nirvis.errors import InputError
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, make_constant_texture
from nirvis.heads.procedural import generate_person
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.shots import KeyLight, LightParameters, Shot, sample_shot
from tests.support.shapes import LANDMARKS, make_card_head, make_square_mesh

SPEC = Spec(size=32)
FLOOD_ONLY = LightParameters("uniform.hdr", flood_ratio=1e4)
BLACK = MaterialTextures(make_constant_texture(0, 0, 0), specular=make_constant_texture(0))


@pytest.fixture(scope="module")
def render(batch_engine, environments):
    def render_shots(head, shots, spec=SPEC, spectra=SPECTRA):
        prepared_head = prepare_head(head, spec)
        prepared_shots = [prepare_shot(prepared_head, shot, environments, spectra) for shot in shots]
        return list(batch_engine.render_shots(prepared_head, prepared_shots, environments))

    return render_shots


@pytest.fixture(scope="module")
def people():
    settings = SPEC.people.apply_overrides({"glasses": 1, "second_hair_style": 1})
    return [generate_person(0, name, settings, SPEC.size) for name in "abc"]


def sample_shots(head, count):
    return [sample_shot(SPEC, "id", index, head, ["sky.hdr", "uniform.hdr"]) for index in range(count)]


def add_part(head, part):
    return replace(head, parts=(*head.parts, part))


def test_flood_radiance_follows_the_cosine_and_inverse_square_laws(render, environments):
    spec = Spec(size=32, flood={"offset_x_mm": 150, "cone_deg": 180})
    head, shot = make_card_head(), Shot(FLOOD_ONLY, distance_m=0.5)
    prepared_shot = prepare_shot(prepare_head(head, spec), shot, environments)
    flood = prepared_shot.lighting["nir"]
    (pair,) = render(head, [shot], spec)
    for point in np.array([[0, 0, -0.03], [0.07, 0, 0.04], [-0.07, 0, -0.08]]):
        to_flood = flood.flood.emitter_positions[0] - point
        expected = 0.5 / np.pi * flood.flood_intensity * -to_flood[1] / np.linalg.norm(to_flood) ** 3
        column, row = np.rint(prepared_shot.camera.project_points(point)).astype(int)
        assert pair["nir"][row, column] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("specular", [0, 0.5, 1])
def test_white_surface_is_invisible_in_a_uniform_environment(render, specular):
    textures = MaterialTextures(make_constant_texture(1, 1, 1), specular=make_constant_texture(specular))
    (pair,) = render(make_card_head(textures, side_m=0.1), [Shot(LightParameters("uniform.hdr"))])
    np.testing.assert_allclose(pair["vis"], pair["vis"][0, 0, 0], rtol=0.01)


def test_shadow_falls_where_the_key_light_projects_the_occluder(render, environments):
    occluder = Part("occluder", MaterialType.TEETH, make_square_mesh(0.04, center=(0.04, -0.06, -0.03)), BLACK)
    head = add_part(make_card_head(), occluder)
    shot = Shot(LightParameters("uniform.hdr", key=KeyLight(ratio=20, azimuth_deg=45, angle_deg=5)))
    camera = prepare_shot(prepare_head(head, SPEC), shot, environments).camera
    (pair,) = render(head, [shot])
    columns, rows = np.rint(camera.project_points(np.array([[-0.02, 0, -0.03], [-0.02, 0, 0.04]]))).astype(int).T
    shadowed, lit = pair["vis"][rows, columns, 1]
    assert shadowed / lit == pytest.approx(1 / (1 + 20 * np.cos(np.pi / 4)), rel=0.25)


def test_lens_transmits_all_but_its_reflectance_twice(render):
    lens = Part(
        "lens",
        MaterialType.LENS,
        make_square_mesh(center=(0, -0.01, 0)),
        replace(BLACK, roughness=make_constant_texture(0)),
    )
    spec = Spec(size=32, flood={"offset_x_mm": 400, "cone_deg": 180})
    heads = make_card_head(), add_part(make_card_head(), lens), add_part(make_card_head(BLACK), lens)
    bare, covered, glare = (render(head, [Shot(FLOOD_ONLY)], spec)[0]["nir"].mean() for head in heads)
    assert (covered - glare) / bare == pytest.approx((1 - LENS_REFLECTANCES["nir"]) ** 2, rel=0.01)


def test_opacity_blends_a_surface_with_the_background(render):
    head = make_card_head(replace(BLACK, opacity=make_constant_texture(0.3)))
    empty = make_card_head(BLACK, side_m=1e-4)
    covered, background = (render(card, [Shot(LightParameters("uniform.hdr"))])[0]["vis"] for card in (head, empty))
    assert covered.mean() / background.mean() == pytest.approx(0.7, abs=0.02)


def test_pixels_do_not_depend_on_the_batch_or_the_thread_count(render, batch_engine, people):
    shots = sample_shots(people[0], 70)  # more than one batch
    expected = render(people[0], shots)
    render(people[1], sample_shots(people[1], 2))
    batch_engine.set_thread_count(3)
    try:
        np.testing.assert_equal(render(people[0], shots[::-3]), expected[::-3])
    finally:
        batch_engine.set_thread_count(1)
    np.testing.assert_equal(render(people[0], shots[37:38]), expected[37:38])
    assert all(np.isfinite(image).all() and image.min() >= 0 for pair in expected for image in pair.values())


def test_other_heads_sizes_and_counts_compile_no_kernel(render, people):
    render(people[0], sample_shots(people[0], 3))
    with dr.kernel_history() as history:
        render(people[1], sample_shots(people[1], 5), Spec(size=48, quality="draft", wavelength=940))
        render(people[2], sample_shots(people[2], 2))
    kernels = [entry for entry in history if entry.hash]
    assert kernels and [entry.operation_count for entry in kernels if not entry.cache_hit] == []


@pytest.mark.parametrize("size", [17, 30])
def test_images_have_the_requested_size_and_spectra(render, size):
    (pair,) = render(make_card_head(), [Shot(FLOOD_ONLY)], Spec(size=size), ["nir"])
    assert list(pair) == ["nir"] and (pair["nir"].shape, pair["nir"].dtype) == ((size, size), np.float32)
    assert pair["nir"][size // 2, size // 2] == pytest.approx(0.5, rel=0.07)


def test_degenerate_triangles_and_uvs_give_finite_pixels(render):
    square = make_square_mesh(uv_box=(0, 0, 0, 0))
    mesh = replace(square, triangles=np.int32([[0, 1, 2], [0, 2, 3], [1, 1, 2]]), uvs=np.zeros((3, 3, 2), np.float32))
    textures = MaterialTextures(make_constant_texture(0.5, 0.5, 0.5), normal=make_constant_texture(0.6, 0, 0.8))
    (pair,) = render(Head((Part("card", MaterialType.SKIN, mesh, textures),), LANDMARKS), [Shot(FLOOD_ONLY)])
    assert np.isfinite(pair["vis"]).all() and pair["nir"].min() > 0


def test_requesting_a_missing_gpu_is_an_error(batch_engine):
    if batch_engine.device != "CPU":
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="no GPU"):
        create_engine("batch", "gpu")


def test_missing_llvm_error_says_what_to_install(tmp_path):
    command = [
        sys.executable,
        "-m",
        "render_worker",
        "render",
        tmp_path / "out",
        "--engine",
        "batch",
        "--device",
        "cpu",
    ]
    environment = os.environ | {"DRJIT_LIBLLVM_PATH": str(tmp_path / "missing.so")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and "apt install libllvm19" in result.stderr
    assert not (tmp_path / "out").exists()


def test_shot_of_a_wavelength_range_equals_that_of_its_own_wavelength(batch_engine, people):
    renderer, spec = Renderer(engine=batch_engine), Spec(size=32, wavelength=[850, 940])
    pairs = list(renderer.render_pairs(people[0], spec, "a", range(4)))
    assert len({pair.shot.wavelength_nm for pair in pairs}) > 1
    shot, image = pairs[-1].shot, pairs[-1].images["nir"]
    for wavelength_nm in (shot.wavelength_nm, 895):
        (pair,) = renderer.render_shots(people[0], Spec(size=32, wavelength=wavelength_nm), [shot])
        assert np.array_equal(pair.images["nir"], image) == (wavelength_nm == shot.wavelength_nm)


def test_occluding_edge_has_no_isolated_dark_or_bright_pixels(render):
    card = make_card_head(side_m=0.6).parts[0]
    rotation = cv2.Rodrigues(np.array([0, 0.3, 0]))[0].astype(np.float32)
    front_mesh = make_square_mesh(0.1, center=(0, -0.05, -0.03))
    front = replace(card, name="front", mesh=replace(front_mesh, vertices=front_mesh.vertices @ rotation.T))
    # The walls occlude part of the sky, which makes its visibility noisy on both cards.
    walls = [replace(card, name=f"wall {x}", mesh=make_square_mesh(0.2, center=(x, -0.12, 0))) for x in (-0.2, 0.2)]
    head = replace(make_card_head(), parts=(card, front, *walls))
    (pair,) = render(head, [Shot(LightParameters("uniform.hdr"))], Spec())
    image = np.ascontiguousarray(pair["vis"][..., 1])
    outliers = np.abs(image - cv2.medianBlur(image, 3)) / image.mean()
    assert np.percentile(outliers, 99.9) < 0.15  # 0.23 if the pixels on the edge are not filtered
