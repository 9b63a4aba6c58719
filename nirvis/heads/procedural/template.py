"""The template mesh that every generated person is deformed from.

`template.npz` is compiled from MakeHuman's CC0 mesh and targets by `python -m scripts.head_template`.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array, Mesh

TEMPLATE_PATH = Path(__file__).with_name("template.npz")


@dataclass(frozen=True, eq=False)
class Template:
    """A head and neck mesh with its deformation targets, in metres and in the coordinate frame of a `Head`.

    A "shape" is an (N, 3) array of positions for these vertices. The first S are the skin. The others are the mouth
    cavity, and helper vertices that position the eyes and teeth.
    """

    base_vertices: Array  # (N, 3)
    macro_targets: Array  # (20, N, 3): 12 by (sex, age, ancestry), then 8 by (sex, age, min or max weight)
    blendshapes: Array  # (B, N, 3) in the order of BLENDSHAPE_SIGMAS_MM, scaled to a maximum offset of about 1
    asymmetry_targets: Array  # (A, N, 3)
    morph_names: Array  # (E,) strings
    morph_targets: Array  # (E, N, 3) expression and gaze offsets
    triangles: Array  # (M, 3) of the skin
    uvs: Array  # (M, 3, 2) of the skin
    landmark_vertices: Array  # (5, 2): each landmark is the midpoint of two vertices
    eye_margins: Array  # (2, 28), lower X first: from the inner corner along the upper eyelid, then along the lower
    eye_ring: Array  # (S,) edge loop index, counted from the eyelid margin; negative inside the socket
    lip_ring: Array  # (S,) edge loop index, counted from the mouth cavity; the lips meet at 2 and end near 7
    eye_helpers: Array  # (2, 72) vertices on each eyeball
    teeth_helpers: Array  # (2, 68) vertices on the upper and lower teeth
    mouth_triangles: Array  # (K, 3) of the mouth cavity
    neck_loops: Array  # (10, 48) edge loops from the jaw to the shoulders, each starting at the throat toward +X

    @property
    def skin_vertex_count(self) -> int:
        return len(self.eye_ring)

    @property
    def morphs(self) -> dict[str, Array]:
        """A new dict of the (N, 3) expression and gaze offsets, by name."""
        return dict(zip(self.morph_names.tolist(), self.morph_targets, strict=True))

    def compute_landmarks(self, shapes: Array) -> Array:
        """Return the (..., 5, 3) alignment landmarks of (..., N, 3) shapes or offsets."""
        return shapes[..., self.landmark_vertices, :].mean(-2)

    def build_skin_mesh(self, shape: Array) -> Mesh:
        """Return the skin of an (N, 3) `shape`, without morphs."""
        return Mesh(shape[: self.skin_vertex_count], self.triangles, self.uvs)


@functools.cache
def load_template() -> Template:
    """Return the template that ships with the package."""
    return Template(**read_model_arrays(TEMPLATE_PATH))


def read_model_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays of a packaged .npz file, with the floats that are stored as float16 converted to float32."""
    with np.load(path) as archive:
        return {name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in archive.items()}
