"""The textures and tints of a head's parts on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.engines import PreparedHead, PreparedShot
from nirvis.engines.constants import MIN_NIR_LENS_ROUGHNESS, VIS_LENS_ROUGHNESS
from nirvis.engines.prepared import MaterialKey, get_material_key
from nirvis.heads.head import Array, MaterialType, Part, make_constant_texture
from nirvis.io.images import resize_image
from nirvis.optics.nir import CORNEA_ROUGHNESS, CORNEA_SPECULAR_GAIN

from .buffers import make_opaque, read_record, upload_floats, upload_indices

# A material has four textures of four channels each, at their own resolutions.
_LAYER_COUNT = 4
_ALBEDO_LAYER = 0  # RGB and NIR albedo
_REFLECTANCE_LAYER = 1  # specular albedo, opacity, VIS and NIR roughness
_NORMAL_LAYER = 2  # X and Y of the VIS and the NIR normal
_NIR_LAYER = 3  # specular gain, edge darkening, pupil coverage and an unused channel
_MATERIAL_TYPES = list(MaterialType)


@dataclass
class Reflectance:
    specular: mi.Float
    opacity: mi.Float
    roughnesses: tuple[mi.Float, mi.Float]  # VIS and NIR
    nir_specular_gain: mi.Float
    nir_edge_darkening: mi.Float


class DeviceMaterials:
    """The materials of `parts`, with their tints in each of the `shots`."""

    def __init__(self, head: PreparedHead, parts: Sequence[Part], shots: Sequence[PreparedShot]) -> None:
        layers: list[Array] = []
        first_layers: dict[MaterialKey, int] = {}
        for part in parts:
            if (key := get_material_key(part)) not in first_layers:
                first_layers[key] = len(layers)
                layers += _build_layers(head, part)
        starts = np.cumsum([0, *(layer.size // 4 for layer in layers)])
        descriptors = []
        for part in parts:
            first = first_layers[get_material_key(part)]
            for index in range(first, first + _LAYER_COUNT):
                height, width = layers[index].shape[:2]
                descriptors.append((starts[index], width, height, _MATERIAL_TYPES.index(part.material_type)))
        self._texels = upload_floats(np.concatenate([layer.ravel() for layer in layers]))
        self._descriptors = upload_indices(np.array(descriptors))
        tints = [[head.get_tint(part, shot.shot.look) for part in parts] for shot in shots]
        self._pupil_albedos = upload_floats(np.array([shot.pupil_albedo for shot in shots]))
        self._tints, self._part_count = upload_floats(np.array(tints)), make_opaque(len(parts))
        self.has_opacity = any(part.textures.opacity is not None for part in head.head.parts)

    def has_type(self, part_index: mi.UInt32, material_type: MaterialType) -> mi.Bool:
        return read_record(self._descriptors, part_index * _LAYER_COUNT, 4)[3] == _MATERIAL_TYPES.index(material_type)

    def sample_albedo(self, shot: mi.UInt32, part_index: mi.UInt32, uv: mi.Vector2f) -> mi.Vector4f:
        albedo = self._sample_layer(part_index, _ALBEDO_LAYER, uv) * self.read_tint(shot, part_index)
        albedo.w += self._read_texel(part_index, _NIR_LAYER, uv).z * dr.gather(mi.Float, self._pupil_albedos, shot)
        return albedo

    def read_tint(self, shot: mi.UInt32, part_index: mi.UInt32) -> mi.Vector4f:
        return mi.Vector4f(*read_record(self._tints, shot * self._part_count + part_index, 4))

    def sample_reflectance(self, part_index: mi.UInt32, uv: mi.Vector2f) -> Reflectance:
        specular, opacity, vis_roughness, nir_roughness = self._sample_layer(part_index, _REFLECTANCE_LAYER, uv)
        specular_gain, edge_darkening, *_ = self._read_texel(part_index, _NIR_LAYER, uv)
        return Reflectance(specular, opacity, (vis_roughness, nir_roughness), specular_gain, edge_darkening)

    def sample_normals(self, part_index: mi.UInt32, uv: mi.Vector2f) -> list[mi.Vector3f]:
        """Return the VIS and the NIR normal in tangent space."""
        vis_x, vis_y, nir_x, nir_y = self._sample_layer(part_index, _NORMAL_LAYER, uv)
        return [mi.Vector3f(x, y, dr.safe_sqrt(1 - x * x - y * y)) for x, y in ((vis_x, vis_y), (nir_x, nir_y))]

    def _sample_layer(self, part_index: mi.UInt32, layer: int, uv: mi.Vector2f) -> mi.Vector4f:
        """Interpolate bilinearly."""
        start, width, height, position = self._locate_texel(part_index, layer, uv)
        corner = mi.Vector2i(position)
        fraction = position - mi.Vector2f(corner)
        left, top = mi.Vector2u(corner)
        right, bottom = dr.minimum(left + 1, width - 1), dr.minimum(top + 1, height - 1)
        rows = []
        for row in (top, bottom):
            texels = (dr.gather(mi.Vector4f, self._texels, start + row * width + column) for column in (left, right))
            rows.append(dr.lerp(*texels, fraction.x))
        return dr.lerp(*rows, fraction.y)

    def _read_texel(self, part_index: mi.UInt32, layer: int, uv: mi.Vector2f) -> mi.Vector4f:
        """Return the nearest texel."""
        start, width, _, position = self._locate_texel(part_index, layer, uv)
        column, row = mi.Vector2u(mi.Vector2i(position + 0.5))
        return dr.gather(mi.Vector4f, self._texels, start + row * width + column)

    def _locate_texel(
        self, part_index: mi.UInt32, layer: int, uv: mi.Vector2f
    ) -> tuple[mi.UInt32, mi.UInt32, mi.UInt32, mi.Vector2f]:
        """Return the layer's first texel, width and height, and the position of `uv` in texels, clamped to it."""
        start, width, height, _ = read_record(self._descriptors, part_index * _LAYER_COUNT + layer, 4)
        size = mi.Vector2f(mi.Vector2i(mi.Vector2u(width, height)))
        return start, width, height, dr.clip(mi.Vector2f(uv.x, 1 - uv.y) * size - 0.5, 0, size - 1)


