"""Unshadowed lighting of a surface point, for each light on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import drjit as dr
import mitsuba as mi

from nirvis.io.images import LUMINANCE_WEIGHTS

from .bsdf import SpecularAlbedoTable, compute_fresnel, compute_ior, evaluate_ggx
from .geometry import normalize_vector
from .materials import Reflectance
from .shots import Light, evaluate_harmonics

_MIN_ALPHA_SQUARED = 1e-5


@dataclass
class Shading:
    """Radiance per unit irradiance of each light, and under the residual environment."""

    albedo: mi.Vector4f  # of the diffuse base, less what the specular layer reflects
    # For each light: the VIS and the NIR diffuse term, weighted by `reduce_channels(albedo)`; then both specular terms.
    responses: list[mi.Vector4f]
    ambient_diffuse: mi.Vector4f  # weighted like the diffuse terms
    ambient_specular: mi.Vector4f
    normal: mi.Vector3f  # in VIS, as are the mirror direction and the GGX α
    reflection: mi.Vector3f
    alpha: mi.Float


def reduce_channels(value: mi.Vector4f) -> tuple[mi.Float, mi.Float]:
    """Return the luminance and the NIR channel."""
    return dr.dot(mi.Vector3f(value.x, value.y, value.z), mi.Vector3f(*LUMINANCE_WEIGHTS.tolist())), value.w


def expand_channels(vis: mi.Float, nir: mi.Float) -> mi.Vector4f:
    return mi.Vector4f(vis, vis, vis, nir)


def compute_shading(
    view: mi.Vector3f,
    normals: Sequence[mi.Vector3f],
    albedo: mi.Vector4f,
    reflectance: Reflectance,
    normal_variance: mi.Float,
    lights: Sequence[Light],
    harmonics: Sequence[mi.Vector4f],
    table: SpecularAlbedoTable,
) -> Shading:
    """Shade a point with its VIS and NIR `normals`. `normal_variance` widens highlights that a sample could miss."""
    specular_root = dr.sqrt(dr.clip(reflectance.specular, 0, 1))
    ior = compute_ior(specular_root)
    lobes = [
        _Lobe(view, normal, roughness, normal_variance)
        for normal, roughness in zip(normals, reflectance.roughnesses, strict=True)
    ]
    specular_albedos = [
        table.sample_albedo(lobe.cos_view, roughness, specular_root) * lobe.is_front
        for lobe, roughness in zip(lobes, reflectance.roughnesses, strict=True)
    ]
    specular_albedos[1] = dr.minimum(specular_albedos[1] * reflectance.nir_specular_gain, 1)
    base_albedo = albedo * (1 - expand_channels(*specular_albedos))
    base_albedo.w *= 1 - reflectance.nir_edge_darkening * (1 - lobes[1].cos_view)
    weights = reduce_channels(base_albedo)
    responses = []
    for light in lights:
        half = normalize_vector(light.direction + view)
        fresnel = compute_fresnel(dr.maximum(dr.dot(half, view), 0), ior)
        cosines = [light.compute_cosine(normal) for normal in normals]
        diffuse = [cosine * weight * dr.inv_pi for cosine, weight in zip(cosines, weights, strict=True)]
        specular = [
            lobe.evaluate_light(light, half, cosine) * fresnel for lobe, cosine in zip(lobes, cosines, strict=True)
        ]
        specular[1] *= reflectance.nir_specular_gain
        responses.append(mi.Vector4f(*diffuse, *specular) * light.attenuation)
    ambient_diffuse = _merge_spectra(*(evaluate_harmonics(harmonics, normal, 1.0) for normal in normals))
    ambient_specular = _merge_spectra(*(lobe.evaluate_environment(harmonics) for lobe in lobes))
    return Shading(
        base_albedo,
        responses,
        ambient_diffuse * expand_channels(*weights),
        ambient_specular * expand_channels(*specular_albedos),
        normals[0],
        lobes[0].reflection,
        lobes[0].alpha,
    )


def compute_glare(
    view: mi.Vector3f,
    normal: mi.Vector3f,
    reflectance: Reflectance,
    normal_variance: mi.Float,
    lights: Sequence[Light],
    harmonics: Sequence[mi.Vector4f],
) -> mi.Vector4f:
    """Return the radiance that a lens would reflect at a reflectance of 1. Glare is not shadowed."""
    lobes = [_Lobe(view, normal, roughness, normal_variance) for roughness in reflectance.roughnesses]
    radiance = _merge_spectra(*(lobe.evaluate_environment(harmonics) for lobe in lobes))
    for light in lights:
        half, cosine = normalize_vector(light.direction + view), light.compute_cosine(normal)
        terms = (lobe.evaluate_light(light, half, cosine) * light.attenuation for lobe in lobes)
        radiance += light.irradiance * expand_channels(*terms)
    return radiance


class _Lobe:
    """The GGX lobe of one spectrum."""

    def __init__(self, view: mi.Vector3f, normal: mi.Vector3f, roughness: mi.Float, normal_variance: mi.Float) -> None:
        self._normal = normal
        self._alpha_squared = dr.square(dr.square(roughness)) + normal_variance + _MIN_ALPHA_SQUARED
        cosine = dr.dot(view, normal)
        self.cos_view, self.is_front = dr.maximum(cosine, 1e-3), dr.select(cosine > 0, mi.Float(1), 0)
        self.reflection, self.alpha = 2 * cosine * normal - view, dr.sqrt(self._alpha_squared)

    def evaluate_light(self, light: Light, half: mi.Vector3f, cos_light: mi.Float) -> mi.Float:
        alpha_squared = dr.minimum(self._alpha_squared + light.alpha_squared, 1)
        return evaluate_ggx(dr.dot(half, self._normal), cos_light, self.cos_view, alpha_squared) * self.is_front

    def evaluate_environment(self, harmonics: Sequence[mi.Vector4f]) -> mi.Vector4f:
        blur = dr.minimum(2 * self.alpha, 1)  # a reflection spreads twice as wide as the normals
        return evaluate_harmonics(harmonics, self.reflection, blur)


def _merge_spectra(vis: mi.Vector4f, nir: mi.Vector4f) -> mi.Vector4f:
    return mi.Vector4f(vis.x, vis.y, vis.z, nir.w)
