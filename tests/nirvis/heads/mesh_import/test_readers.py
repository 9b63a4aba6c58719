import struct
import subprocess
import sys
from importlib.metadata import entry_points

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blender_addon.readers import SUFFIXES
from nirvis.errors import InputError
from nirvis.heads.mesh_import.mesh_versions import MESH_SUFFIXES
from nirvis.heads.mesh_import.readers import ENTRY_POINT_GROUP, read_mesh
from nirvis.io.paths import PathSandbox

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nvn 0 0 1\nf 1/1/1 2/2/1 3/3/1 4/4/1\n"
SQUARE_TRIANGLES = [[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]]


def parse_obj(directory, text):
    (directory / "a.obj").write_bytes(text.encode())
    return read_mesh(directory / "a.obj", PathSandbox())


def parse_material(directory, statements):
    (directory / "a.mtl").write_text(f"newmtl skin\n{statements}\n")
    return parse_obj(directory, SQUARE)[0].material


@pytest.mark.parametrize(
    "text",
    [
        SQUARE,
        SQUARE.replace("\n", "\r\n"),
        SQUARE.replace("\n", "\r"),
        "\ufeff" + SQUARE.replace(" ", "\t").rstrip(),
        SQUARE.replace("\n", "  # a comment\n\n  "),
        SQUARE.replace("v 1 1 0", "v 1 1 0 1"),
        SQUARE.replace("1/1/1 2/2/1 3/3/1 4/4/1", "-4/-4 -3/-3 \\\n -2/-2 -1/-1") + "v 9 9 9\n",
    ],
)
def test_obj_formatting_does_not_change_the_mesh(tmp_path, text):
    (submesh,) = parse_obj(tmp_path, text)
    assert submesh.vertices[submesh.triangles][..., :2].tolist() == submesh.uvs.tolist() == SQUARE_TRIANGLES


@pytest.mark.parametrize("grey", ["128 128 128", "0.502 0.502 0.502", "0.502 0.502 0.502 1"])
def test_obj_vertex_colours_are_srgb_in_either_range(tmp_path, grey):
    (submesh,) = parse_obj(tmp_path, f"v 0 0 0 {grey}\nv 1 0 0 {grey}\nv 0 1 0 {grey}\nf 1//1 2//1 3//1\n")
    assert submesh.uvs is None
    assert submesh.colour_space == "srgb"
    assert submesh.colours == pytest.approx(0.502, abs=1e-3)


@pytest.mark.parametrize("coloured_first", [True, False])
@pytest.mark.parametrize("separator", ["o other\n", ""])
def test_obj_may_have_vertex_colours_on_only_some_faces(tmp_path, coloured_first, separator):
    objects = [
        "v 0 0 1 255 51 0\nv 1 0 1 255 51 0\nv 0 1 1 255 51 0\nf -3 -2 -1\n",
        "v 0 0 2\nv 1 0 2\nv 0 1 2\nf -3 -2 -1\n",
    ]
    submeshes = parse_obj(tmp_path, separator.join(objects if coloured_first else objects[::-1]))
    coloured, uncoloured = sorted(submeshes, key=lambda submesh: submesh.vertices[submesh.triangles[0, 0], 2])
    assert coloured.colours[coloured.triangles[0]] == pytest.approx(np.tile([1, 0.2, 0], (3, 1)))
    assert uncoloured.colours is None


def test_obj_may_have_uvs_on_only_some_faces(tmp_path):
    without_uvs, with_uvs = parse_obj(tmp_path, SQUARE + "f 1 2 4\n")
    assert without_uvs.uvs is None
    assert with_uvs.uvs.tolist() == SQUARE_TRIANGLES


@given(st.integers(0, len(SQUARE) - 1), st.text("vft /-.19#\nx\0", max_size=4))
def test_corrupt_obj_is_either_valid_or_rejected(tmp_path_factory, offset, corruption):
    directory = tmp_path_factory.mktemp("obj")
    try:
        submeshes = parse_obj(directory, SQUARE[:offset] + corruption + SQUARE[offset + 2 :])
    except InputError as error:
        assert str(directory / "a.obj") in str(error)
    else:
        assert all(np.all(submesh.triangles < len(submesh.vertices)) for submesh in submeshes)


