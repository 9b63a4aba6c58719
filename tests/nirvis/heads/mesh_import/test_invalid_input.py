import dataclasses
import json
import os
import re

import cv2
import numpy as np
import pytest

from nirvis.errors import InputError
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.mesh_import.source import MeshSource

CUBE = "".join(f"v {i & 1} {i >> 1 & 1} {i >> 2}\n" for i in range(8)) + "f 1 2 4 3\nf 5 6 8 7\nf 1 2 6 5\nf 3 4 8 7\n"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
OVERSIZED_PLY = "ply\nformat binary_little_endian 1.0\nelement vertex 9000000\nproperty float x\nend_header\n"
HTML_PAGE = "<html>Sign in to download</html>"


def mark_cycles(*values):
    return pytest.param(*values, marks=pytest.mark.cycles)


@pytest.fixture
def get_error_message(load_head):
    """A function that expects loading a head to raise a one-line `InputError`, and returns that line."""

    def get_error_message(path, **options):
        with pytest.raises(InputError) as raised:
            load_head(path, **options)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return get_error_message


@pytest.mark.parametrize(
    ("name", "content", "expected_cause"),
    [
        ("a.obj", CUBE, "too few for a face"),
        ("a.glb", "", "is empty"),
        ("a.fbx", LFS_POINTER, "git lfs pull"),
        ("a.ply", OVERSIZED_PLY, "9,000,000 vertices, and the limit"),
        *((f"a.{suffix}", HTML_PAGE, "again") for suffix in ("obj", "ply")),
        *(mark_cycles(f"a.{suffix}", HTML_PAGE, "again") for suffix in ("glb", "fbx", "usd", "usdz", "blend")),
    ],
)
def test_error_names_the_invalid_file_and_the_cause(tmp_path, get_error_message, name, content, expected_cause):
    (tmp_path / name).write_text(content)
    message = get_error_message(tmp_path)
    assert name in message
    assert expected_cause in message


@pytest.mark.parametrize("suffix", [".obj", ".ply", *map(mark_cycles, (".glb", ".fbx", ".usdc", ".blend"))])
def test_truncated_mesh_is_rejected(write_head, get_error_message, make_skin_head, suffix):
    path = write_head(make_skin_head(), suffix=suffix, links_textures=False) / f"scan{suffix}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6].rstrip())
    assert "truncated" in get_error_message(path).replace(str(path), "")


def test_nan_vertices_are_rejected(write_head, get_error_message):
    path = write_head() / "scan.obj"
    path.write_text(re.sub(r"\nv \S+", "\nv nan", path.read_text(), count=3))
    assert "3 vertices that are NaN" in get_error_message(path)


def test_back_of_a_head_is_rejected_unless_loading_is_lenient(write_head, load_head, get_error_message, anna):
    path = write_head(eyes="none") / "scan.obj"
    is_at_back = anna.parts[0].mesh.vertices[:, 1] > 0.04
    lines = path.read_text().splitlines()
    lines = [line for line in lines if line[:2] != "f " or is_at_back[int(line.split()[1].split("/")[0]) - 1]]
    path.write_text("\n".join(lines) + "\n")
    assert "No complete face was found" in get_error_message(path)
    (path.parent / "head.toml").write_text("landmarks = [[5, 0, 0], [6, 0, 0], [5.5, -1, -1], [5, 0, -2], [6, 0, -2]]")
    assert "not on its surface" in load_head(path, lenient=True).warnings[0]


@pytest.mark.parametrize(
    ("defect", "suffix"), [("missing", ".jpg"), ("pointer", ".jpg"), ("truncated", ".jpg"), ("truncated", ".tga")]
)
def test_referenced_diffuse_texture_must_be_valid(write_head, get_error_message, defect, suffix):
    path = write_head(image_format=suffix) / f"skin albedo{suffix}"
    path.write_bytes(LFS_POINTER.encode() if defect == "pointer" else path.read_bytes()[:-2000])
    if defect == "missing":
        path.unlink()
    message = get_error_message(path.parent)
    assert path.name in message
    assert defect in message


def test_uncoloured_head_gets_a_warning_and_ignores_an_unrelated_photo(write_head, load_head):
    directory = write_head(links_textures=False, eyes="none")
    for path in directory.glob("*.png"):
        path.unlink()
    noise = np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8)
    cv2.imwrite(str(directory / "IMG_0042.jpg"), cv2.resize(noise, (256, 256)))
    head = load_head(directory)
    red, green, blue = compute_skin_tone(head)
    assert red > green > blue
    assert any("uniform skin tone" in warning for warning in head.warnings)


