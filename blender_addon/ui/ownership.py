"""Distinguishes the data blocks that nirvis manages from the user's. Only managed ones are ever removed."""

from typing import Any

import bpy

from ..cycles.nodes import MANAGED_PROPERTY, get_managed_images
from ..cycles.scene import CyclesScene

# Custom properties of objects, saved in .blend files: the name of a head's part, and the index of a landmark.
PART_PROPERTY, LANDMARK_PROPERTY = "nirvis part", "nirvis landmark"


def is_managed(data_block: Any) -> bool:
    return data_block is not None and MANAGED_PROPERTY in data_block


def is_user_duplicate(scene: Any, scene_object: Any) -> bool:
    """Return True for a user's copy of a managed object: its tag is the name of another managed object in `scene`."""
    if not is_managed(scene_object):
        return False
    original_name = scene_object[MANAGED_PROPERTY]
    return original_name != scene_object.name and is_managed(scene.objects.get(original_name))


def untag_user_duplicates(scene: Any) -> None:
    for duplicate in [scene_object for scene_object in scene.objects if is_user_duplicate(scene, scene_object)]:
        duplicate.pop(PART_PROPERTY, None)
        del duplicate[MANAGED_PROPERTY]


def tag_new_data(cycles_scene: CyclesScene, previous_objects: set[bpy.types.Object]) -> None:
    """Tag and lock the scene's objects that are not in `previous_objects`, and tag the world and the materials."""
    head, world = cycles_scene.blender_head, cycles_scene.lights.world
    part_names = {part_object: part.name for part, part_object in head.objects.items()} if head else {}
    for new_object in set(cycles_scene.scene.objects) - previous_objects:
        new_object[MANAGED_PROPERTY] = new_object.name
        new_object.lock_location = new_object.lock_rotation = new_object.lock_scale = (True,) * 3
        if new_object in part_names:
            new_object[PART_PROPERTY] = part_names[new_object]
        else:
            new_object.hide_select = True
    tree_owner: Any
    for tree_owner in (world, *(part_object.active_material for part_object in part_names)):
        # Unless a generated image is packed, its pixels are neither saved nor restored by undo.
        for image in get_managed_images(tree_owner).values() if tree_owner else ():
            if not image.packed_file:
                image.pack()
    for tree_owner in (world, *(head.materials.values() if head else ())):
        if MANAGED_PROPERTY not in tree_owner:
            tree_owner[MANAGED_PROPERTY] = ""


def get_part_objects(scene: Any) -> dict[str, bpy.types.Object]:
    """Return the objects of the head's parts, by part name."""
    return {part_object[PART_PROPERTY]: part_object for part_object in scene.objects if PART_PROPERTY in part_object}


def remove_managed_data(scene: Any, *, remove_parts: bool, remove_world: bool) -> None:
    """Remove the managed lamps, and optionally the head's parts and the world. The camera is kept."""
    untag_user_duplicates(scene)
    removed_objects = [
        scene_object
        for scene_object in scene.objects
        if is_managed(scene_object)
        and scene_object.type != "CAMERA"
        and (remove_parts or not _is_reusable_part(scene_object))
    ]
    object_data = {scene_object.data for scene_object in removed_objects}
    bpy.data.batch_remove(removed_objects)
    bpy.data.batch_remove([data_block for data_block in object_data if not data_block.users])
    if remove_world and is_managed(scene.world):
        bpy.data.worlds.remove(scene.world)
    for collection in (bpy.data.materials, bpy.data.images):
        unused_blocks = [data_block for data_block in collection if is_managed(data_block) and not data_block.users]
        bpy.data.batch_remove(unused_blocks)


def _is_reusable_part(scene_object: Any) -> bool:
    if PART_PROPERTY not in scene_object:
        return False
    materials = scene_object.data.materials
    return bool(materials) and is_managed(materials[0])
