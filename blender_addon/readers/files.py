"""Reading of glTF, FBX, USD and .blend files with Blender, in a temporary scene that leaves no data behind."""

import contextlib
import dataclasses
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from nirvis.errors import InputError
from nirvis.heads.mesh_import.submesh import Submesh
from nirvis.io.paths import PathSandbox

from .blend_libraries import list_linked_libraries
from .gltf import import_gltf
from .objects import extract_submeshes

# Other modifiers can read further files, or run indefinitely.
_ALLOWED_MODIFIERS = {"ARMATURE", "CORRECTIVE_SMOOTH", "LATTICE", "MASK", "MIRROR", "MULTIRES", "SUBSURF", "WELD"}
_MAX_SUBDIVISION_LEVELS = 2
_UNSUPPORTED_OBJECT_TYPES = ("CURVE", "CURVES", "SURFACE", "POINTCLOUD")


def read_with_blender(path: Path, sandbox: PathSandbox) -> list[Submesh]:
    """Return the submeshes of the visible objects in `path`.

    Raises:
        InputError: The file is invalid or too large, or refers to a file outside `sandbox`.
    """
    importers = {".glb": import_gltf, ".gltf": import_gltf, ".fbx": _import_fbx}
    omissions: list[str] = []
    with _open_temporary_scene() as scene:
        try:
            if path.suffix.lower() == ".blend":
                omissions = _append_blend(path, sandbox)
            else:
                importers.get(path.suffix.lower(), _import_usd)(path, sandbox)
        except (RuntimeError, OSError, ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
            cause = str(error).strip().rpartition("\n")[2].removeprefix("Error: ")[:120].rstrip(".")
            raise InputError(f"{path} is corrupt or truncated ({cause}). Export or copy it again.") from None
        layer: Any = scene.view_layers[0]
        layer.update()
        visible_objects = [
            scene_object
            for scene_object in layer.objects
            if not scene_object.hide_render and scene_object.visible_get(view_layer=layer)
        ]
        omissions += _describe_unsupported_objects(visible_objects)
        submeshes = extract_submeshes(visible_objects, layer.depsgraph, path)
    if not omissions:
        return submeshes
    warning = f"{path} was read without {', '.join(omissions):.400}. Convert these to meshes to include them."
    return [dataclasses.replace(submesh, warnings=(warning,)) for submesh in submeshes]


def _describe_unsupported_objects(objects: list[bpy.types.Object]) -> list[str]:
    return [
        f'the {blender_object.type.lower()} object "{blender_object.name}"'
        for blender_object in objects
        if blender_object.type in _UNSUPPORTED_OBJECT_TYPES and not blender_object.hide_render
    ]


def _list_data_blocks() -> set[bpy.types.ID]:
    names = (prop.identifier for prop in bpy.data.bl_rna.properties if prop.type == "COLLECTION")
    return {block for name in names for block in getattr(bpy.data, name)}


@contextlib.contextmanager
def _open_temporary_scene() -> Iterator[bpy.types.Scene]:
    """Make a new scene current, and on exit delete every data block that was created in the meantime."""
    existing_blocks = _list_data_blocks()
    scene = bpy.data.scenes.new("nirvis import")
    layer = scene.view_layers[0]
    window = bpy.context.window or next(iter(bpy.context.window_manager.windows), None)
    previous_view = window and (window.scene, window.view_layer)
    # Importers reuse an image that is already loaded, and change its colour space.
    image_settings = {
        image: (image.colorspace_settings.name, image.alpha_mode) for image in bpy.data.images if image.filepath
    }
    try:
        if window:  # importers get the scene from the window
            window.scene = scene
        with bpy.context.temp_override(window=window, scene=scene, view_layer=layer, collection=scene.collection):
            yield scene
    finally:
        if previous_view:
            window.scene, window.view_layer = previous_view
        for image, settings in image_settings.items():
            if (image.colorspace_settings.name, image.alpha_mode) != settings:
                image.colorspace_settings.name, image.alpha_mode = settings
        new_blocks = _list_data_blocks() - existing_blocks
        # Shape keys are deleted with their meshes.
        bpy.data.batch_remove([block for block in new_blocks if not isinstance(block, bpy.types.Key)])


def _import_fbx(path: Path, sandbox: PathSandbox) -> None:
    operators: Any = bpy.ops.wm
    operators.fbx_import(filepath=str(path), use_anim=False, use_custom_props=False)


def _import_usd(path: Path, sandbox: PathSandbox) -> None:
    utilities: Any = bpy.utils
    utilities.expose_bundled_modules()
    from pxr import Sdf, UsdUtils

    layer_names, is_archive = [str(path.resolve())], path.suffix.lower() == ".usdz"
    for layer_name in layer_names:  # the list grows during the loop
        sublayers, references, payloads = UsdUtils.ExtractExternalReferences(layer_name)
        for asset in (*sublayers, *references, *payloads):
            asset_name = Sdf.ComputeAssetPathRelativeToLayer(Sdf.Layer.FindOrOpen(layer_name), asset)
            is_layer, asset_path = bool(Sdf.FileFormat.FindByExtension(asset_name)), Path(asset_name.partition("[")[0])
            if is_layer or (is_archive and asset_path.is_absolute()):  # Blender reads an archive's images to pack them
                sandbox.require_allowed(asset_path, path)
            if is_layer and asset_name not in layer_names and asset_path.is_file():
                layer_names.append(asset_name)
    operators: Any = bpy.ops.wm
    operators.usd_import(
        filepath=str(path),
        set_frame_range=False,
        import_textures_mode="IMPORT_PACK" if is_archive else "IMPORT_NONE",
        import_cameras=False,
        import_lights=False,
        import_volumes=False,
        support_scene_instancing=False,
    )


def _append_blend(path: Path, sandbox: PathSandbox) -> list[str]:
    """Append the objects of `path`, and return descriptions of the modifiers and objects that were omitted.

    Appending, unlike opening, runs no text block or handler. Drivers are removed before any evaluation.
    """
    blend_paths = [path.resolve()]
    for blend_path in blend_paths:  # the list grows during the loop
        for library_path in list_linked_libraries(blend_path):
            sandbox.require_allowed(library_path, blend_path)
            if library_path.resolve() not in blend_paths and library_path.is_file():
                blend_paths.append(library_path.resolve())

    existing_blocks = _list_data_blocks()
    libraries: Any = bpy.data.libraries
    with libraries.load(str(path)) as (available, appended):
        appended.objects, appended.scenes = available.objects, available.scenes
    new_blocks = _list_data_blocks() - existing_blocks
    for block in new_blocks:
        if isinstance(block, bpy.types.Library):  # Blender may parse a crafted file differently
            sandbox.require_allowed(Path(bpy.path.abspath(block.filepath)), path)
        for owner in (block, getattr(block, "node_tree", None)):
            if getattr(owner, "animation_data", None):
                owner.animation_data_clear()
    omitted_modifiers = {
        block: _restrict_evaluation(block) for block in new_blocks if isinstance(block, bpy.types.Object)
    }

    scene_objects = {scene_object for scene in appended.scenes for scene_object in scene.objects}
    omissions = []
    for new_object in filter(None, appended.objects):
        if scene_objects and new_object not in scene_objects:
            continue
        new_object.hide_render |= any(collection.hide_render for collection in new_object.users_collection)
        if new_object.type in ("MESH", "EMPTY", "ARMATURE"):
            bpy.context.scene.collection.objects.link(new_object)
            omissions += [] if new_object.hide_render else omitted_modifiers[new_object]
        else:
            omissions += _describe_unsupported_objects([new_object])
    return omissions


def _restrict_evaluation(blender_object: bpy.types.Object) -> list[str]:
    """Remove the constraints and modifiers that could read files or run indefinitely, and describe the modifiers."""
    for constraint in list(blender_object.constraints):
        if constraint.type == "TRANSFORM_CACHE":
            blender_object.constraints.remove(constraint)
    omissions = []
    for modifier in list(blender_object.modifiers):
        if modifier.type not in _ALLOWED_MODIFIERS:
            if modifier.show_render:
                omissions.append(f'the modifier "{modifier.name}" of "{blender_object.name}"')
            blender_object.modifiers.remove(modifier)
        elif isinstance(modifier, bpy.types.SubsurfModifier):
            modifier.levels = min(modifier.render_levels, _MAX_SUBDIVISION_LEVELS)
    return omissions
