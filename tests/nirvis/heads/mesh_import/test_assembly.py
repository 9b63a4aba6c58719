import dataclasses

import numpy as np
import pytest

from nirvis.geometry.uv import compute_uv_stretch_mm
from nirvis.geometry.vectors import compute_area_vectors
from nirvis.heads.face import select_face_triangles
from nirvis.heads.head import MaterialType
from nirvis.heads.mesh_import.landmark_corrections import write_landmarks
from nirvis.heads.mesh_import.point_sets import KdTree
from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.mesh_import.transforms import transform_points
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.seeds import create_rng
from tests.support.head_exports import STYLE_CHOICES, ExportStyle, compute_pupil_offsets, subdivide_mesh
from tests.support.mesh_writers import write_obj
from tests.support.round_trips import run_round_trip


@pytest.mark.parametrize("suffix", sorted(set(STYLE_CHOICES["suffix"])))
def test_round_trip_preserves_a_person_in_a_random_style_of_each_format(suffix, cycles_engine):
    styles = (ExportStyle.sample_style(create_rng(1, suffix, index)) for index in range(999))
    result = run_round_trip(
        suffix, next(style for style in styles if style.suffix == suffix), Renderer(engine=cycles_engine)
    )
    assert result.landmark_error_mm < 3
    assert result.rotation_error_deg < 7
    assert min(result.vis_psnr_db, result.nir_psnr_db) > 30


@pytest.mark.parametrize("name", ["29", "70"])
def test_flipped_v_is_detected_on_dark_skin_whose_lips_and_eyes_have_little_contrast(name, cycles_engine):
    style = ExportStyle(suffix=".ply", extent="mask", eyes="none", flip_v=True)
    assert run_round_trip(name, style, Renderer(engine=cycles_engine)).vis_psnr_db > 30


def test_standard_unit_preserves_the_size_and_empty_sockets_get_eyeballs(anna, write_head, load_head):
    head = load_head(write_head(unit_m=0.001, rotation_vector=(2, 0, 1), eyes="none"))
    expected_width = np.ptp(anna.parts[0].mesh.vertices[:, 0])
    assert np.ptp(head.parts[0].mesh.vertices[:, 0]) == pytest.approx(expected_width, rel=0.02)
    eye_poles = [part.mesh.vertices[0] for part in head.parts if part.material_type is MaterialType.EYE]
    assert len(eye_poles) == 2
    expected_poles = head.landmarks[:2] + compute_pupil_offsets(anna)
    assert np.abs(eye_poles - expected_poles)[:, ::2].max() < 0.003


def test_unnamed_eyeballs_are_classified_by_position_and_a_background_plane_is_excluded(
    write_head, load_head, measure_landmark_error_mm
):
    path = write_head(links_textures=False) / "scan.obj"
    background_plane = "o Plane\nv -3 .5 -3\nv 3 .5 -3\nv 3 .5 3\nv -3 .5 3\nf -4 -3 -2 -1\n"
    path.write_text(path.read_text().replace("usemtl", "#") + background_plane)
    head = load_head(path)
    assert [part.name for part in head.parts if part.name != "added mouth"] == ["skin", "eye"]  # the lips may be apart
    assert np.abs(head.parts[0].mesh.vertices).max() < 0.4
    assert measure_landmark_error_mm(head) < 3


def test_randomly_wound_triangles_are_oriented_outward(anna, make_skin_head, write_head, load_head):
    original = anna.parts[0].mesh
    flip_mask = np.random.default_rng(0).random((len(original.triangles), 1)) < 0.5
    flipped = dataclasses.replace(
        original,
        triangles=np.where(flip_mask, original.triangles[:, ::-1], original.triangles),
        uvs=np.where(flip_mask[..., None], original.uvs[:, ::-1], original.uvs),
    )
    imported = load_head(write_head(make_skin_head(flipped))).parts[0].mesh
    actual, expected = (compute_area_vectors(mesh.vertices[mesh.triangles]) for mesh in (imported, original))
    assert np.mean(np.sum(actual * expected, axis=1) > 0) > 0.995


