"""Comparison of a generated person with the result of exporting and importing it."""

import dataclasses
import tempfile
from pathlib import Path

import cv2
import numpy as np

from nirvis.config.spec import SPECTRA, Spec
from nirvis.heads.head import Head, MaterialType
from nirvis.heads.mesh_import.source import load_single_head
from nirvis.heads.mesh_import.transforms import get_scale, transform_points
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.shots import HeadPose, KeyLight, LightParameters, Shot

from .head_exports import ExportStyle, export_head, make_export_head

ROUND_TRIP_SPEC = Spec().apply_overrides({"size": 64, "sensor": {"enabled": False}})
MAX_LANDMARK_ERROR_MM, MIN_PSNR_DB = 3.0, 30.0

_SHOT = Shot(LightParameters(DAYLIGHT_ENVIRONMENT, key=KeyLight(1.0, -50, 30)), HeadPose(15, 5))
_FACE_CROP = np.s_[17:60, 14:50]
_PSNR_CAP_DB = 60


@dataclasses.dataclass(frozen=True)
class RoundTripResult:
    landmark_error_mm: float  # the maximum of the five
    rotation_error_deg: float  # between the detected frame and the original's
    vis_psnr_db: float
    nir_psnr_db: float

    @property
    def is_acceptable(self) -> bool:
        return (
            self.landmark_error_mm <= MAX_LANDMARK_ERROR_MM and min(self.vis_psnr_db, self.nir_psnr_db) >= MIN_PSNR_DB
        )


def run_round_trip(name: str, style: ExportStyle, renderer: Renderer, seed: int = 0) -> RoundTripResult:
    """The imported head is rendered in the original's frame, so that the PSNR excludes the registration error."""
    original = make_export_head(name, style, seed)
    with tempfile.TemporaryDirectory() as directory:
        export_head(original, Path(directory, "anna"), style)
        imported = load_single_head(Path(directory))
    assert any(part.material_type is MaterialType.EYE for part in imported.parts), "the imported head has no eyes"

    file_to_original = np.eye(4)
    file_to_original[:3, :3] = style.unit_m * style.rotation.T
    file_to_original[:3, 3] = -style.rotation.T @ style.origin_m
    imported_to_original = file_to_original @ imported.attributes["to_file"]
    rotation = imported_to_original[:3, :3] / get_scale(imported_to_original)
    parts = []
    for part in imported.parts:
        vertices = transform_points(imported_to_original, part.mesh.vertices).astype(np.float32)
        normals = None if part.mesh.normals is None else part.mesh.normals @ rotation.T
        parts.append(dataclasses.replace(part, mesh=dataclasses.replace(part.mesh, vertices=vertices, normals=normals)))
    (expected,) = renderer.render_shots(original, ROUND_TRIP_SPEC, [_SHOT])
    (actual,) = renderer.render_shots(Head(tuple(parts), original.landmarks), ROUND_TRIP_SPEC, [_SHOT])

    landmark_errors = transform_points(imported_to_original, imported.landmarks) - original.landmarks
    psnrs = [cv2.PSNR(expected.images[name][_FACE_CROP], actual.images[name][_FACE_CROP]) for name in SPECTRA]
    return RoundTripResult(
        1000 * float(np.linalg.norm(landmark_errors, axis=1).max()),
        float(np.degrees(np.linalg.norm(cv2.Rodrigues(rotation)[0]))),
        *(min(psnr, _PSNR_CAP_DB) for psnr in psnrs),
    )
