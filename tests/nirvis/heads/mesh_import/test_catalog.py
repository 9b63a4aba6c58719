import subprocess
import sys

import pytest

from nirvis.errors import InputError
from nirvis.heads.head import MaterialType
from nirvis.heads.mesh_import.catalog import Catalog
from nirvis.heads.mesh_import.image_index import ImageIndex
from nirvis.heads.mesh_import.report import ImportReport
from nirvis.heads.mesh_import.source import MeshSource, load_single_head
from nirvis.heads.mesh_import.submesh import Material, Texture
from nirvis.heads.mesh_import.texture_search import TextureFinder
from nirvis.io.paths import PathSandbox

FACESCAPE_STEMS = (
    "1_neutral 2_smile 3_mouth_stretch 4_anger 5_jaw_left 10_dimpler 17_cheek_blowing 18_eye_closed 19_brow_raiser"
)
# For each tool's directory: its files, then the expected identity, mesh and textures, from the tool's documentation.
TOOL_LAYOUTS = {
    "avatarme": (
        [
            "s1.obj",
            "s1.png",
            "s1_specAlbedo.png",
            "s1_specNormals.png",
            "s1_shape.png",
            "s1_shapeNormals.png",
            "s1_occlusion.png",
        ],
        (
            "avatarme-s1",
            "s1.obj",
            {"diffuse": "s1.png", "specular": "s1_specAlbedo.png", "normal": "s1_specNormals.png"},
        ),
    ),
    "ffhq": (
        [
            "stage1_mesh.obj",
            "stage2_mesh_id.obj",
            "stage3_mesh_id.obj",
            "stage3_mesh_exp.obj",
            "L_ball.obj",
            "R_ball.obj",
            "stage2_uv.png",
            "stage3_uv.png",
            "stage3_vis.png",
            "eye_ball_tex.png",
        ],
        ("ffhq", "stage3_mesh_id.obj", {"diffuse": "stage3_uv.png"}),
    ),
    "nextface": (
        [
            f"{name}{i}.{suffix}"
            for i in (0, 1)
            for name, suffix in [("mesh", "obj"), ("diffuseMap_", "png"), ("render_", "png"), ("roughnessMap_", "png")]
        ],
        ("nextface", "mesh0.obj", {"diffuse": "diffuseMap_0.png", "roughness": "roughnessMap_0.png"}),
    ),
    "bo": (
        ["bo.obj", "bo.png", "bo_normals.png", "bo_detail.obj", "bo_vis.jpg", "bo_depth.jpg", "bo_inputs.jpg"],
        ("bo", "bo.obj", {"diffuse": "bo.png", "normal": "bo_normals.png"}),
    ),
    "cy": (
        ["cy_hrn_mid_mesh.obj", "cy_hrn_mid_mesh.jpg", "cy_hrn_high_mesh.obj", "cy_hrn_results.jpg"],
        ("cy", "cy_hrn_mid_mesh.obj", {"diffuse": "cy_hrn_mid_mesh.jpg"}),
    ),
    "212": (
        [f"models_reg/{name}.{suffix}" for name in FACESCAPE_STEMS.split() for suffix in ("obj", "jpg")],
        ("212", "1_neutral.obj", {"diffuse": "1_neutral.jpg"}),
    ),
    "Zoë Store": (
        [
            "OBJ/Head High.OBJ",
            "FBX/Head.fbx",
            "Textures/8K/Head Albedo.TGA",
            "Textures/8K/Head Gloss.tif",
            "Textures/Eye Albedo.png",
            "Textures/Head_AO.png",
        ],
        ("Zoë_Store", "Head High.OBJ", {"diffuse": "Head Albedo.TGA", "gloss": "Head Gloss.tif"}),
    ),
}


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)
    return directory


def list_head_files(directory):
    """Return the mesh name and the skin's texture names of each head."""
    catalog = Catalog(directory, PathSandbox())
    heads = {}
    for name, entry in catalog.entries.items():
        finder = TextureFinder(entry.mesh_path, ImageIndex(catalog).list_images(entry), PathSandbox(), {})
        files = finder.find_textures(Material(), MaterialType.SKIN, 1001, ImportReport())
        heads[name] = entry.mesh_path.name, {kind: file.name for kind, file in files.items()}
    return heads


def test_directory_that_mixes_all_tools_has_one_identity_per_person(tmp_path):
    for directory_name, (file_names, _) in TOOL_LAYOUTS.items():
        create_files(tmp_path / directory_name, *file_names)
    assert list_head_files(tmp_path) == {name: (mesh, textures) for _, (name, mesh, textures) in TOOL_LAYOUTS.values()}


@pytest.mark.parametrize("tool", TOOL_LAYOUTS)
def test_head_has_the_same_files_when_its_own_directory_is_the_root(tmp_path, tool):
    file_names, (_, mesh, textures) = TOOL_LAYOUTS[tool]
    assert list(list_head_files(create_files(tmp_path / tool, *file_names)).values()) == [(mesh, textures)]


