import dataclasses

import numpy as np
import pytest

from nirvis.config.people import PopulationSettings
from nirvis.geometry.uv import sample_texture
from nirvis.heads.head import Region
from nirvis.heads.mesh_import.face_masks import FaceView
from nirvis.heads.procedural import generate_person
from tests.support.head_exports import compute_pupil_offsets, resample_face
from tests.support.mesh_writers import write_obj


def write_uncoloured_face(directory, blink):
    """Write a face whose eyes are part of the skin's surface, as in the Basel Face Model."""
    parts = [part for part in generate_person(0, "anna", PopulationSettings()).parts if part.name in ("skin", "eyes")]
    meshes = [
        dataclasses.replace(part.mesh, vertices=part.mesh.vertices + blink * part.mesh.morphs.get("blink", 0))
        for part in parts
    ]
    assert len(meshes) == 2
    write_obj(directory / "a.obj", [(dataclasses.replace(parts[0], mesh=resample_face(meshes, 0.0015)), {})])
    return directory


def test_open_eyes_without_colour_get_a_sclera_and_an_iris(load_head, tmp_path):
    head = load_head(write_uncoloured_face(tmp_path, blink=0))
    skin = head.parts[0]
    view = FaceView.from_mesh(skin.mesh)
    assert "Eyes: painted on the skin." in head.notes
    pupil_offsets = compute_pupil_offsets(generate_person(0, "anna", PopulationSettings()))
    for eye, pupil_offset in zip(head.landmarks[:2], pupil_offsets, strict=True):
        eye_mask = np.linalg.norm(view.points - eye, axis=1) < 0.017
        for region in (Region.IRIS, Region.SCLERA):
            area_mm2 = view.sample_texture(skin.textures.regions[region])[eye_mask].sum()
            assert 20 < area_mm2 < 130
        pupil_weights = view.sample_texture(skin.textures.regions[Region.PUPIL])[eye_mask]
        assert np.average(view.points[eye_mask, ::2], axis=0, weights=pupil_weights) == pytest.approx(
            (eye + pupil_offset)[::2], abs=0.003
        )


def test_closed_eyes_without_colour_stay_closed(load_head, tmp_path):
    assert "Eyes: closed." in load_head(write_uncoloured_face(tmp_path, blink=1)).notes


@pytest.mark.cycles
def test_closed_eyes_of_a_real_scan_without_colour_stay_closed(samples, load_head):
    assert "Eyes: closed." in load_head(samples / "heads/lee-perry-smith-fbx", 1.2).notes


def test_uncoloured_head_with_udim_tiles_has_brows_and_lips_only_on_its_face(samples, load_head):
    skin = load_head(samples / "heads/ict-facekit", 1.2).parts[0]
    green = sample_texture(skin.textures.diffuse, skin.mesh.uvs.mean(axis=1))[:, 1]
    dark_centres = skin.mesh.vertices[skin.mesh.triangles[green < 0.85 * np.median(green)]].mean(axis=1)
    assert len(dark_centres) > 100
    assert np.abs(dark_centres[:, 0]).max() < 0.065
    assert dark_centres[:, 2].max() < 0.035
