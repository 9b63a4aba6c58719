"""The clothed body: garments with collars and sleeves, and trousers. It is rigid, and turns with the head.

It has about 1,000 triangles, since most of it is visible only in whole sensor frames.
"""

import functools
from typing import NamedTuple

import numpy as np

from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, MaterialType, Mesh, Part

from .fabrics import generate_fabric_textures, make_fabric_textures
from .mesh_builders import add_mirror_image, build_grid_mesh, compute_cross_products, merge_meshes, sweep_polygon
from .template import load_template
from .traits import Traits


class _Neckline(NamedTuple):
    side_loop: float  # fractional index into `Template.neck_loops` at the sides and back
    throat_loop: float  # the same at the throat
    exponent: float  # of the curve between them; a larger one gives a sharper V
    collar_height_mm: float
    gap_columns: int  # mesh columns on each side of the throat that have no collar


_NECKLINES = {
    "crew": _Neckline(3.3, 7, 1.2, 5, 0),
    "shirt": _Neckline(3.2, 8.2, 2.5, 26, 2),
    "roll neck": _Neckline(3.0, 6.5, 1.2, 24, 0),
    "v neck": _Neckline(3.5, 9, 3, 3, 0),
    "scoop": _Neckline(4.4, 9, 0.7, 3, 0),
}
_LOOP_SPACING_MM = 17  # approximate, between neighboring neck loops
_GARMENT_COUNT = 3
_SMOOTHING_STEPS = 6
_COLUMNS = np.arange(24)  # around the neck: 0 is the throat, and 12 the nape
_FORWARD = np.array([0.0, -1, 0])

# The body is given relative to the center of the last neck loop, in units of that loop's half-width (about 0.2 m).
# Each ring of the torso is (half-width, half-depth, y, z).
_TORSO_RINGS = np.array([(0.98, 0.5, -0.03, -0.32), (0.86, 0.58, -0.08, -0.7), (0.8, 0.56, -0.08, -1.4),
                         (0.86, 0.58, -0.05, -2.1), (0.9, 0.6, -0.02, -2.6), (0, 0, 0, -2.5)])  # fmt: skip
# Each point of a limb is (x, y, z, diameter). The arms end in the garment's pockets.
_ARM = np.array([(0.55, -0.05, -0.12, 0.25), (0.85, -0.05, -0.2, 0.5), (0.98, -0.02, -0.55, 0.54),
                 (1.05, 0.06, -1, 0.5), (1.1, 0.12, -1.45, 0.45), (0.95, -0.12, -1.9, 0.4),
                 (0.55, -0.36, -2.3, 0.3)])  # fmt: skip
_LEG = np.array([(0.36, 0, -2.2, 0.85), (0.42, 0, -2.9, 0.9), (0.45, 0, -4.5, 0.62), (0.47, 0.12, -6.3, 0.46),
                 (0.48, 0, -6.55, 0.48), (0.52, -0.75, -6.62, 0.36), (0.53, -0.9, -6.62, 0)])  # fmt: skip
_TROUSER_COLORS = ((0.02, 0.035, 0.08), (0.015, 0.015, 0.018), (0.08, 0.08, 0.085), (0.25, 0.2, 0.13))


class NeckSurface:
    """The neck and shoulders of an (N, 3) `shape`, as a grid of loops and `_COLUMNS`. Positions are in meters."""

    def __init__(self, shape: Array) -> None:
        self._positions = shape[load_template().neck_loops[:, ::2]]
        around = self._positions[:, (_COLUMNS + 1) % len(_COLUMNS)] - self._positions[:, _COLUMNS - 1]
        self._normals = normalize_vectors(compute_cross_products(np.gradient(self._positions, axis=0), around))
        self.last_loop = len(self._positions) - 1
        self.half_width = float(np.ptp(self._positions[-1, :, 0])) / 2
        self.center = self._positions[-1, [0, 12]].mean(axis=0)

    def compute_throat_weights(self, exponent: float) -> Array:
        """Return a weight for each column: 1 at the throat, and 0 from the sides to the nape."""
        return np.clip(np.abs(_COLUMNS - 12) / 8 - 0.5, 0, 1) ** exponent

    def interpolate_rings(self, loops: Array, offsets_mm: Array) -> Array:
        """Return (rings, columns, 3) points at fractional `loops`, moved outward. Both broadcast to that grid."""
        indices = np.minimum(loops.astype(int), self.last_loop - 1)
        positions, normals = (
            values[indices, _COLUMNS] + (loops - indices)[..., None] * np.diff(values, axis=0)[indices, _COLUMNS]
            for values in (self._positions, self._normals)
        )
        return positions + normals * offsets_mm[..., None] / 1000


