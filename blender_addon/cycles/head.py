"""A head as Blender objects."""

from collections.abc import Mapping

import bpy
import numpy as np

from nirvis.config.spec import SPECTRA, Spec, Spectrum
from nirvis.engines.prepared import MaterialKey, PreparedHead, get_material_key
from nirvis.heads.head import Array, Mesh, Part
from nirvis.optics.nir import NirTextures
from nirvis.sampling.appearance import Appearance, apply_morphs, get_visible_parts

from .materials import build_material, detach_changed_images
from .nir_nodes import set_shot_properties
from .nodes import get_managed_images


class BlenderHead:
    """The objects and materials of one head.

    The head stays at the origin. A pose moves the camera and the lights instead, so Cycles rebuilds no geometry.
    """

    def __init__(self, scene: bpy.types.Scene, prepared_head: PreparedHead) -> None:
        self.prepared_head, self.head, self.skin_tone = prepared_head, prepared_head.head, prepared_head.skin_tone
        self._scene = scene
        # A part is created when it first becomes visible, because the shots of an identity use only some variants.
        self.objects: dict[Part, bpy.types.Object] = {}
        self.materials: dict[MaterialKey, bpy.types.Material] = {}
        self._uploaded_vertices: dict[Part, Array] = {}
        self._uploaded_nir_textures: dict[MaterialKey, NirTextures] = {}

    def adopt_objects(self, objects: Mapping[str, bpy.types.Object]) -> None:
        """Reuse `objects`, keyed by part name, which an earlier instance created for the same head and spec."""
        for part in self.head.parts:
            if mesh_object := objects.get(part.name):
                self.objects[part], self._uploaded_vertices[part] = mesh_object, np.empty(0)
                self.materials[get_material_key(part)] = mesh_object.data.materials[0]

    def update_spec(self, spec: Spec) -> None:
        """Rebuild the materials if `spec` changes them. Only the NIR textures that differ are uploaded again."""
        previous_head, self.prepared_head = self.prepared_head, self.prepared_head.replace_spec(spec)
        if not self.prepared_head.has_same_materials(previous_head):
            for part in {get_material_key(part): part for part in self.objects}.values():
                self._rebuild_material(part)

    def show_appearance(
        self, appearance: Appearance, spectrum: Spectrum, pupil_albedo: float = 0.0, flood_fraction: float = 0.0
    ) -> None:
        """Apply the morphs, variants and tints of `appearance`, and switch the materials to `spectrum`."""
        visible_parts = get_visible_parts(self.head, appearance)
        for part in visible_parts:
            if part not in self.objects:
                self._add_part(part)
            mesh_object = self.objects[part]
            vertices = apply_morphs(part.mesh.vertices, part.mesh.morphs, appearance)
            if not np.array_equal(vertices, self._uploaded_vertices[part]):
                mesh_object.data.attributes["position"].data.foreach_set("vector", _flatten_array(vertices))
                mesh_object.data.update()
                self._uploaded_vertices[part] = vertices
            set_shot_properties(mesh_object, pupil_albedo, flood_fraction)  # the next line tags it for an update
            mesh_object.pass_index = SPECTRA.index(spectrum)
            mesh_object.color = self.prepared_head.get_tint(part, appearance)
        for part, mesh_object in self.objects.items():
            is_hidden = part not in visible_parts
            if mesh_object.hide_render != is_hidden:
                mesh_object.hide_render = mesh_object.hide_viewport = is_hidden
                for proxy in mesh_object.children:
                    proxy.hide_render = is_hidden

    def remove_data_blocks(self) -> None:
        """Remove the head's objects, meshes, materials and images."""
        objects, materials = self.objects.values(), self.materials.values()
        images = [image for material in materials for image in get_managed_images(material).values()]
        meshes = [mesh_object.data for mesh_object in objects]
        proxies = [child for parent in objects for child in parent.children if child.data == parent.data]
        bpy.data.batch_remove([*objects, *proxies, *meshes, *materials, *images])

    def _add_part(self, part: Part) -> None:
        key = get_material_key(part)
        if key not in self.materials:
            self.materials[key] = bpy.data.materials.new(part.name)
            self._rebuild_material(part)
        blender_mesh = _create_mesh(part.name, part.mesh)
        blender_mesh.materials.append(self.materials[key])
        mesh_object = self.objects[part] = bpy.data.objects.new(part.name, blender_mesh)
        self._uploaded_vertices[part] = part.mesh.vertices
        self._scene.collection.objects.link(mesh_object)
        self._scene.collection.objects.link(_create_instancing_proxy(mesh_object))

    def _rebuild_material(self, part: Part) -> None:
        key = get_material_key(part)
        material, nir_textures = self.materials[key], self.prepared_head.get_nir_textures(part)
        detached_images = detach_changed_images(material, self._uploaded_nir_textures.get(key), nir_textures)
        build_material(material, part, self.prepared_head)
        self._uploaded_nir_textures[key] = nir_textures
        # Old images are removed after the new ones exist, so that no new image reuses an old one's address.
        if unused_images := [image for image in detached_images if not image.users]:
            bpy.data.batch_remove(unused_images)


def _create_instancing_proxy(mesh_object: bpy.types.Object) -> bpy.types.Object:
    """Return a second user of the object's mesh, invisible to every ray type that we trace.

    Cycles merges single-user meshes into the scene's BVH, and their pixels then differ between runs in the last bits.
    Instanced meshes render deterministically.
    """
    proxy = bpy.data.objects.new(f"{mesh_object.name} (instancing proxy)", mesh_object.data)
    proxy.parent, proxy.hide_viewport, proxy.hide_select = mesh_object, True, True
    proxy.visible_camera = proxy.visible_diffuse = proxy.visible_glossy = False
    proxy.visible_transmission = proxy.visible_shadow = False
    return proxy


def _create_mesh(name: str, mesh: Mesh) -> bpy.types.Mesh:
    blender_mesh, corner_count = bpy.data.meshes.new(name), mesh.triangles.size
    blender_mesh.vertices.add(len(mesh.vertices))
    blender_mesh.loops.add(corner_count)
    blender_mesh.polygons.add(len(mesh.triangles))
    blender_mesh.attributes["position"].data.foreach_set("vector", _flatten_array(mesh.vertices))
    blender_mesh.attributes[".corner_vert"].data.foreach_set("value", _flatten_array(mesh.triangles, np.int32))
    blender_mesh.polygons.foreach_set("loop_start", np.arange(0, corner_count, 3, dtype=np.int32))
    blender_mesh.uv_layers.new(do_init=False).uv.foreach_set("vector", _flatten_array(mesh.uvs))
    blender_mesh.update(calc_edges=True)
    if mesh.normals is not None:
        normals = blender_mesh.attributes.new("custom_normal", "FLOAT_VECTOR", "POINT")
        normals.data.foreach_set("vector", _flatten_array(mesh.normals))
    return blender_mesh


def _flatten_array(values: Array, dtype: type = np.float32) -> Array:
    """`foreach_set` is a single memory copy if the array is contiguous and has the type that Blender stores."""
    return np.ascontiguousarray(values, dtype).ravel()
