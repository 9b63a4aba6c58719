import dataclasses

import cv2
import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.engines import prepare_head, prepare_shot
from nirvis.geometry.raster import rasterize_front_view, rasterize_uvs
from nirvis.geometry.uv import sample_texture
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, Region, make_constant_texture
from nirvis.heads.mesh_import.transforms import transform_points
from nirvis.io.images import encode_srgb
from nirvis.optics.environments import INDOOR_ENVIRONMENT, EnvironmentLibrary
from nirvis.optics.nir import compute_nir_textures
from nirvis.sampling.shots import KeyLight, LightParameters, Shot
from tests.support.head_exports import ExportStyle, resample_face
from tests.support.mesh_writers import format_rows, sample_vertex_colours, write_image, write_obj, write_ply
from tests.support.round_trips import ROUND_TRIP_SPEC

TEXTURE_SIDE = 512
FOREHEAD_XZ = np.array([0.0, 0.045])


def render_position_texture(mesh):
    layout = rasterize_uvs(mesh.uvs, (TEXTURE_SIDE, TEXTURE_SIDE))
    return layout.scatter_to_image(
        layout.interpolate_attributes(mesh.vertices[mesh.triangles[layout.triangle_indices]])
    )


def find_uv(mesh, x, z):
    raster = rasterize_front_view(mesh.vertices, mesh.triangles, (x - 1e-4, x + 1e-4, z - 1e-4, z + 1e-4), 2e-4)
    return raster.interpolate_attributes(mesh.uvs[raster.triangle_indices])


@pytest.fixture(scope="module")
def environments():
    return EnvironmentLibrary(None, None)


@pytest.mark.parametrize("convention", ["opengl", "directx", "object", "bump", "flipped directx"])
def test_bump_is_brighter_on_the_side_that_faces_the_light(
    anna, make_skin_head, write_head, load_head, cycles_engine, environments, convention
):
    positions = render_position_texture(anna.parts[0].mesh)
    heights = np.exp(-np.sum((positions[..., ::2] - FOREHEAD_XZ) ** 2, axis=2) / 0.009**2)
    heights *= (np.abs(positions[..., 1]) < 0.04) & positions.any(axis=2)
    row_slopes, column_slopes = np.gradient(heights)
    normal_z = np.full_like(heights, 2 * np.abs(column_slopes).max())
    normal = normalize_vectors(np.dstack([-column_slopes, row_slopes, normal_z]))
    style = {"normals": convention.split()[-1], "flip_v": "flipped" in convention, "rotation_vector": (0.4, 2.0, -1.0)}
    directory = write_head(make_skin_head(normal=normal), **style)
    if convention == "bump":
        write_image(directory / "skin normal.png", heights, np.uint16)
    head = load_head(directory)
    skin = head.parts[0]

    def render_luminance(normal_texture, azimuth_deg, elevation_deg):
        textures = MaterialTextures(
            make_constant_texture(0.4, 0.4, 0.4), make_constant_texture(0), normal=normal_texture
        )
        matte_head = Head((Part("skin", MaterialType.CLOTHES, skin.mesh, textures),), head.landmarks)
        prepared_head = prepare_head(matte_head, ROUND_TRIP_SPEC)
        shot = Shot(LightParameters(INDOOR_ENVIRONMENT, key=KeyLight(20, azimuth_deg, elevation_deg)))
        prepared_shot = prepare_shot(prepared_head, shot, environments, spectra=("vis",))
        (images,) = cycles_engine.render_shots(prepared_head, [prepared_shot], environments)
        return images["vis"].mean(axis=2), prepared_shot.camera

    file_to_head = np.linalg.inv(head.attributes["to_file"])
    peak = positions[np.unravel_index(heights.argmax(), heights.shape)]
    for light_angles, toward_light in (((-60, 0), (-0.006, 0, 0)), ((0, 65), (0, 0, 0.006))):
        mapped_image, camera = render_luminance(skin.textures.normal, *light_angles)
        flat_image, _ = render_luminance(None, *light_angles)
        file_points = ExportStyle(**style).transform_to_file(peak + np.outer((1, -1), toward_light))
        pixels = camera.project_points(transform_points(file_to_head, file_points))
        lit_gain, shaded_gain = (
            cv2.getRectSubPix(mapped_image / (flat_image + 1e-6), (1, 1), tuple(pixel))[0, 0] for pixel in pixels
        )
        assert lit_gain > 1.03
        assert shaded_gain < 0.97