def test_unassigned_material_is_used_and_file_names_may_contain_spaces(tmp_path):
    (tmp_path / "my mesh.mlt").write_text("newmtl x\nmap_Kd -s 1 1 1 -clamp on 2 eyes.png\nDISP -bm 0.5 n.png\n")
    textures = parse_obj(tmp_path, "mtllib C:\\out\\My Mesh.MLT\n" + SQUARE)[0].material.textures
    assert {kind: texture.name for kind, texture in textures.items()} == {"diffuse": "2 eyes.png", "bump": "n.png"}


def test_mtl_texture_options_are_parsed(tmp_path):
    statements = "map_Kd -o 0.25 -0.5 -s 2 3 1 -mm 0.1 0.8 -clamp on a.png\nbump b.png -bm 0.5\nmap_Pr -imfchan b c.png"
    textures = parse_material(tmp_path, statements).textures
    diffuse = textures["diffuse"].sampling
    assert diffuse.uv_transform == ((2, 0, 0.25), (0, 3, -0.5))
    assert (diffuse.gain[0], diffuse.bias[0], diffuse.is_clamped) == (0.8, 0.1, True)
    assert (textures["bump"].name, textures["bump"].sampling.gain[0]) == ("b.png", 0.5)
    assert textures["roughness"].sampling.channel == 2


def test_mtl_features_that_are_not_read_are_listed(tmp_path):
    material = parse_material(tmp_path, "Kd 1 0.5 0.5\nmap_Kd -t 1 1 a.png\nKe 1 1 1\nPm 0.0\nPr 0.3")
    assert material.unsupported_features == ("the turbulence (-t) of map_kd", "the tint Kd 1 0.5 0.5 of map_Kd")
    assert (material.ignored_properties, material.roughness) == (("emission",), 0.3)


def test_mtl_accepts_decimal_commas_and_lists_non_numeric_values(tmp_path):
    material = parse_material(tmp_path, "Kd 0,5 0,25 0,1\nbump -bm strong b.png")
    assert material.colour == (0.5, 0.25, 0.1)
    assert material.unsupported_features == ("the non-numeric value 'strong'",)


def test_material_names_may_contain_a_number_sign(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl Material #1\nPr 0.1\nnewmtl Material #2\nPr 0.2\n")
    assert parse_obj(tmp_path, "usemtl Material #2 # a comment\n" + SQUARE)[0].material.roughness == 0.2


@given(
    polygons=st.lists(st.lists(st.integers(0, 7), min_size=3, max_size=6), min_size=1, max_size=30),
    encoding=st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
)
def test_ply_polygons_of_mixed_sizes_become_fans(tmp_path_factory, polygons, encoding):
    def encode_row(layout, *values):
        if encoding == "ascii":
            return " ".join(map(str, values)).encode() + b"\n"
        return struct.pack((">" if "big" in encoding else "<") + layout, *values)

    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 8\nproperty float x\nproperty double y\nproperty float32 z\n"
        f"element face {len(polygons)}\nproperty list uchar int vertex_indices\nproperty short flags\nend_header\n"
    )
    rows = [encode_row("fdf", index, 2 * index, 0.5) for index in range(8)]
    rows += [encode_row(f"B{len(polygon)}ih", len(polygon), *polygon, 3) for polygon in polygons]
    path = tmp_path_factory.mktemp("ply") / "a.ply"
    path.write_bytes(header.encode() + b"".join(rows))
    (submesh,) = read_mesh(path, PathSandbox())
    expected = [[polygon[0], *polygon[i : i + 2]] for polygon in polygons for i in range(1, len(polygon) - 1)]
    assert submesh.vertices[3].tolist() == [3, 6, 0.5]
    assert submesh.triangles.tolist() == expected


def test_entry_points_and_the_extension_cover_every_other_format():
    entry_point_suffixes = {f".{name}" for name in entry_points(group=ENTRY_POINT_GROUP).names}
    assert entry_point_suffixes == set(SUFFIXES) == set(MESH_SUFFIXES) - {".obj", ".ply"}


def test_without_bpy_obj_loads_and_glb_names_the_extra(write_head, tmp_path):
    (tmp_path / "b.glb").write_bytes(b"glTF")
    script = (
        "import sys; sys.modules['bpy'] = None; from pathlib import Path;"
        "from nirvis.heads.mesh_import.source import load_single_head;"
        "print(len(load_single_head(Path(sys.argv[1])).landmarks)); load_single_head(Path(sys.argv[2]))"
    )
    command = [sys.executable, "-c", script, write_head(image_format=".tga"), tmp_path / "b.glb"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "5\n"
    assert "b.glb needs the cycles extra" in result.stderr
