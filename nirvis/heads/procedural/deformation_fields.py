"""Smooth random deformations of the face. Lengths are mm in template coordinates.

A hundred modes of a few scans leave out most of the local variation of eyelids, nostrils and lips. A Gaussian process
adds it back, as in Lüthi et al., "Gaussian Process Morphable Models", 2016. The process is conditioned on leaving the
main proportions unchanged, since it would weaken the correlations that they have in the scans.
"""

import functools

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import combine_shapes
from nirvis.heads.head import Array

from .proportions import find_endpoints, get_main_proportion_mask, measure_shapes
from .template import load_template

_WAVE_COUNT = 40
_DEPTH_FREQUENCY_SCALE = 0.5  # the teeth and the eyeballs then move with the skin in front of them
_MIRROR = np.array([-1, 1, 1], np.float32)
_MIRRORED_GAIN = 0.85  # below 1, the two sides differ slightly
_CONSTRAINT_NOISE = 0.02  # a variance, relative to the kernel's; exact constraints on adjacent points would oscillate


def sample_deformation(length_mm: float, sigmas_mm: tuple[float, float, float], rng: np.random.Generator) -> Array:
    """Return (N, 3) offsets in metres: a nearly symmetric sample of a Gaussian process, as a sum of random waves.

    Args:
        length_mm: The σ of the Gaussian covariance kernel.
        sigmas_mm: The σ of the offsets along X, Y and Z. They fall to 0 behind the face and below it.
        rng: The generator for the waves.
    """
    points_mm = load_template().base_vertices * 1000
    frequencies = rng.standard_normal((3, _WAVE_COUNT), np.float32) / length_mm
    frequencies[1] *= _DEPTH_FREQUENCY_SCALE
    phases = rng.random(_WAVE_COUNT, np.float32) * (2 * np.pi)
    amplitudes = rng.standard_normal((_WAVE_COUNT, 3), np.float32) * np.array(sigmas_mm, np.float32)
    field, mirrored_field = (np.cos(points_mm * sign @ frequencies + phases) @ amplitudes for sign in (1, _MIRROR))
    offsets = (field + _MIRRORED_GAIN * _MIRROR * mirrored_field) * (_compute_face_mask() / (1000 * _WAVE_COUNT**0.5))
    changes_mm = measure_shapes(offsets)[get_main_proportion_mask()]
    return offsets - combine_shapes(changes_mm, _compute_conditional_means(length_mm))


@functools.cache
def _compute_face_mask() -> Array:
    """Return (N, 1) weights, which fall to 0 behind the face and below it."""
    _, y, z = load_template().base_vertices.T * 1000
    return (smoothstep(y, 100, 40) * smoothstep(z, -150, -115))[:, None]


@functools.cache
def _compute_conditional_means(length_mm: float) -> Array:
    """Return the (M, N, 3) mean of the process, given a change of 1 mm in one main proportion and none in the rest."""
    is_main, face_mask = get_main_proportion_mask(), _compute_face_mask()
    vertices, axes = (values[is_main] for values in find_endpoints())
    points = load_template().base_vertices * (1000 / length_mm * np.array([1, _DEPTH_FREQUENCY_SCALE, 1]))
    kernel, mirrored_kernel = (
        np.exp(-np.square(points[vertices, None] * sign - points).sum(-1) / 2) * face_mask[vertices]
        for sign in (1, _MIRROR)
    )
    endpoint_covariances = kernel + _MIRROR[axes, None, None] * mirrored_kernel  # (M, 2, N)
    covariances = -np.diff(endpoint_covariances, axis=1)[:, 0, :, None] * np.eye(3)[axes, None] * face_mask / 1000
    gram = measure_shapes(covariances)[:, is_main] + _CONSTRAINT_NOISE * np.eye(len(axes))
    return combine_shapes(np.linalg.inv(gram), covariances).astype(np.float32)
