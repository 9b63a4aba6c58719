"""Export of a `Head` as binary glTF 2.0, with its default variants, its morphs and 8-bit textures."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array, Head, MaterialTextures, MaterialType, Part
from nirvis.io.images import encode_png, encode_srgb, quantize_image, resize_image
from nirvis.sampling.appearance import Appearance, get_visible_parts

from .gltf_files import read_gltf_document
from .point_sets import find_wedges
from .texture_arrays import halve_image

_FLOAT, _UNSIGNED_INT = 5126, 5125  # glTF's accessor.componentType
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963  # glTF's bufferView.target
_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)
_TARGET_TEXTURE_SIDE = 4096
_ORIGIN_KEY = "nirvis_origin"


def encode_glb(head: Head, origin: Mapping[str, Any] | None = None) -> bytes:
    """Return the contents of a .glb file of `head`, in metres, with `origin` in the asset's extras."""
    builder = GltfBuilder()
    parts = get_visible_parts(head, Appearance())
    material_keys = dict.fromkeys((part.textures, part.material_type) for part in parts)
    material_indices = {key: builder.add_material(*key) for key in material_keys}
    node_indices = []
    for part in parts:
        mesh_index = builder.add_mesh(part, material_indices[part.textures, part.material_type])
        node_indices.append(builder.add_item("nodes", {"name": part.name, "mesh": mesh_index}))
    builder.add_item("scenes", {"nodes": node_indices})
    builder.add_item("buffers", {"byteLength": len(builder.buffer)})
    header = {
        "asset": {"version": "2.0", "generator": "nirvis", "extras": {_ORIGIN_KEY: origin}},
        "scene": 0,
        "extensionsUsed": ["KHR_materials_specular"],
    }
    return pack_glb(header | builder.collections, bytes(builder.buffer))


def read_glb_origin(path: Path) -> dict[str, Any] | None:
    """Return the `origin` that `encode_glb` stored in the valid glTF file `path`, or None."""
    extras = read_gltf_document(path)["asset"].get("extras")
    origin = extras.get(_ORIGIN_KEY) if isinstance(extras, dict) else None
    return origin if isinstance(origin, dict) else None


def pack_glb(document: dict[str, Any], buffer: bytes) -> bytes:
    """Return the GLB container of a glTF `document` and its first `buffer`."""
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    buffer += bytes(-len(buffer) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


class GltfBuilder:
    """Accumulates glTF's top-level arrays and one buffer. Each `add_*` method returns the index of the new item."""

    def __init__(self) -> None:
        self.collections: dict[str, list] = {}
        self.buffer = bytearray()

    def add_item(self, collection: str, item: dict[str, Any]) -> int:
        self.collections.setdefault(collection, []).append(item)
        return len(self.collections[collection]) - 1

    def add_buffer_view(self, data: bytes, **properties: int) -> int:
        view = {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": len(data), **properties}
        self.buffer += data + bytes(-len(data) % 4)
        return self.add_item("bufferViews", view)

    def add_attribute(self, values: Array) -> int:
        values = values.astype("<f4")
        accessor = {
            "bufferView": self.add_buffer_view(values.tobytes(), target=_ARRAY_BUFFER),
            "componentType": _FLOAT,
            "count": len(values),
            "type": f"VEC{values.shape[1]}",
            "min": values.min(axis=0).tolist(),
            "max": values.max(axis=0).tolist(),
        }
        return self.add_item("accessors", accessor)

    def add_indices(self, indices: Array) -> int:
        view_index = self.add_buffer_view(indices.astype("<u4").tobytes(), target=_ELEMENT_ARRAY_BUFFER)
        accessor = {"bufferView": view_index, "componentType": _UNSIGNED_INT, "count": len(indices), "type": "SCALAR"}
        return self.add_item("accessors", accessor)

    def add_texture(self, image: Array) -> int:
        view_index = self.add_buffer_view(encode_png(quantize_image(image)))
        image_index = self.add_item("images", {"bufferView": view_index, "mimeType": "image/png"})
        return self.add_item("textures", {"source": image_index})

    def add_mesh(self, part: Part, material_index: int) -> int:
        mesh = part.mesh
        first_corners, wedge_indices = find_wedges(mesh.triangles, mesh.uvs)
        vertex_indices = mesh.triangles.ravel()[first_corners]
        if mesh.normals is None:
            normals = compute_vertex_normals(mesh.vertices, mesh.triangles)
        else:
            normals = normalize_vectors(mesh.normals)
        normals = np.where(normals.any(axis=1, keepdims=True), normals, (0, 0, 1))  # glTF forbids zero normals
        primitive: dict[str, Any] = {
            "indices": self.add_indices(wedge_indices),
            "attributes": {
                "POSITION": self.add_attribute(mesh.vertices[vertex_indices] @ _Z_UP_TO_Y_UP),
                "NORMAL": self.add_attribute(normals[vertex_indices] @ _Z_UP_TO_Y_UP),
                "TEXCOORD_0": self.add_attribute(mesh.uvs.reshape(-1, 2)[first_corners] * (1, -1) + (0, 1)),
            },
            "material": material_index,
        }
        if mesh.morphs:
            primitive["targets"] = [
                {"POSITION": self.add_attribute(offsets[vertex_indices] @ _Z_UP_TO_Y_UP)}
                for offsets in mesh.morphs.values()
            ]
        extras = {"targetNames": list(mesh.morphs)}
        return self.add_item("meshes", {"name": part.name, "primitives": [primitive], "extras": extras})

    def add_material(self, textures: MaterialTextures, material_type: MaterialType) -> int:
        diffuse, specular, roughness = (
            halve_image(image, _TARGET_TEXTURE_SIDE)
            for image in (textures.diffuse, textures.specular, textures.roughness)
        )
        pbr: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": 1}
        material: dict[str, Any] = {"name": str(material_type), "doubleSided": True, "pbrMetallicRoughness": pbr}
        base_colour = encode_srgb(diffuse)
        if textures.opacity is not None:
            opacity_shape = halve_image(textures.opacity, _TARGET_TEXTURE_SIDE).shape
            shape = tuple(np.maximum(base_colour.shape[:2], opacity_shape).tolist())
            base_colour = np.dstack([resize_image(base_colour, shape), resize_image(textures.opacity, shape)])
        if material_type is MaterialType.LENS:
            pbr["baseColorFactor"] = [1, 1, 1, 0.1]
        else:
            pbr["baseColorTexture"] = {"index": self.add_texture(base_colour)}
        if textures.opacity is not None or material_type is MaterialType.LENS:
            material["alphaMode"] = "BLEND"
        if textures.normal is not None:
            normal = halve_image(textures.normal, _TARGET_TEXTURE_SIDE)
            material["normalTexture"] = {"index": self.add_texture(normal / 2 + 0.5)}
        pbr["metallicRoughnessTexture"] = {"index": self.add_texture(np.dstack([roughness] * 3))}
        material["extensions"] = {
            "KHR_materials_specular": {
                "specularTexture": {"index": self.add_texture(np.dstack([specular] * 4))},
                "specularColorFactor": [2, 2, 2],  # a specular of 1 reflects 4% in glTF, and 8% in a `Head`
            }
        }
        return self.add_item("materials", material)
