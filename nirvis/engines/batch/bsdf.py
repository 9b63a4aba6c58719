"""Cycles' Principled BSDF as nirvis uses it: a Lambertian base under a dielectric GGX layer."""

from __future__ import annotations

import functools
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.engines.constants import MAX_F0
from nirvis.heads.head import Array

from .buffers import upload_floats

_TABLE_SIDE = 16  # entries along the view cosine and along the roughness
_TABLE_KNOT_COUNT = 4  # entries along the square root of the specular albedo
_QUADRATURE_SIDE = 12


def compute_ior(specular_root: Any) -> Any:
    """Return the index of refraction for the square root of a specular albedo."""
    f0_root = specular_root * MAX_F0**0.5
    return (1 + f0_root) / (1 - f0_root)


def compute_fresnel(cosine: Any, ior: Any, sqrt: Any = dr.sqrt) -> Any:
    """Return the unpolarized reflectance of a dielectric. Pass `np.sqrt` for NumPy arrays."""
    g = sqrt(ior * ior - 1 + cosine * cosine)
    total, difference = g + cosine, g - cosine
    upper, lower = cosine * total - 1, cosine * difference + 1
    return 0.5 * difference * difference * (lower * lower + upper * upper) / (total * total * lower * lower + 1e-12)


def evaluate_ggx(cos_half: mi.Float, cos_light: mi.Float, cos_view: mi.Float, alpha_squared: mi.Float) -> mi.Float:
    """Return the GGX distribution times height-correlated Smith visibility, times `cos_light`."""
    falloff = dr.fma(dr.square(dr.maximum(cos_half, 0)), alpha_squared - 1, 1)
    masking = cos_light * dr.sqrt(dr.lerp(dr.square(cos_view), 1, alpha_squared))
    shadowing = cos_view * dr.sqrt(dr.lerp(dr.square(cos_light), 1, alpha_squared))
    return (0.5 / dr.pi) * alpha_squared * cos_light / (dr.square(falloff) * (masking + shadowing) + 1e-20)


class SpecularAlbedoTable:
    """The fraction of light that the specular layer reflects, which the diffuse base therefore does not receive."""

    def __init__(self) -> None:
        self._values = upload_floats(_integrate_specular_albedo())

    def sample_albedo(self, cos_view: mi.Float, roughness: mi.Float, specular_root: mi.Float) -> mi.Float:
        position = dr.clip(mi.Vector2f(cos_view, roughness), 0, 0.9999) * (_TABLE_SIDE - 1)
        corner = mi.Vector2i(position)
        fraction, index = position - mi.Vector2f(corner), mi.UInt32(corner.y * _TABLE_SIDE + corner.x)
        rows = [
            dr.lerp(*(dr.gather(mi.Vector4f, self._values, index + row + column) for column in (0, 1)), fraction.x)
            for row in (0, _TABLE_SIDE)
        ]
        knot_distances = dr.abs(specular_root * (_TABLE_KNOT_COUNT - 1) - mi.Vector4f(*range(_TABLE_KNOT_COUNT)))
        return dr.dot(dr.lerp(*rows, fraction.y), dr.maximum(1 - knot_distances, 0))


@functools.cache
def _integrate_specular_albedo() -> Array:
    """Return the (roughness, view cosine, knot) albedos, by quadrature over GGX's visible normals.

    The normals come from a spherical cap (Dupuy and Benyoub, "Sampling Visible GGX Normals with Spherical Caps", 2023).
    """
    steps, points = np.linspace(0, 1, _TABLE_SIDE), (np.arange(_QUADRATURE_SIDE) + 0.5) / _QUADRATURE_SIDE
    alpha, cos_view, u, v = np.meshgrid(steps**2 + 1e-4, np.maximum(steps, 0.02), points, points, indexing="ij")
    sin_view = np.sqrt(1 - cos_view**2)
    length = np.hypot(alpha * sin_view, cos_view)
    z = (1 - u) * (1 + cos_view / length) - cos_view / length
    radius = np.sqrt(1 - z**2)
    half_x = alpha * (radius * np.cos(np.pi * v) + alpha * sin_view / length)
    half_y, half_z = alpha * radius * np.sin(np.pi * v), z + cos_view / length
    half_length = np.sqrt(half_x**2 + half_y**2 + half_z**2)
    cos_difference = (half_x * sin_view + half_z * cos_view) / half_length
    cos_light = np.maximum(2 * cos_difference * half_z / half_length - cos_view, 1e-6)
    view_term, light_term = (np.sqrt(1 + alpha**2 * (cosine**-2 - 1)) for cosine in (cos_view, cos_light))
    weight = (1 + view_term) / (view_term + light_term)
    iors = compute_ior(np.linspace(0, 1, _TABLE_KNOT_COUNT))
    return np.mean(weight[..., None] * compute_fresnel(cos_difference[..., None], iors, np.sqrt), axis=(2, 3))
