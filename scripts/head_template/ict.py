"""The reader of ICT-FaceKit's mean head and identity modes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array

_SKIN_VERTEX_COUNT = 11248  # the face, the head and the neck; the others are the mouth, the eyes and the lashes
# ICT-FaceKit uses centimetres, with Y up and the face toward +Z.
_ICT_TO_HEAD_MM = 10 * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])

# Vertices of the 68 Multi-PIE landmarks. Each eye starts at its inner corner, and continues along the upper eyelid.
EYE_LANDMARKS = ((1528, 1537, 1542, 1507, 1511, 1518), (3742, 3751, 3756, 3721, 3725, 3732))  # lower X first
LIP_BORDER_LANDMARKS = (5708, 5695, 2081, 0, 4275, 6200, 6213, 6346, 6461, 5518, 5957, 5841)
MOUTH_CORNERS = (5708, 6213)


@dataclass(frozen=True, eq=False)
class ScanModel:
    """The skin of ICT-FaceKit in mm, with the axes and the origin of a `Head`."""

    mean_mm: Array  # (V, 3)
    modes_mm: Array  # (100, V, 3), for coefficients from N(0, 1)
    quads: Array  # (Q, 4)

    @property
    def triangles(self) -> Array:
        return np.concatenate([self.quads[:, [0, 1, 2]], self.quads[:, [0, 2, 3]]])


def read_scan_model(samples_directory: Path) -> ScanModel:
    """Read `ict-identity-modes.npz` and the faces of `heads/ict-facekit/generic_neutral_mesh.obj`."""
    with np.load(samples_directory / "ict-identity-modes.npz") as archive:
        mean, modes = (
            archive[name][..., :_SKIN_VERTEX_COUNT, :] @ _ICT_TO_HEAD_MM for name in ("neutral_cm", "modes_cm")
        )
    lines = (samples_directory / "heads/ict-facekit/generic_neutral_mesh.obj").read_text().splitlines()
    faces = ([int(corner.split("/")[0]) - 1 for corner in line.split()[1:]] for line in lines if line.startswith("f "))
    quads = np.array([face for face in faces if len(face) == 4 and max(face) < _SKIN_VERTEX_COUNT])
    eye_corners = np.array(EYE_LANDMARKS)[:, [0, 3]].ravel()
    return ScanModel(mean - mean[eye_corners].mean(0), modes, quads)
