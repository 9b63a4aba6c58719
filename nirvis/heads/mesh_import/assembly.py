"""The import pipeline, from submeshes to a `Head`: weld, register, classify, partition, texture and segment."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nirvis.errors import InputError
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.head import Array, Head, MaterialType, Part
from nirvis.io.paths import PathSandbox

from .classification import EXCLUDED_ID, SKIN_ID, classify_triangles
from .face_colours import is_plausible_skin, measure_face_colours
from .face_masks import FaceMasks
from .fill_meshes import build_fill_meshes
from .overrides import Overrides
from .part_builder import build_part
from .partitioning import partition_mesh
from .regions import add_regions
from .registration import NoFaceError, Registration, register_by_default_axes, register_mesh
from .report import ImportReport
from .submesh import Submesh, Texture
from .texture_loader import TextureContext
from .texture_search import TextureFinder
from .transforms import transform_points
from .uv_transforms import apply_uv_transforms
from .welded_mesh import WeldedMesh, weld_submeshes
from .winding import orient_triangles

_MAX_LISTED_NAMES = 8


def assemble_head(
    submeshes: list[Submesh],
    path: Path,
    image_paths: list[Path],
    overrides: Overrides,
    sandbox: PathSandbox,
    texel_mm: float | None,
) -> Head:
    """Build a head from the submeshes of its files.

    Args:
        submeshes: The geometry and materials. The list is cleared, to release the memory of a dense scan early.
        path: The main mesh file.
        image_paths: The images that may be textures, although no material refers to them.
        overrides: The values that replace detected ones.
        sandbox: The files that may be read.
        texel_mm: The finest detail required, or None to keep all detail.

    Returns:
        The head. Its attribute "to_file" is the 4x4 matrix from its coordinates to the file's.

    Raises:
        InputError: The mesh contains no face, or a required texture is missing or invalid.
    """
    report = ImportReport(warnings=[warning for submesh in submeshes for warning in submesh.warnings])
    mesh = weld_submeshes(apply_uv_transforms(submeshes), path)
    submeshes.clear()
    (mesh, fitted_shape, landmarks), type_ids, face_indices = _register_and_classify(mesh, overrides, path, report)
    mesh = orient_triangles(mesh, face_indices, report)
    keep_mask = type_ids != EXCLUDED_ID
    _report_omissions(mesh, keep_mask, path, report)
    mesh, type_ids = mesh.select_triangles(keep_mask), type_ids[keep_mask]
    face_indices = (np.cumsum(keep_mask) - 1)[face_indices]

    skin_overrides = {kind: Texture(name, overrides.path or path) for kind, name in overrides.maps.items()}
    finder = TextureFinder(path, image_paths, sandbox, skin_overrides)
    untextured_parts = partition_mesh(mesh, type_ids, face_indices, finder, texel_mm, report)
    head_to_file = np.linalg.inv(mesh.file_to_mesh)
    del mesh

    masks = FaceMasks(fitted_shape, landmarks)
    context = TextureContext(masks, overrides, sandbox, texel_mm, report, overrides.flip_v, overrides.colour_space)
    parts: list[Part] = []
    for untextured_part in untextured_parts:
        face_albedo = compute_skin_tone(Head(tuple(parts[:1]), landmarks)) if parts else None
        if part := build_part(untextured_part, context, face_albedo, path):
            parts.append(part)
    parts += build_fill_meshes(parts, landmarks, report)

    face_colours = measure_face_colours(parts, masks)
    if not is_plausible_skin(face_colours.skin):
        report.warnings.append(
            f"{path} has the skin albedo ({', '.join(f'{value:.2f}' for value in face_colours.skin)}), which is "
            'implausible. If its colours are misinterpreted, set colour_space to "srgb" or "linear" in head.toml.'
        )
    parts = add_regions(parts, masks, face_colours)
    if not any(part.material_type is MaterialType.EYE for part in parts):
        report.notes.append(f"Eyes: {'painted on the skin' if face_colours.has_open_eyes else 'closed'}.")
        if not face_colours.has_open_eyes and overrides.landmarks is None:
            origin = np.array([0, 0, face_colours.closed_eye_offset], np.float32)  # between the corrected eyes
            parts = [replace(part, mesh=replace(part.mesh, vertices=part.mesh.vertices - origin)) for part in parts]
            landmarks = np.vstack([landmarks[:2], landmarks[2:] - origin])
            head_to_file[:3, 3] = transform_points(head_to_file, origin)
    warnings = tuple(dict.fromkeys(report.warnings))
    attributes = {"to_file": head_to_file.tolist()}
    return Head(tuple(parts), landmarks, attributes=attributes, notes=(*report.notes, *warnings), warnings=warnings)


def _register_and_classify(
    mesh: WeldedMesh, overrides: Overrides, path: Path, report: ImportReport
) -> tuple[Registration, Array, Array]:
    """Return the registration, followed by the results of `classify_triangles`."""
    try:
        registration = register_mesh(mesh, overrides, path, report)
    except NoFaceError as error:
        if not overrides.lenient:
            raise
        report.warnings.append(str(error))
        return register_by_default_axes(mesh, path), np.full(len(mesh.triangles), SKIN_ID), np.arange(1)
    type_ids, face_indices = classify_triangles(registration.mesh, registration.landmarks)
    if not len(face_indices):
        raise InputError(f"{path} has no surface around its landmarks. Correct them in head.toml.")
    return registration, type_ids, face_indices


def _report_omissions(mesh: WeldedMesh, keep_mask: Array, path: Path, report: ImportReport) -> None:
    """Report the excluded submeshes, and whatever is not rendered of the remaining materials."""
    excluded = [mesh.submeshes[index] for index in np.unique(mesh.submesh_ids[~keep_mask])]
    if names := sorted({submesh.material.name or submesh.name for submesh in excluded}):
        listed_names = ", ".join(names[:_MAX_LISTED_NAMES]) or "unnamed components"
        report.notes.append(f"Excluded as transparent shells, unrelated objects or other faces: {listed_names}.")
    for material in dict.fromkeys(mesh.submeshes[index].material for index in np.unique(mesh.submesh_ids[keep_mask])):
        if material.ignored_properties:
            report.notes.append(f'Material "{material.name}", not rendered: {", ".join(material.ignored_properties)}.')
        if material.unsupported_features:
            report.warnings.append(
                f'{path}: the material "{material.name}" was read without {", ".join(material.unsupported_features)}. '
                "Bake the material to textures to keep its appearance."
            )
