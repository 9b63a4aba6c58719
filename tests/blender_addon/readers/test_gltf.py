import ctypes
import json

import numpy as np
import pytest

from blender_addon.readers import read_mesh
from nirvis.errors import InputError
from nirvis.geometry.uv import sample_texture
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.mesh_import.source import load_single_head
from nirvis.io.images import decode_srgb, encode_srgb
from nirvis.io.paths import PathSandbox
from tests.support.mesh_writers import sample_vertex_colours, write_image

pytestmark = pytest.mark.cycles


class GltfFile:
    """A .gltf file of one unindexed part, in which every buffer view has its own file. Texture 0 is its colour."""

    def __init__(self, directory, part):
        self.path = directory / "a.gltf"
        self.material, self.primitive = {"name": "skin"}, {"attributes": {}, "material": 0}
        self.document = {
            "asset": {"version": "2.0"},
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [self.primitive]}],
            "materials": [self.material],
        }
        self.positions = part.mesh.vertices[part.mesh.triangles.ravel()]
        self.uvs = part.mesh.uvs.reshape(-1, 2) * (1, -1) + (0, 1)  # glTF's V points down
        self.set_attribute("POSITION", self.positions)
        self.set_attribute("TEXCOORD_0", self.uvs)
        self.pbr = self.material["pbrMetallicRoughness"] = {"metallicFactor": 0}
        self.pbr["baseColorTexture"] = self.add_texture(encode_srgb(part.textures.diffuse))

    def add_item(self, collection, **item):
        self.document.setdefault(collection, []).append(item)
        return len(self.document[collection]) - 1

    def add_buffer(self, data):
        name = f"{len(self.document.get('buffers', ()))}.bin"
        self.path.with_name(name).write_bytes(data)
        return {"buffer": self.add_item("buffers", uri=name, byteLength=len(data)), "byteLength": len(data)}

    def add_texture(self, image):
        name = f"image {len(self.document.get('images', ()))}.png"
        write_image(self.path.with_name(name), image)
        return {"index": self.add_item("textures", source=self.add_item("images", uri=name.replace(" ", "%20")))}

    def set_attribute(self, name, values):
        view_index = self.add_item("bufferViews", **self.add_buffer(values.astype("<f4").tobytes()))
        self.primitive["attributes"][name] = self.add_item(
            "accessors", bufferView=view_index, componentType=5126, count=len(values), type=f"VEC{values.shape[1]}"
        )

    def write_file(self, *required_extensions):
        extensions = dict.fromkeys(("extensionsUsed", "extensionsRequired"), required_extensions)
        self.path.write_text(json.dumps(self.document | (extensions if required_extensions else {})))
        return self.path


@pytest.fixture
def gltf(anna, tmp_path):
    return GltfFile(tmp_path, anna.parts[0])


def test_factors_scale_their_textures(anna, gltf):
    gltf.pbr["baseColorFactor"] = [0.9, 0.7, 0.5, 1]
    gltf.pbr["metallicRoughnessTexture"] = gltf.add_texture(np.full((4, 4, 3), (0, 0.8, 0)))
    gltf.pbr["roughnessFactor"] = 0.5
    gltf.material["normalTexture"] = gltf.add_texture(np.full((4, 4, 3), (0.64, 0.5, 0.98))) | {"scale": 2}
    head = load_single_head(gltf.write_file())
    textures = head.parts[0].textures
    assert np.median(textures.diffuse / anna.parts[0].textures.diffuse, axis=(0, 1)) == pytest.approx(
        [0.9, 0.7, 0.5], abs=0.01
    )
    assert textures.roughness == pytest.approx(0.4)
    assert textures.normal[..., 0] / textures.normal[..., 2] == pytest.approx(2 * 0.28 / 0.96, abs=0.01)
    assert not head.warnings


def test_constant_factors_apply_and_ignored_properties_are_noted(gltf):
    gltf.pbr["roughnessFactor"] = 0.7
    gltf.material["emissiveFactor"] = [1, 0, 0]
    gltf.material["extensions"] = {"KHR_materials_specular": {"specularFactor": 0.4}}
    head = load_single_head(gltf.write_file("KHR_materials_specular"))
    assert head.parts[0].textures.roughness == pytest.approx(0.7)
    assert head.parts[0].textures.specular == pytest.approx(0.4 * 0.04 / 0.08)
    assert 'Material "skin", not rendered: emission.' in head.notes


def test_second_uv_set_and_rotation_apply_and_a_texture_on_another_set_is_reported(anna, gltf):
    """The expected UVs follow KHR_texture_transform's definition: translation, times rotation, times scale."""
    angle, scale, offset = 0.6, np.array([2, 3]), np.array([0.3, -0.2])
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    gltf.set_attribute("TEXCOORD_0", gltf.positions[:, :2])
    gltf.set_attribute("TEXCOORD_1", (gltf.uvs - offset) @ rotation / scale)
    transform = {"rotation": angle, "scale": scale.tolist(), "offset": offset.tolist()}
    gltf.pbr["baseColorTexture"] |= {"texCoord": 1, "extensions": {"KHR_texture_transform": transform}}
    gltf.material["normalTexture"] = gltf.add_texture(np.full((4, 4, 3), (0.64, 0.5, 0.98)))
    head = load_single_head(gltf.write_file("KHR_texture_transform"))
    assert head.parts[0].mesh.uvs == pytest.approx(anna.parts[0].mesh.uvs, abs=1e-5)
    assert head.parts[0].textures.normal is None
    (warning,) = head.warnings
    assert "its normal texture, which uses another UV map" in warning


