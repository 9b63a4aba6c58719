import dataclasses
import json
from collections.abc import Mapping

import cv2
import numpy as np
import pytest

from nirvis.config.people import PopulationSettings
from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.heads.mesh_import.landmark_corrections import write_landmarks
from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.procedural import generate_person
from nirvis.heads.saved import save_head
from nirvis.heads.sources import load_head_for_spec
from nirvis.sampling.appearance import Appearance, get_visible_parts
from tests.support.cli import run_nirvis

ORIGIN = {"kind": "photos", "hash": "0123", "origin_keys": ["photo:abcd"]}


@pytest.fixture(scope="module")
def person():
    return dataclasses.replace(generate_person(0, "anna", PopulationSettings()), name="anna")


def make_comparable(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if dataclasses.is_dataclass(value):
        return make_comparable(vars(value))
    if isinstance(value, Mapping):
        return [(key, make_comparable(item)) for key, item in value.items()]
    return [make_comparable(item) for item in value] if isinstance(value, tuple | list) else value


def get_origin_keys(path):
    source = MeshSource(path)
    return source.get_origin_keys(*source.list_names())


def test_saved_head_preserves_every_field(person, load_head, tmp_path):
    save_head(person, tmp_path / "anna")
    assert person.variant_sets and person.landmark_morphs and person.parts[0].textures.regions
    assert make_comparable(load_head(tmp_path)) == make_comparable(person)


@pytest.mark.cycles
def test_gltf_copy_preserves_the_head_and_its_origin(person, load_head, tmp_path):
    save_head(person, tmp_path / "saved", ORIGIN)
    path = (tmp_path / "saved/head.glb").rename(tmp_path / "copy.glb")
    head = load_head(path)
    notes = " ".join(head.notes)
    assert head.landmarks == pytest.approx(person.landmarks, abs=0.006)
    assert "Up is +Z" in notes and "flipped" not in notes
    expected_parts = get_visible_parts(person, Appearance())
    assert {part.material_type for part in head.parts} == {part.material_type for part in expected_parts}
    for field in ("diffuse", "specular", "roughness"):
        errors = getattr(head.parts[0].textures, field) - getattr(person.parts[0].textures, field)
        assert np.median(np.abs(errors)) < 0.004
    assert "photo:abcd" in get_origin_keys(path)


def test_corrupt_or_newer_saved_head_is_rejected(anna, load_head, tmp_path):
    save_head(anna, tmp_path)
    (tmp_path / "arrays.npz").write_bytes((tmp_path / "arrays.npz").read_bytes()[:-999])
    with pytest.raises(InputError, match="corrupt or truncated"):
        load_head(tmp_path)
    (tmp_path / "nirvis-head.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format 3"):
        load_head(tmp_path)


def test_correcting_landmarks_preserves_the_origin(anna, load_head, tmp_path):
    save_head(anna, tmp_path, ORIGIN)
    write_landmarks(tmp_path / "nirvis-head.json", anna.landmarks + 0.002)
    assert load_head(tmp_path).landmarks == pytest.approx(anna.landmarks + 0.002)
    assert get_origin_keys(tmp_path) == {"0123", "photo:abcd"}


@pytest.mark.parametrize("quality", ["standard", "reference"])
def test_rendering_larger_than_the_saved_size_causes_a_warning(anna, tmp_path, quality):
    save_head(anna, tmp_path / "anna", ORIGIN | {"size": 112})
    source = MeshSource(tmp_path)
    assert not load_head_for_spec(source, "anna", Spec(size=128, quality=quality)).warnings
    (warning,) = load_head_for_spec(source, "anna", Spec(size=224, quality=quality)).warnings
    assert "saved for 112 px crops" in warning


def test_origin_of_a_mesh_depends_only_on_its_geometry(write_head):
    original_keys = get_origin_keys(write_head())
    assert get_origin_keys(write_head(image_format=".jpg", flip_v=True)) == original_keys
    assert get_origin_keys(write_head(rotation_vector=(0.1, 0, 0))).isdisjoint(original_keys)


@pytest.mark.cycles
def test_saved_person_renders_to_the_same_pixels(tmp_path):
    options = ("--size", 48, "--seed", 3, "--processes", 1)
    assert run_nirvis("heads", tmp_path / "heads", "--identities", 1, *options).returncode == 0
    datasets = []
    for name, source in (("generated", ("--identities", 1)), ("saved", ("--heads", tmp_path / "heads"))):
        directory = tmp_path / name
        assert run_nirvis("render", directory, *source, "--pairs", 1, *options).returncode == 0
        datasets.append({path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*/*/*.png")})
    assert len(datasets[0]) == 2
    assert datasets[0] == datasets[1]


@pytest.mark.cycles
def test_heads_command_continues_after_an_invalid_head_and_protects_other_files(write_head, tmp_path):
    (write_head() / "../bad.obj").write_text("")
    output_directory = tmp_path.with_name(f"{tmp_path.name}-out")
    result = run_nirvis("heads", output_directory, "--heads", tmp_path, "--processes", 1)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and "bad.obj is empty" in result.stderr
    assert "Unit: m." in result.stdout
    assert sorted(path.name for path in output_directory.iterdir()) == ["anna", "preview.png"]
    greenness = cv2.imread(str(output_directory / "preview.png")).astype(int) @ (-1, 2, -1)
    assert (greenness > 250).any()  # the landmarks
    result = run_nirvis("heads", tmp_path, "--identities", 1)
    assert result.returncode == 2 and "not a saved head" in result.stderr