@pytest.mark.parametrize("stored_kind", ["roughness", "gloss"])
def test_gloss_is_distinguished_from_roughness_by_its_values(anna, make_skin_head, write_head, load_head, stored_kind):
    nose_offsets = render_position_texture(anna.parts[0].mesh) - anna.landmarks[2]
    roughness = 0.58 - 0.22 * np.exp(-np.sum(nose_offsets**2, axis=2) / 0.04**2)
    directory = write_head(make_skin_head())
    write_image(directory / "map7.png", roughness if stored_kind == "roughness" else 1 - roughness)
    (directory / "scan.mtl").write_text("newmtl skin\nmap_Kd skin albedo.png\nmap_Ns map7.png\n")
    skin = load_head(directory).parts[0]
    assert sample_texture(skin.textures.roughness, find_uv(skin.mesh, 0, -0.035)) == pytest.approx(0.36, abs=0.03)


def test_vertex_colours_are_baked_to_a_texture(anna, load_head, tmp_path):
    write_ply(tmp_path / "a.ply", [(anna.parts[0], {})], vertex_colours=True)
    head = load_head(tmp_path)
    assert compute_skin_tone(head) == pytest.approx(compute_skin_tone(anna), rel=0.12)
    assert not head.warnings


def test_vertex_colours_survive_an_uncoloured_object_that_shares_their_positions(anna, load_head, tmp_path):
    skin = anna.parts[0]
    vertices, triangles = skin.mesh.vertices, skin.mesh.triangles
    (tmp_path / "a.obj").write_text(
        "o shirt\n"
        + format_rows("v %f %f %f\n", vertices)
        + format_rows("f %d %d %d\n", triangles[vertices[triangles[:, 0], 2] < -0.15] + 1)
        + "o skin\n"
        + format_rows("v %f %f %f %f %f %f\n", np.hstack([vertices, sample_vertex_colours(skin)]))
        + format_rows("f %d %d %d\n", triangles + len(vertices) + 1)
    )
    head = load_head(tmp_path)
    assert compute_skin_tone(head) == pytest.approx(compute_skin_tone(anna), rel=0.12)
    assert head.parts[0].textures.diffuse.min() > 0