def test_textures_with_different_transforms_stay_aligned(gltf):
    """The normal texture is rotated by 90 degrees, so its +X is the mesh's -V."""
    roughness = np.zeros((64, 64, 3))
    roughness[:, :32, 1], roughness[:, 32:, 1] = 0.4, 0.6
    shift = {"KHR_texture_transform": {"offset": [0.5, 0]}}
    gltf.pbr["metallicRoughnessTexture"] = gltf.add_texture(roughness) | {"extensions": shift}
    rotation = {"KHR_texture_transform": {"rotation": np.pi / 2}}  # u' = v and v' = -u, with V down
    gltf.material["normalTexture"] = gltf.add_texture(np.full((4, 4, 3), (0.64, 0.5, 0.98))) | {"extensions": rotation}
    textures = load_single_head(gltf.write_file("KHR_texture_transform")).parts[0].textures
    assert sample_texture(textures.roughness, np.array([[0.25, 0.5], [0.75, 0.5]])) == pytest.approx([0.6, 0.4])
    assert textures.normal[1, 1] == pytest.approx([0, -0.28, 0.96], abs=0.01)


@pytest.mark.parametrize("stored_space", ["linear", "srgb"])
def test_vertex_colours_give_the_skin_tone_in_either_colour_space(anna, gltf, stored_space):
    light_tone = np.array([0.6, 0.38, 0.3])
    colours = decode_srgb(sample_vertex_colours(anna.parts[0])) * light_tone / compute_skin_tone(anna)
    colours = colours[anna.parts[0].mesh.triangles.ravel()].clip(0, 1)
    gltf.set_attribute("COLOR_0", colours if stored_space == "linear" else encode_srgb(colours))
    gltf.material["pbrMetallicRoughness"] = {"baseColorFactor": [0.8, 0.8, 0.8, 1]}
    gltf.path.with_name("image 0.png").unlink()
    head = load_single_head(gltf.write_file())
    assert compute_skin_tone(head) == pytest.approx(0.8 * light_tone, rel=0.12)
    assert any("decoded as sRGB" in warning for warning in head.warnings) == (stored_space == "srgb")


def assert_same_submesh(path, expected, tolerance):
    (actual,) = read_mesh(path, PathSandbox())
    assert actual.vertices[actual.triangles] == pytest.approx(expected.vertices[expected.triangles], abs=tolerance)
    assert np.abs(actual.uvs - expected.uvs).max() <= tolerance
    assert actual.material.textures == expected.material.textures


def test_meshopt_compression_is_decoded(gltf):
    (expected,) = read_mesh(gltf.write_file(), PathSandbox())
    from blender_addon.readers.gltf_compression import load_meshoptimizer

    data, count = gltf.positions.tobytes(), len(gltf.positions)
    output = ctypes.create_string_buffer(2 * len(data))
    sizes = map(ctypes.c_size_t, (count, 12))
    length = load_meshoptimizer(gltf.path).meshopt_encodeVertexBuffer(
        output, ctypes.c_size_t(len(output)), data, *sizes
    )
    parameters = gltf.add_buffer(output.raw[:length]) | {"mode": "ATTRIBUTES", "count": count, "byteStride": 12}
    gltf.document["bufferViews"][0]["extensions"] = {"KHR_meshopt_compression": parameters}
    gltf.document["buffers"][0] = {"byteLength": len(data)}
    assert_same_submesh(gltf.write_file("KHR_meshopt_compression"), expected, 0)

    parameters["byteStride"] = 7
    with pytest.raises(InputError, match=r"corrupt.*invalid byteStride 7"):
        read_mesh(gltf.write_file("KHR_meshopt_compression"), PathSandbox())


def test_draco_compression_is_decoded(gltf):
    import DracoPy

    (expected,) = read_mesh(gltf.write_file(), PathSandbox())
    faces = np.arange(len(gltf.positions)).reshape(-1, 3)
    data = DracoPy.encode(gltf.positions, faces, quantization_bits=16, tex_coord=gltf.uvs, preserve_order=True)
    unique_ids = {attribute["data"].shape[1]: attribute["unique_id"] for attribute in DracoPy.decode(data).attributes}
    gltf.primitive["extensions"] = {
        "KHR_draco_mesh_compression": {
            "bufferView": gltf.add_item("bufferViews", **gltf.add_buffer(data)),
            "attributes": {"POSITION": unique_ids[3], "TEXCOORD_0": unique_ids[2]},
        }
    }
    for accessor in gltf.document["accessors"]:
        del accessor["bufferView"]
    assert_same_submesh(gltf.write_file("KHR_draco_mesh_compression"), expected, 1e-4)


def test_unknown_required_extension_is_named_and_not_called_corrupt(gltf):
    with pytest.raises(InputError, match="requires the glTF extension VENDOR_new_codec"):
        read_mesh(gltf.write_file("VENDOR_new_codec"), PathSandbox())
