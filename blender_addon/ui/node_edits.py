"""Detects manual edits of node trees. Each managed material and world stores a hash of the tree that nirvis built."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import bpy

from ..cycles.nodes import MANAGED_PROPERTY
from .ownership import get_part_objects, is_managed

# The properties of the base class, such as location and color, do not affect the image, except for `mute`.
_COSMETIC_PROPERTIES = set(bpy.types.ShaderNode.bl_rna.properties.keys()) - {"mute"}


def list_edited_names(scene: Any) -> list[str]:
    """Return the names of the parts whose material was edited or replaced, and "world" if the world was."""
    part_objects = get_part_objects(scene)
    names = [name for name, part_object in part_objects.items() if is_edited(part_object.active_material)]
    if part_objects and is_edited(scene.world):
        names.append("world")
    return names


def is_edited(tree_owner: Any) -> bool:
    """Return True if the material or world `tree_owner` is not managed, or differs from its stored hash."""
    return not is_managed(tree_owner) or tree_owner[MANAGED_PROPERTY] != _hash_tree(tree_owner)


@contextlib.contextmanager
def track_managed_changes(scene: Any) -> Iterator[None]:
    """Update the stored hashes for the changes inside this block. A tree with manual edits still counts as edited."""
    previous_hashes = {tree_owner.session_uid: _hash_tree(tree_owner) for tree_owner in _get_tree_owners(scene)}
    try:
        yield
    finally:
        for tree_owner in _get_tree_owners(scene):
            previous_hash, current_hash = previous_hashes.get(tree_owner.session_uid), _hash_tree(tree_owner)
            # nirvis changes a material only by rebuilding it, which discards edits. It updates the world in place.
            is_rebuilt = previous_hash != current_hash and isinstance(tree_owner, bpy.types.Material)
            if is_rebuilt or previous_hash in (None, tree_owner[MANAGED_PROPERTY]):
                tree_owner[MANAGED_PROPERTY] = current_hash


def _get_tree_owners(scene: Any) -> set[Any]:
    materials = (part_object.active_material for part_object in get_part_objects(scene).values())
    return set(filter(is_managed, (scene.world, *materials)))


def _hash_tree(tree_owner: Any) -> str:
    tree = tree_owner.node_tree
    links = sorted(
        (link.from_node.name, link.from_socket.identifier, link.to_node.name, link.to_socket.identifier, link.is_muted)
        for link in tree.links
    )
    nodes = [_get_node_values(node) for node in sorted(tree.nodes, key=lambda node: node.name) if node.type != "FRAME"]
    return hashlib.sha256(repr((nodes, links)).encode()).hexdigest()


def _get_node_values(node: Any) -> list[Any]:
    values = [
        getattr(node, name)
        for name, definition in node.bl_rna.properties.items()
        if definition.type not in ("POINTER", "COLLECTION") and name not in _COSMETIC_PROPERTIES
    ]
    values += [getattr(socket, "default_value", None) for socket in node.inputs]
    if image := getattr(node, "image", None):
        values += [image.name if is_managed(image) else "", image.is_dirty, image.colorspace_settings.name]
    return [node.bl_idname, *(tuple(value) if hasattr(value, "__len__") else value for value in values)]
