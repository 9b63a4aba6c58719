"""The fit's photometric term. Shading constrains depth, which landmarks barely do, and creases constrain position.

The model is: log(brightness) = log(lighting) + the mean log albedo + a linear combination of albedo modes.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.geometry.vectors import compute_vertex_normals, sum_by_segment
from nirvis.heads.head import Array
from nirvis.heads.procedural.shape_model import ShapeModel
from nirvis.heads.procedural.template import load_template, read_model_arrays

from .image_sampler import BRIGHTNESS_OFFSET, ImageSampler
from .pose import (
    NormalEquations,
    PosedSkin,
    build_normal_equations,
    find_nearest_vertices,
    get_skin_basis,
    project_jacobian,
)
from .shading import compute_light_transfer, compute_shading_gradients, fit_light_intensities

ALBEDO_MODEL_PATH = Path(__file__).with_name("appearance.npz")
_TERM_WEIGHT = 1.4
# The Cauchy loss's scale in σ, for each reweighting pass. Hair, glasses and hard shadows give heavy-tailed residuals.
_CAUCHY_SCALES = (1.2, 0.6)
_SPECULAR_GAIN = 2.5  # the inverse of a typical albedo, because `LightTransfer.diffuse` assumes an albedo of 1
_FINITE_DIFFERENCE_STEP = np.float32(0.2)


@dataclass(frozen=True, eq=False)
class AlbedoModel:
    """A Gaussian model of log(brightness / lighting) at V vertices of the face."""

    positions: Array  # (V, 3) on the undeformed template
    weights: Array  # (V,) proportional to each vertex's area
    mean: Array  # (V,)
    sigmas: Array  # (V,) of the residual that the modes do not explain
    modes: Array  # (K, V) principal components, each scaled to 1 σ

    @functools.cached_property
    def vertex_indices(self) -> Array:
        return find_nearest_vertices(self.positions)

    def fit_lighting(self, posed: PosedSkin, sampler: ImageSampler, visibility: Array) -> tuple[Array, Array, Array]:
        """Fit the lights to the photo, assuming the mean albedo.

        Returns:
            The (V,) lighting at each vertex, the (V,) log residuals, and the intensity of each light.
        """
        transfer = compute_light_transfer(posed.vertices, posed.camera.pinhole.position)
        responses = (transfer.diffuse + _SPECULAR_GAIN * transfer.specular)[self.vertex_indices]
        brightness = sampler.sample_brightness(posed.pixels[self.vertex_indices])
        observed = (brightness + BRIGHTNESS_OFFSET) / np.exp(self.mean)
        weights = visibility * self.weights + 1e-9
        intensities = fit_light_intensities(responses[..., None], observed[:, None], weights)[:, 0]
        lighting = responses @ intensities + BRIGHTNESS_OFFSET
        return lighting, np.log(observed / lighting), intensities


@functools.cache
def load_albedo_model() -> AlbedoModel:
    return AlbedoModel(**read_model_arrays(ALBEDO_MODEL_PATH))


class PhotometricTerm:
    """The photometric term of one photo. It keeps its latest albedo estimate between iterations."""

    def __init__(self, model: ShapeModel) -> None:
        self._model = model
        self._log_albedo = load_albedo_model().mean

    def build_equations(self, posed: PosedSkin, sampler: ImageSampler) -> NormalEquations:
        """Linearize the term at `posed`, and update the albedo estimate."""
        albedo_model = load_albedo_model()
        visibility = sampler.compute_visibility(posed)[albedo_model.vertex_indices]
        lighting, raw_residuals, intensities = albedo_model.fit_lighting(posed, sampler, visibility)
        jacobian = self._compute_jacobian(posed, lighting, intensities)

        # Solve for the nuisance parameters by iteratively reweighted least squares, under a unit Gaussian prior.
        nuisance_basis, residuals = _build_nuisance_basis(posed, lighting), raw_residuals
        for cauchy_scale in _CAUCHY_SCALES:
            variances = albedo_model.sigmas**2 + (residuals / cauchy_scale) ** 2
            weights = _TERM_WEIGHT * visibility * albedo_model.weights / variances
            weighted_basis = nuisance_basis * weights.astype(np.float32)
            covariance = np.linalg.inv(weighted_basis @ nuisance_basis.T + np.eye(len(nuisance_basis)))
            coefficients = covariance @ (weighted_basis @ raw_residuals)
            residuals = raw_residuals - coefficients @ nuisance_basis
        self._log_albedo = albedo_model.mean + coefficients[: len(albedo_model.modes)] @ albedo_model.modes

        # The Schur complement marginalizes them, which discounts any change of shape that they could also explain.
        equations, coupling = build_normal_equations(jacobian, residuals, weights), jacobian @ weighted_basis.T
        return NormalEquations(equations.matrix - coupling @ covariance @ coupling.T, equations.rhs)

    def _compute_jacobian(self, posed: PosedSkin, lighting: Array, intensities: Array) -> Array:
        """Return the (P, V) derivatives of the predicted log brightness, from image motion and from the normals."""
        vertices = load_albedo_model().vertex_indices
        position_basis, normal_basis = _compute_vertex_bases(self._model)
        image_gradients = _compute_image_gradients(posed.pixels, vertices, np.log(lighting) + self._log_albedo)
        motion = posed.camera.compute_jacobian(posed.vertices[vertices], position_basis)
        jacobian = -project_jacobian(motion, image_gradients)
        shading_gradients = compute_shading_gradients(posed.normals, intensities)[vertices] / lighting[:, None]
        jacobian[: len(normal_basis)] += np.einsum("kvd,vd->kv", normal_basis, shading_gradients.astype(np.float32))
        return jacobian


def _build_nuisance_basis(posed: PosedSkin, lighting: Array) -> Array:
    """Return the (K, V) changes in log brightness that do not come from shape, each scaled to its prior σ."""
    albedo_model = load_albedo_model()
    x, y, z = posed.normals[albedo_model.vertex_indices].T
    harmonics = np.array([np.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, y * z, z * x])
    lighting_error = 0.3 * harmonics / (lighting + 0.2)
    tone_curve = 0.15 * np.log(lighting)
    spatial_falloff = 0.5 * posed.vertices[albedo_model.vertex_indices].T
    return np.vstack([albedo_model.modes, lighting_error, tone_curve, spatial_falloff], dtype=np.float32)


def _compute_image_gradients(pixels: Array, vertex_indices: Array, values: Array) -> Array:
    """Return the (V, 2) image-space gradients of `values` at `vertex_indices`, averaged over front-facing triangles."""
    all_values = np.full(len(pixels), np.nan)
    all_values[vertex_indices] = values
    triangles = load_template().triangles
    triangles = triangles[np.isfinite(all_values[triangles]).all(axis=1)]
    a, b, c = triangles.T
    edge_ab, edge_ac = pixels[b] - pixels[a], pixels[c] - pixels[a]
    delta_ab, delta_ac = all_values[[b, c], None] - all_values[a, None]
    areas = edge_ab[:, 1] * edge_ac[:, 0] - edge_ab[:, 0] * edge_ac[:, 1]  # doubled, and positive if front-facing
    weighted_gradients = (delta_ab * edge_ac - delta_ac * edge_ab)[:, ::-1] * (-1, 1)
    corner_terms = np.repeat(np.column_stack([weighted_gradients, areas])[areas > 0], 3, axis=0)
    sums = sum_by_segment(triangles[areas > 0].ravel(), corner_terms, len(pixels))[vertex_indices]
    return sums[:, :2] / np.maximum(sums[:, 2:], 0.05)


@functools.lru_cache(maxsize=1)
def _compute_vertex_bases(model: ShapeModel) -> tuple[Array, Array]:
    """Return the (K, V, 3) derivatives of the V vertices' positions and of their normals, at the mean shape."""
    template, vertices, basis = load_template(), load_albedo_model().vertex_indices, get_skin_basis(model)
    mean = model.mean[: template.skin_vertex_count]
    triangles = template.triangles[np.isin(template.triangles, vertices).any(axis=1)]
    perturbed_normals = np.array(
        [compute_vertex_normals(mean + _FINITE_DIFFERENCE_STEP * offsets, triangles)[vertices] for offsets in basis]
    )
    mean_normals = compute_vertex_normals(mean, triangles)[vertices]
    return basis[:, vertices], (perturbed_normals - mean_normals) / _FINITE_DIFFERENCE_STEP
