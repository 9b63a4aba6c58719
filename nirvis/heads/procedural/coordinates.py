"""Template coordinates: the position of a vertex or texel on the undeformed template, independent of the shape."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.heads.head import Array

from .template import load_template

SKULL_CENTER_MM = np.array([0, 72, 15], np.float32)
MOUTH_Z_MM = -67  # the height at which the template's lips meet


@dataclass(frozen=True, eq=False)
class TemplateCoordinates:
    """Per-vertex or per-texel arrays of one shape, with the axes of a `Head` and lengths in mm.

    On the template, the eye corners are at |x| = 18 and 44, the nose tip is at z = -37, the mouth at z = -67 and the
    bottom of the chin at z = -111.
    """

    x: Array
    y: Array
    z: Array
    eyelid_distance_mm: Array  # signed distance from the eyelid margin; negative on the inner surface
    lip_ring: Array  # see `Template.lip_ring`
    ear_mask: Array  # 1 on the ears

    @functools.cached_property
    def abs_x(self) -> Array:
        """The distance from the symmetry plane."""
        return np.abs(self.x)

    @functools.cached_property
    def azimuth_deg(self) -> Array:
        """The angle around the skull's vertical axis: 0 at the nose and 90 at either ear."""
        return np.degrees(np.arctan2(self.abs_x, SKULL_CENTER_MM[1] - self.y))

    @functools.cached_property
    def front_mask(self) -> Array:
        """1 on the face, falling to 0 at the ears."""
        return smoothstep(self.y, 70, 40)

    def compute_patch(self, x: float, z: float, width: float, height: float, slope: float = 0) -> Array:
        """Return a symmetric Gaussian mask on the face, centered at (±x, z) and sheared by `slope` = dz / d|x|."""
        center_z = z + slope * (self.abs_x - x)
        return (
            compute_gaussian_falloff(self.abs_x, x, width)
            * compute_gaussian_falloff(self.z, center_z, height)
            * self.front_mask
        )


@functools.cache
def get_vertex_coordinates() -> TemplateCoordinates:
    """Return the template coordinates of the S skin vertices."""
    template = load_template()
    points = template.base_vertices[: template.skin_vertex_count] * 1000
    margin_points = points[template.eye_margins.ravel()]
    eyelid_distance_mm = np.linalg.norm(points[:, None] - margin_points, axis=-1).min(1) * np.sign(template.eye_ring)
    x, y, z = points.T
    # An ear vertex is one that protrudes from the side of the skull, within the ear's range of y and z.
    skull_half_width = np.interp(z, (-45, -20, 15), (59, 67, 72))
    ear_mask = smoothstep(np.abs(x) - skull_half_width, 0, 3) * (y > 58) * (y < 105) * (abs(z + 13) < 31)
    return TemplateCoordinates(x, y, z, eyelid_distance_mm, template.lip_ring, ear_mask.astype(np.float32))
