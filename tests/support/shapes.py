"""Simple heads whose images can be computed analytically."""

import numpy as np

from nirvis.heads.head import Head, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture

LANDMARKS = np.array([[-31.5, 0, 0], [31.5, 0, 0], [0, -25, -36], [-26, -4, -73], [26, -4, -73]]) / 1000


def make_square_mesh(side_m=0.4, uv_box=(0, 0, 1, 1), center=(0, 0, 0)):
    """Return a square that faces the camera, with U to the right and V up. `uv_box` is (U0, V0, U1, V1)."""
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    vertices = np.insert((corners - 0.5) * side_m, 1, 0, axis=1) + np.float32(center)
    triangles = np.int32([[0, 1, 2], [0, 2, 3]])
    uvs = np.float32(uv_box[:2]) + corners * (np.float32(uv_box[2:]) - np.float32(uv_box[:2]))
    return Mesh(vertices, triangles, uvs[triangles])


def make_card_head(textures=None, material_type=MaterialType.TEETH, side_m=0.4):
    """Return a flat head. The default material has an albedo of 0.5 in both spectra and no subsurface scattering."""
    textures = textures or MaterialTextures(make_constant_texture(0.5, 0.5, 0.5), specular=make_constant_texture(0))
    return Head((Part("card", material_type, make_square_mesh(side_m), textures),), LANDMARKS)