def generate_clothes_parts(traits: Traits, shape: Array) -> list[Part]:
    """Return three garments with different necklines, fitted to the (N, 3) `shape`."""
    rng, neck = traits.create_rng("clothes"), NeckSurface(shape)
    weights = np.array([3, 3, 0.7, 1, 0.2 if traits.is_male else 2])  # in the order of _NECKLINES
    names = rng.choice(list(_NECKLINES), _GARMENT_COUNT, replace=False, p=weights / weights.sum())
    torso, sleeves = _compute_torso_rings(traits, neck, rng), _build_body_mesh(_sweep_limbs(_ARM, neck))
    return [
        Part(
            f"clothes {name}",
            MaterialType.CLOTHES,
            merge_meshes([*_build_garment_meshes(_NECKLINES[str(name)], neck, torso), sleeves]),
            generate_fabric_textures(rng),
        )
        for name in names
    ]


def generate_trousers_part(traits: Traits, shape: Array) -> Part:
    """Return the legs, which end about 1.55 m below the eyes."""
    color = _TROUSER_COLORS[traits.create_rng("trousers").integers(len(_TROUSER_COLORS))]
    mesh = build_grid_mesh(_sweep_limbs(_LEG, NeckSurface(shape)), closed=True)
    return Part("trousers", MaterialType.CLOTHES, mesh, make_fabric_textures(np.array([[color]])))


def _compute_torso_rings(traits: Traits, neck: NeckSurface, rng: np.random.Generator) -> Array:
    angles = _COLUMNS * (2 * np.pi / len(_COLUMNS))
    half_widths, half_depths, y, z = _TORSO_RINGS.T[..., None]
    girth = 1 + (0.07 * traits.build + 0.02 * rng.normal(size=(len(z), len(angles)))) * (z < -0.5) * (half_widths > 0)
    x = half_widths * girth * np.sin(angles) / np.maximum(np.abs(np.sin(angles)), 1e-9) ** 0.15
    rings = np.stack(np.broadcast_arrays(x, y - half_depths * girth * np.cos(angles), z), -1)
    return neck.center + neck.half_width * rings


def _sweep_limbs(limb: Array, neck: NeckSurface) -> Array:
    """Return the (2, points, sides, 3) grids of `limb` and its mirror image."""
    grid = sweep_polygon(limb[:, :3], _FORWARD, limb[:, 3], limb[:, 3] * 1.1, sides=8)
    return neck.center + neck.half_width * add_mirror_image(grid)


def _build_body_mesh(rings: Array) -> Mesh:
    x, y, z = np.moveaxis(rings, -1, 0)
    return build_grid_mesh(rings, np.stack([x / 0.56 + 0.5, 1.1 + (z + y / 3) / 0.66], -1).clip(0, 1), closed=True)


def _build_garment_meshes(neckline: _Neckline, neck: NeckSurface, torso: Array) -> list[Mesh]:
    """Return the body of a garment, which ends in the rings `torso`, and its collar."""
    (edge, top), height_mm, gap = _compute_neckline_loops(neckline), neckline.collar_height_mm, neckline.gap_columns
    # The collar rises along the neck, then folds outward and down.
    bottom = np.minimum(edge + 0.4, neck.last_loop)
    loops = [top, top, bottom, bottom, edge, *(edge + (neck.last_loop - edge) * np.linspace(0.02, 1, 6)[:, None])]
    rings = neck.interpolate_rings(np.array(loops), np.array([-2, 6, 8 + height_mm / 4, 0, -3, *[6] * 6])[:, None])
    collar = build_grid_mesh(rings[:4, gap : len(_COLUMNS) + 1 - gap], np.array([0.5, 0.97]), closed=not gap)
    return [_build_body_mesh(np.concatenate([rings[4:], torso])), collar]


@functools.cache
def _compute_neckline_loops(neckline: _Neckline) -> Array:
    """Return the (2, columns) fractional loops of the garment's edge and of the top of its collar.

    The template's loops zigzag around the neck, so the curves are smoothed in space.
    """
    neck = NeckSurface(load_template().base_vertices)
    throat_weights = neck.compute_throat_weights(neckline.exponent)
    edge = neckline.side_loop + (neckline.throat_loop - neckline.side_loop) * throat_weights
    loops, offsets = np.array([edge, edge - neckline.collar_height_mm / _LOOP_SPACING_MM]), np.zeros(1)
    candidates = np.linspace(1, neck.last_loop, 81)
    candidate_points = neck.interpolate_rings(np.outer(candidates, np.ones(len(_COLUMNS))), offsets)
    for _ in range(_SMOOTHING_STEPS):
        points = neck.interpolate_rings(loops, offsets)
        targets = (np.roll(points, 1, axis=1) + points + np.roll(points, -1, axis=1)) / 3
        distances = np.linalg.norm(candidate_points[:, None] - targets, axis=-1)
        loops[:, 1:] = candidates[distances.argmin(axis=0)][:, 1:]  # the throat keeps its depth
    return loops