@pytest.mark.parametrize(
    ("file_names", "expected_names"),
    [
        ("000002.obj 000006.obj", "000002 000006"),
        ("head_001.obj head_002.obj", "head_001 head_002"),
        ("1_neutral.obj 1_smile.obj 2_neutral.obj 2_smile.obj", "1 2"),
        (
            "anna.obj anna.glb Anna_smile.obj anna_v2.fbx anna_LOD1.obj anna_eyes_closed.obj ben_mouth_open.obj",
            "anna ben",
        ),
        ("anna_neutral/mesh.obj anna_smile/mesh.obj ben/mesh.obj", "anna ben"),
        ("iris.obj chin.obj anna.obj anna_eyes.obj", "anna chin iris"),
        ("fbx/head.fbx scan/head.obj anna/head.obj", "anna fbx scan"),
        ("anna.obj ._anna.obj __MACOSX/ben.obj out/dataset.json out/identities/cy.obj", "anna"),
    ],
)
def test_versions_of_one_person_are_one_identity_and_different_people_are_not(tmp_path, file_names, expected_names):
    assert MeshSource(create_files(tmp_path, *file_names.split())).list_names() == expected_names.split()


def test_people_in_one_directory_get_only_their_own_textures(tmp_path):
    create_files(tmp_path, "s1.obj", "s10.obj", "s2.obj")
    create_files(tmp_path, "s1_albedo.png", "s10.png", "textures/s10_spec.png", "albedo.png")
    assert list_head_files(tmp_path) == {
        "s1": ("s1.obj", {"diffuse": "s1_albedo.png"}),
        "s10": ("s10.obj", {"diffuse": "s10.png", "specular": "s10_spec.png"}),
        "s2": ("s2.obj", {}),
    }


def test_adding_heads_changes_no_name_or_fingerprint(tmp_path):
    def compute_fingerprints():
        source = MeshSource(tmp_path)
        return {name: source.compute_fingerprint(name) for name in source.list_names()}

    create_files(tmp_path, "anna.obj", "anna.png", "set/ben.obj", "set/ben.png", "cy/mesh.obj")
    before = compute_fingerprints()
    create_files(tmp_path, "ada.obj", "ada.png", "set/bo.obj", "set/bo.png", "dee/mesh.obj")
    after = compute_fingerprints()
    assert len(after) == 6
    assert before.items() <= after.items()


@pytest.mark.parametrize("options", ["", "-s 1 1 1 -o 0 0 0 "])
def test_fingerprint_covers_a_texture_that_only_the_material_refers_to(tmp_path, options):
    create_files(tmp_path, "elsewhere/far/skin.png", "heads/anna/anna.obj")
    (tmp_path / "heads/anna/anna.mtl").write_text(f"newmtl a\nmap_Kd {options}..\\..\\elsewhere\\far\\SKIN.png\n")
    before = MeshSource(tmp_path / "heads").compute_fingerprint("anna")
    (tmp_path / "elsewhere/far/skin.png").write_text("modified")
    assert MeshSource(tmp_path / "heads").compute_fingerprint("anna") != before


def test_names_that_collide_after_sanitizing_stay_distinct(tmp_path):
    create_files(tmp_path, "a b/mesh.obj", "a_b/mesh.obj", "A_B/mesh.obj", "a?b/mesh.obj")
    assert len({name.lower() for name in MeshSource(tmp_path).list_names()}) == 4


def test_overrides_set_the_identity_and_the_mesh(tmp_path):
    create_files(tmp_path, "monday/x.obj", "tuesday/y.obj", "other/one.obj", "other/two.obj")
    for day in ("monday", "tuesday"):
        (tmp_path / day / "head.toml").write_text('identity = "../Anna"')
    (tmp_path / "other/head.toml").write_text('mesh = "TWO.obj"')
    meshes = {name: mesh for name, (mesh, _) in list_head_files(tmp_path).items()}
    assert meshes == {"_Anna": "x.obj", "other": "two.obj"}


def test_directory_without_heads_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no heads"):
        MeshSource(create_files(tmp_path, "photo.jpg")).list_names()


def test_loading_a_single_head_rejects_a_directory_of_several(tmp_path):
    with pytest.raises(InputError, match=r"contains 2 heads \(anna, ben\)"):
        load_single_head(create_files(tmp_path, "anna.obj", "ben.obj"))


def test_skipped_files_are_reported(tmp_path):
    create_files(tmp_path, "anna.obj", "anna.mtl", "anna.png", "anna_eyes.obj", "anna_smile.obj", "LICENSE", "bo/a.stl")
    versions, unsupported = MeshSource(tmp_path).list_warnings()
    assert versions.endswith(": anna_smile.obj.")
    assert unsupported.endswith(": bo/a.stl.")


def test_listing_and_hashing_do_not_import_bpy(tmp_path):
    script = (
        "import sys, pathlib; from nirvis.heads.mesh_import.source import MeshSource;"
        "source = MeshSource(pathlib.Path(sys.argv[1])); source.compute_fingerprint(*source.list_names());"
        "assert not {'bpy', 'blender_addon'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, create_files(tmp_path, "anna.fbx")], check=True)


def test_person_number_is_not_treated_as_a_udim_tile(tmp_path):
    create_files(tmp_path, "1001.obj", "1001.png", "1002.obj", "1002.png")
    finder = TextureFinder(tmp_path / "1002.obj", [], PathSandbox(), {}, frozenset({1001, 1002}))
    material = Material("", {"diffuse": Texture("1002.png", tmp_path / "1002.mtl")})
    assert finder.find_textures(material, MaterialType.SKIN, 1001, ImportReport())["diffuse"].name == "1002.png"
