"""Shader node trees with a readable layout, and their images."""

from typing import Any

import bpy
import numpy as np

from nirvis.heads.head import Array
from nirvis.io.images import encode_srgb

MANAGED_PROPERTY = "nirvis"  # a custom property that distinguishes our data blocks from the user's
_COLUMN_WIDTH, _ROW_HEIGHT, _COLUMN_GAP = 300, 290, 60  # in the node editor's units


class NodeTreeBuilder:
    """Clears the node tree of a material or a world, and adds labeled nodes on a grid."""

    def __init__(self, owner: bpy.types.Material | bpy.types.World) -> None:
        self.nodes, self.links = owner.node_tree.nodes, owner.node_tree.links
        self.existing_images = get_managed_images(owner)  # for reuse by the new nodes with the same labels
        self.nodes.clear()

    def add_node(
        self, node_type: str, label: str, grid_position: tuple[float, float], inputs: dict[Any, Any], **properties: Any
    ) -> Any:
        """Add and return a `ShaderNode<node_type>`.

        Args:
            node_type: The node's type without its prefix, such as "Math".
            label: The node's name and label.
            grid_position: (column, row) in the node editor.
            inputs: A constant or another node's output socket, by the input's name or index.
            properties: Attributes to set on the node.
        """
        node = self.nodes.new(f"ShaderNode{node_type}")
        node.name = node.label = label
        node.location = (grid_position[0] * _COLUMN_WIDTH, -grid_position[1] * _ROW_HEIGHT)
        node.width, node.select = _COLUMN_WIDTH - _COLUMN_GAP, False
        for name, value in properties.items():
            setattr(node, name, value)
        for name, value in inputs.items():
            if isinstance(value, bpy.types.NodeSocket):
                self.links.new(value, node.inputs[name])
            else:
                node.inputs[name].default_value = value
        return node

    def add_texture(self, label: str, row: int, texture: Array, is_color: bool = False) -> Any:
        """Return the output socket of an image node, or the constant value of a texture that has one texel."""
        if texture.shape[:2] != (1, 1):
            image = self.existing_images.get(label) or create_image(label, texture, is_color=is_color)
            return self.add_node("TexImage", label, (0, row), {}, image=image, extension="EXTEND").outputs["Color"]
        if texture.ndim == 2 and not is_color:
            return float(texture[0, 0])
        return (*(texture.ravel().tolist() * 3)[:3], 1.0)

    def add_math(self, label: str, grid_position: tuple[float, float], operation: str, *operands: Any) -> Any:
        """Add a Math node, and return its output socket."""
        return self.add_node("Math", label, grid_position, dict(enumerate(operands)), operation=operation).outputs[0]

    def add_mix(self, label: str, grid_position: tuple[float, float], factor: Any, start: Any, end: Any) -> Any:
        """Add a node that interpolates between the scalars `start` and `end`, and return its output socket."""
        return self.add_node("Mix", label, grid_position, {0: factor, 2: start, 3: end}, data_type="FLOAT").outputs[0]


def get_managed_images(owner: bpy.types.Material | bpy.types.World) -> dict[str, bpy.types.Image]:
    """Return the images from `create_image` in the node tree of `owner`, keyed by node name."""
    nodes = owner.node_tree.nodes if owner.node_tree else ()
    return {node.name: node.image for node in nodes if getattr(node, "image", None) and MANAGED_PROPERTY in node.image}


def create_image(name: str, values: Array, *, is_color: bool = False, is_radiance: bool = False) -> bpy.types.Image:
    """Return a new Blender image of (H, W) or (H, W, 3) linear `values`.

    Radiance is stored as floats, color as 8-bit sRGB, and other data as 8-bit linear values.
    """
    height, width = values.shape[:2]
    image = bpy.data.images.new(name, width, height, float_buffer=is_radiance, is_data=not is_color)
    pixels = np.ones((height, width, 4), np.float32)
    pixels[::-1, :, :3] = (encode_srgb(values) if is_color else values).reshape(height, width, -1)
    image.pixels.foreach_set(pixels.ravel())
    image[MANAGED_PROPERTY] = True
    return image