def _build_layers(head: PreparedHead, part: Part) -> list[Array]:
    textures, nir = part.textures, head.get_nir_textures(part)
    vis_roughness, nir_roughness = textures.roughness, textures.roughness * nir.roughness_gain
    if part.material_type == MaterialType.LENS:
        vis_roughness = make_constant_texture(VIS_LENS_ROUGHNESS)
        nir_roughness = np.maximum(nir_roughness, MIN_NIR_LENS_ROUGHNESS)
    specular_gain = make_constant_texture(nir.specular_gain)
    if nir.cornea is not None:
        nir_roughness, cornea = cv2.split(_merge_channels(nir_roughness, nir.cornea))
        nir_roughness = nir_roughness + cornea * (CORNEA_ROUGHNESS - nir_roughness)
        specular_gain = specular_gain + nir.cornea * (CORNEA_SPECULAR_GAIN - specular_gain)
    pupil = make_constant_texture(0.0) if nir.pupil is None else nir.pupil
    opacity = make_constant_texture(1.0) if textures.opacity is None else textures.opacity
    normals = [np.zeros((1, 1, 2)) if normal is None else normal[..., :2] for normal in (textures.normal, nir.normal)]
    return [
        _merge_channels(textures.diffuse, nir.diffuse),
        _merge_channels(textures.specular, opacity, vis_roughness, nir_roughness),
        _merge_channels(*normals),
        _merge_channels(specular_gain, make_constant_texture(nir.edge_darkening), pupil, make_constant_texture(0.0)),
    ]


def _merge_channels(*images: Array) -> Array:
    """Return the channels of `images` as one image at the highest of their resolutions."""
    shape = max(image.shape[0] for image in images), max(image.shape[1] for image in images)
    return cv2.merge([resize_image(np.ascontiguousarray(image, np.float32), shape) for image in images])