def test_mtl_scale_offset_and_bump_multiplier_are_applied(anna, make_skin_head, write_head, load_head):
    """The textures are shifted by half of their width, so their edge crosses triangles of the mesh."""
    original = anna.parts[0]
    mesh = dataclasses.replace(original.mesh, uvs=original.mesh.uvs * np.float32([1, 0.5]))
    diffuse = np.roll(original.textures.diffuse, original.textures.diffuse.shape[1] // 2, axis=1)
    normal = np.broadcast_to(np.float32([0.28, 0, 0.96]), (8, 8, 3))
    directory = write_head(make_skin_head(mesh, diffuse=diffuse, normal=normal))
    (directory / "scan.mtl").write_text(
        "newmtl skin\nmap_Kd -s 1 2 -o 0.5 0 skin albedo.png\nmap_Bump -bm 0.5 skin normal.png\n"
    )
    skin = load_head(directory).parts[0]
    actual, expected = (sample_texture(part.textures.diffuse, part.mesh.uvs.mean(axis=1)) for part in (skin, original))
    assert np.percentile(np.abs(actual - expected), 99) < 0.02
    assert skin.textures.normal[..., 0] / skin.textures.normal[..., 2] == pytest.approx(0.5 * 0.28 / 0.96, abs=0.005)


@pytest.mark.parametrize("is_referenced", [True, False])
def test_each_udim_tile_gets_its_own_texture(anna, make_skin_head, load_head, tmp_path, is_referenced):
    mesh, diffuse = anna.parts[0].mesh, anna.parts[0].textures.diffuse
    back_mask = mesh.vertices[mesh.triangles[:, 0], 1] > 0.09
    (tiled,) = make_skin_head(dataclasses.replace(mesh, uvs=mesh.uvs + back_mask[:, None, None] * (1, 0))).parts
    write_obj(tmp_path / "a.obj", [(tiled, {"albedo": tmp_path / "color.<UDIM>.png"} if is_referenced else {})])
    write_image(tmp_path / "color.1001.png", encode_srgb(diffuse))
    write_image(tmp_path / "color.1002.png", np.full((8, 8, 3), (0.0, 0.0, 1.0)))
    face, back = (part for part in load_head(tmp_path).parts if part.material_type is MaterialType.SKIN)
    assert len(back.mesh.triangles) == back_mask.sum()
    assert 0 <= back.mesh.uvs.min() < back.mesh.uvs.max() <= 1
    assert back.textures.diffuse[4, 4].tolist() == [0, 0, 1]
    assert face.textures.diffuse.shape == diffuse.shape


def test_painted_eyes_brows_and_lips_get_their_own_nir_albedo(anna, write_head, load_head):
    x, z = np.meshgrid(np.linspace(-0.1, 0.1, TEXTURE_SIDE), np.linspace(0.1, -0.1, TEXTURE_SIDE))
    eye_x, mouth_z = anna.landmarks[1, 0], anna.landmarks[3:, 2].mean()
    diffuse = np.full((TEXTURE_SIDE, TEXTURE_SIDE, 3), (0.45, 0.28, 0.2))
    diffuse[np.hypot((np.abs(x) - eye_x) / 0.013, z / 0.005) < 1] = (0.5, 0.47, 0.44)  # sclera
    diffuse[np.hypot(np.abs(x) - eye_x, z) < 0.0055] = (0.04, 0.02, 0.01)  # iris
    diffuse[np.hypot((np.abs(x) - eye_x) / 0.022, (z - 0.02) / 0.004) < 1] = (0.06, 0.04, 0.03)  # brows
    diffuse[np.hypot(x / 0.023, (z - mouth_z) / 0.008) < 1] = (0.25, 0.06, 0.06)  # lips
    mesh = resample_face([part.mesh for part in anna.parts], 0.002)
    head = load_head(
        write_head(Head((Part("skin", MaterialType.SKIN, mesh, MaterialTextures(diffuse)),), anna.landmarks))
    )
    skin = head.parts[0]
    assert not any(part.material_type is MaterialType.EYE for part in head.parts)

    def sample_at(texture, x, z):
        return sample_texture(texture, np.array([[x, z]]) * 5 + 0.5)[0]

    nir_diffuse = compute_nir_textures(skin, 0.45, Spec()).diffuse
    relative_albedo = nir_diffuse / sample_at(nir_diffuse, eye_x, -0.03)  # to the cheek
    # In the red channel, these three are 0.09, 0.13 and 0.56.
    assert 0.39**2.2 < sample_at(relative_albedo, eye_x + 0.004, 0) < 0.78**2.2  # real irises, from 8-bit values
    assert sample_at(relative_albedo, eye_x, 0.02) < 0.4
    assert 0.79**2.2 < sample_at(relative_albedo, 0, mouth_z - 0.004) < 0.97**2.2  # real lips, from 8-bit values
    assert sample_at(skin.textures.regions[Region.LIPS], 0, mouth_z - 0.004) > 0.8
    assert sample_at(skin.textures.regions[Region.SCLERA], eye_x + 0.009, 0) > 0.8


def test_large_textures_are_downsampled_only_if_a_texel_size_is_given(anna, make_skin_head, write_head, load_head):
    diffuse = cv2.resize(anna.parts[0].textures.diffuse, (4096, 2048))
    directory = write_head(make_skin_head(diffuse=diffuse), image_format=".jpg")
    assert load_head(directory, 1.2).parts[0].textures.diffuse.shape == (512, 1024, 3)
    assert load_head(directory).parts[0].textures.diffuse.shape == (2048, 4096, 3)