def test_face_that_crosses_a_texture_edge_gets_a_warning(anna, make_skin_head, write_head, load_head):
    mesh = anna.parts[0].mesh
    nose_uv = mesh.uvs.reshape(-1, 2)[mesh.vertices[mesh.triangles.ravel(), 1].argmin()]
    head = load_head(write_head(make_skin_head(dataclasses.replace(mesh, uvs=mesh.uvs - (nose_uv[0] + 0.05, 0)))))
    assert any("cross the edge of their texture" in warning for warning in head.warnings)


@pytest.mark.parametrize("referrer", ["material", "overrides", "symlink"])
def test_texture_outside_the_root_is_not_read(write_head, get_error_message, tmp_path, referrer):
    directory = write_head(eyes="none")
    outside_path = (directory / "skin albedo.png").rename(tmp_path / "private.png")
    if referrer == "material":
        (directory / "scan.mtl").write_text(f"newmtl skin\nmap_Kd {outside_path}\n")
    elif referrer == "overrides":
        (directory / "head.toml").write_text('[maps]\ndiffuse = "../private.png"')
    else:
        (directory / "skin albedo.png").symlink_to(outside_path)
    assert outside_path in [path.resolve() for path in MeshSource(directory).list_files("anna")]
    assert outside_path not in [path.resolve() for path in MeshSource(directory, directory).list_files("anna")]
    assert re.search("is missing|is outside", get_error_message(directory, root=directory))


@pytest.mark.parametrize("suffix", [".obj", *map(mark_cycles, (".gltf", ".usda", ".blend"))])
def test_mesh_outside_the_root_is_not_read(write_head, get_error_message, make_skin_head, tmp_path, suffix):
    outside_path = write_head(make_skin_head(), suffix=suffix, links_textures=False) / f"scan{suffix}"
    root = tmp_path / "upload"
    root.mkdir()
    if suffix == ".obj":
        (root / "a.obj").symlink_to(outside_path)
    elif suffix == ".gltf":
        document = json.loads(outside_path.read_text())
        document["buffers"][0]["uri"] = "../anna/scan.bin"
        (root / "a.gltf").write_text(json.dumps(document))
    elif suffix == ".usda":
        (root / "a.usda").write_text("#usda 1.0\n(subLayers = [@./inner.txt.usda@])\n")
        (root / "inner.txt.usda").write_text("#usda 1.0\n(subLayers = [@../anna/scan.usda@])\n")
    else:
        import bpy

        write_library(root / "a.blend", bpy.data.objects.new("linked", link_block(outside_path, "meshes", "skin")))
    assert "is outside" in get_error_message(root / f"a{suffix}", root=root)


@pytest.mark.cycles
@pytest.mark.parametrize("compress", [False, True])
def test_library_outside_the_root_is_not_opened(
    write_head, load_head, get_error_message, make_skin_head, tmp_path, compress
):
    """The head links an object from a file in the root, which links its mesh from outside."""
    outside_path = write_head(make_skin_head(), suffix=".blend", links_textures=False) / "scan.blend"
    import bpy

    root = tmp_path / "upload"
    inner_path = root / "parts/inner.blend"
    inner_path.parent.mkdir(parents=True)
    options = {"path_remap": "RELATIVE_ALL", "compress": compress}
    write_library(inner_path, bpy.data.objects.new("inner", link_block(outside_path, "meshes", "skin")), **options)
    scene = bpy.data.scenes.new("outer")
    scene.collection.objects.link(link_block(inner_path, "objects", "inner"))
    write_library(root / "a.blend", scene, **options)
    os.utime(outside_path, (0, 1))  # a read would update the access time
    assert 'inner.blend refers to "scan.blend", which is outside' in get_error_message(root / "a.blend", root=root)
    assert outside_path.stat().st_atime == 0
    assert load_head(inner_path, root=tmp_path).parts


def link_block(path, collection_name, block_name):
    import bpy

    with bpy.data.libraries.load(str(path), link=True) as (_, linked):
        setattr(linked, collection_name, [block_name])
    return getattr(linked, collection_name)[0]


def write_library(path, block, **options):
    import bpy

    bpy.data.libraries.write(str(path), {block}, **options)
    bpy.data.batch_remove([block, *bpy.data.libraries])
