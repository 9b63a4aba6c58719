"""Texture transforms. A `Head` has one UV set in [0, 1], so each transform is applied to the UVs or to the image."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

from nirvis.heads.head import Array
from nirvis.io.images import resize_image

from .submesh import IDENTITY_UV_TRANSFORM, Material, Submesh, Texture, TextureKind, TextureSampling

_TOLERANCE = 1e-3


def apply_uv_transforms(submeshes: list[Submesh]) -> list[Submesh]:
    """Apply the transform of each material's primary texture to the UVs, and make the others relative to it.

    If that would move UVs out of one tile, they are kept instead, and `warp_texture` resamples the images.
    """
    uvs_by_material: dict[Material, list[Array]] = defaultdict(list)
    for submesh in submeshes:
        transforms = {texture.sampling.uv_transform for texture in submesh.material.textures.values()}
        if submesh.uvs is not None and submesh.uvs.size and transforms - {IDENTITY_UV_TRANSFORM}:
            uvs_by_material[submesh.material].append(submesh.uvs.reshape(-1, 2))
    matrices = {material: _choose_uv_matrix(material, np.concatenate(uvs)) for material, uvs in uvs_by_material.items()}
    materials = {material: _rebase_material(material, matrix) for material, matrix in matrices.items()}
    return [
        dataclasses.replace(
            submesh, uvs=_transform_uvs(matrices[submesh.material], submesh.uvs), material=materials[submesh.material]
        )
        if submesh.material in matrices and submesh.uvs is not None
        else submesh
        for submesh in submeshes
    ]


def select_primary_kind(textures: Mapping[TextureKind, object]) -> TextureKind:
    """Return the kind of the texture whose UV set and transform the whole material uses."""
    return "diffuse" if "diffuse" in textures else next(iter(textures))


def warp_texture(image: Array, sampling: TextureSampling, max_side: float) -> Array:
    """Resample `image` so that untransformed UVs in [0, 1] give what `sampling.uv_transform` gives on the original."""
    if sampling.uv_transform == IDENTITY_UV_TRANSFORM:
        return image
    matrix = _get_matrix(sampling)
    input_size = np.array(image.shape[1::-1])
    full_size = np.linalg.norm(matrix[:2, :2] * input_size[:, None], axis=0)  # texels along one unit of U and of V
    reduction = max(full_size.max() / max_side, 1)
    output_width, output_height = np.maximum(np.rint(full_size / reduction), 1).astype(int).tolist()
    input_width, input_height = np.maximum(np.rint(input_size / reduction), 1).astype(int).tolist()
    output_to_uv = np.linalg.inv(_make_uv_to_texel_matrix(output_width, output_height))
    output_to_input = _make_uv_to_texel_matrix(input_width, input_height) @ matrix @ output_to_uv
    return cv2.warpAffine(
        resize_image(image, (input_height, input_width)),
        output_to_input[:2],
        (output_width, output_height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if sampling.is_clamped else cv2.BORDER_WRAP,
    )


def _get_matrix(sampling: TextureSampling) -> Array:
    return np.array([*sampling.uv_transform, (0, 0, 1)], float)


def _make_uv_to_texel_matrix(width: int, height: int) -> Array:
    return np.array([[width, 0, -0.5], [0, -height, height - 0.5], [0, 0, 1]])


def _transform_uvs(matrix: Array, uvs: Array) -> Array:
    return (uvs @ matrix[:2, :2].T + matrix[:2, 2]).astype(np.float32)


def _choose_uv_matrix(material: Material, uvs: Array) -> Array:
    matrix = _get_matrix(material.textures[select_primary_kind(material.textures)].sampling)
    if not abs(np.linalg.det(matrix)) > 1e-20:
        return np.eye(3)
    must_warp_images = _is_in_unit_square(uvs) and not _is_in_unit_square(_transform_uvs(matrix, uvs))
    return np.eye(3) if must_warp_images else matrix


def _is_in_unit_square(uvs: Array) -> bool:
    return bool(uvs.min() >= -_TOLERANCE and uvs.max() <= 1 + _TOLERANCE)


def _rebase_material(material: Material, uv_matrix: Array) -> Material:
    """Return `material` with its transforms expressed relative to UVs to which `uv_matrix` has been applied."""
    textures: dict[TextureKind, Texture] = {}
    for kind, texture in material.textures.items():
        matrix = (_get_matrix(texture.sampling) @ np.linalg.inv(uv_matrix)).round(6)
        row_u, row_v, _ = map(tuple, matrix.tolist())
        textures[kind] = dataclasses.replace(
            texture, sampling=dataclasses.replace(texture.sampling, uv_transform=(row_u, row_v))
        )
    return dataclasses.replace(material, textures=textures)