def test_dense_scan_is_decimated_without_distorting_its_uvs(
    anna, make_skin_head, write_head, load_head, measure_landmark_error_mm
):
    original = anna.parts[0].mesh
    dense = subdivide_mesh(original, 160_000)
    head = load_head(write_head(make_skin_head(dense)), 2.0)
    mesh = head.parts[0].mesh
    assert len(mesh.triangles) < len(dense.triangles) / 3
    assert measure_landmark_error_mm(head) < 3
    assert compute_uv_stretch_mm(mesh)[1].sum() == pytest.approx(compute_uv_stretch_mm(original)[1].sum(), rel=0.03)

    # Each triangle of the face has the UVs of the dense mesh at its position, to within the cell size of 2 mm.
    face_mask = select_face_triangles(mesh, head.landmarks)
    centres = transform_points(
        np.array(head.attributes["to_file"]), mesh.vertices[mesh.triangles[face_mask]].mean(axis=1)
    )
    nearest = KdTree(dense.vertices[dense.triangles].mean(axis=1)).find_nearest(centres)
    errors_mm = (mesh.uvs[face_mask] - dense.uvs[nearest]).mean(axis=1) * compute_uv_stretch_mm(dense)[0][nearest]
    assert np.percentile(np.linalg.norm(errors_mm, axis=1), 90) < 2


def test_overrides_apply_and_survive_a_landmark_correction(anna, write_head, load_head):
    directory = write_head()
    (directory / "head.toml").write_text(
        '# A comment\nup = "z"\nfront = "-y"\nunit = 1.1\n'
        'landmarks = [\n[0, 0, 0], [1, 0, 0], [0, 1, 0],\n[0, 0, 1], [1, 1, 1]]\n[maps]\nnormal = ""\n'
    )
    corrected = anna.landmarks + np.array([0, 0, 0.004])
    write_landmarks(directory / "scan.obj", corrected[[1, 0, 2, 4, 3]])
    head = load_head(directory)
    assert transform_points(np.array(head.attributes["to_file"]), head.landmarks) == pytest.approx(corrected, abs=1e-6)
    assert head.landmarks == pytest.approx(1.1 * anna.landmarks, abs=1e-5)
    assert head.parts[0].textures.normal is None
    assert "# A comment" in (directory / "head.toml").read_text()


def test_second_expression_in_the_same_file_is_excluded(anna, load_head, tmp_path):
    skin = anna.parts[0]
    second_mesh = dataclasses.replace(skin.mesh, vertices=skin.mesh.vertices * np.float32([1.01, 1.02, 1]))
    write_obj(tmp_path / "a.obj", [(skin, {}), (dataclasses.replace(skin, mesh=second_mesh), {})])
    assert len(load_head(tmp_path).parts[0].mesh.triangles) == len(skin.mesh.triangles)


@pytest.mark.cycles
def test_real_scan_gives_the_same_head_from_obj_and_from_glb(samples):
    source = MeshSource(samples / "heads")
    assert len(source.list_names()) == 4
    heads = obj_head, glb_head = [source.load_head(f"lee-perry-smith-{suffix}") for suffix in ("obj", "glb")]
    scale = np.linalg.norm(obj_head.landmarks) / np.linalg.norm(glb_head.landmarks)
    assert obj_head.landmarks == pytest.approx(glb_head.landmarks * scale, abs=0.0005)
    meshes = [head.parts[0].mesh for head in heads]
    nose_uvs = [mesh.uvs.reshape(-1, 2)[mesh.vertices[mesh.triangles.ravel(), 1].argmin()] for mesh in meshes]
    assert nose_uvs[0] == pytest.approx(nose_uvs[1], abs=0.005)
    assert np.median(np.abs(obj_head.parts[0].textures.diffuse - glb_head.parts[0].textures.diffuse)) == 0
    assert all(any("OpenGL" in note for note in head.notes) for head in heads)


def test_ict_facekit_has_eyeballs_and_no_shells(samples, load_head):
    head = load_head(samples / "heads/ict-facekit")
    assert {part.material_type for part in head.parts} == {MaterialType.EYE, MaterialType.SKIN, MaterialType.TEETH}
    assert 0.058 < 2 * head.landmarks[1, 0] < 0.067
