"""Rendered photos of generated people, as ground truth for reconstruction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nirvis.config.people import ACCESSORY_NAMES
from nirvis.config.spec import Spec
from nirvis.engines import RenderEngine, prepare_head, prepare_shot
from nirvis.geometry.vectors import compute_area_vectors, compute_vertex_normals
from nirvis.heads.head import Array
from nirvis.heads.procedural.coordinates import TemplateCoordinates, get_vertex_coordinates
from nirvis.heads.procedural.person import build_person
from nirvis.heads.procedural.shape import sample_shape
from nirvis.heads.procedural.template import load_template
from nirvis.heads.procedural.traits import Traits, sample_traits
from nirvis.optics.camera import PinholeCamera
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.pipeline.renderer import capture_image
from nirvis.sampling.appearance import apply_morphs
from nirvis.sampling.shots import sample_shot

# The default people, poses, expressions, lights and sensor, with portrait framing and no accessories.
PORTRAIT_SPEC = Spec().apply_overrides(
    {"size": 256, "camera": {"framing": "portrait"}, "looks": dict.fromkeys(ACCESSORY_NAMES, 0)}
)


@dataclass(frozen=True, eq=False)
class SyntheticPhoto:
    image: Array  # uint8 RGB
    camera: PinholeCamera
    skin: Array  # (S, 3) vertices with the photo's expression


@dataclass(frozen=True, eq=False)
class SyntheticSubject:
    traits: Traits
    shape: Array  # (N, 3) with a neutral expression
    albedo: Array  # the skin's diffuse texture
    photos: list[SyntheticPhoto]


class ShapeErrors(NamedTuple):
    to_surface: float  # the mean distance to the true surface
    to_vertex: float  # the mean distance to the corresponding true vertex


def render_subjects(
    engine: RenderEngine,
    spec: Spec,
    name_prefix: str,
    subject_count: int,
    photo_count: int,
    vary_only_lights: bool = False,
    create_shape: Callable[[Traits], Array] = sample_shape,
) -> Iterator[SyntheticSubject]:
    """Yield generated people with `photo_count` VIS renders each. Each `name_prefix` gives different people."""
    environments = EnvironmentLibrary(spec.environments)
    for subject_index in range(subject_count):
        name = f"{name_prefix} {subject_index}"
        traits = sample_traits(spec.seed, name, spec.people)
        shape = create_shape(traits)
        head = build_person(traits, shape)
        skin = next(part for part in head.parts if part.name == "skin")
        shots = [sample_shot(spec, name, index, head, environments.names) for index in range(photo_count)]
        if vary_only_lights:
            shots = [replace(shots[0], lights=shot.lights) for shot in shots]
        prepared_head = prepare_head(head, spec)
        prepared_shots = [prepare_shot(prepared_head, shot, environments, spectra=("vis",)) for shot in shots]
        renders = engine.render_shots(prepared_head, prepared_shots, environments)
        photos = [
            SyntheticPhoto(
                image=capture_image(render["vis"], prepared_head, prepared_shot, "vis"),
                camera=prepared_shot.camera,
                skin=apply_morphs(skin.mesh.vertices, skin.mesh.morphs, prepared_shot.shot.look),
            )
            for render, prepared_shot in zip(renders, prepared_shots, strict=True)
        ]
        yield SyntheticSubject(traits, shape, skin.textures.diffuse, photos)


def compute_face_mask(coords: TemplateCoordinates) -> Array:
    """Return True from the middle of the forehead to below the chin, and in front of the ears."""
    is_exterior = (coords.eyelid_distance_mm >= 0) & (coords.lip_ring > 2)
    return (coords.y < 45) & (coords.z > -118) & (coords.z < 55) & is_exterior


def compute_vertex_areas_mm2() -> Array:
    """Return, for each skin vertex of the template, a third of the area of its adjacent triangles."""
    template = load_template()
    doubled_areas = np.linalg.norm(compute_area_vectors(template.base_vertices[template.triangles]), axis=1)
    return np.bincount(template.triangles.ravel(), (doubled_areas * 1e6 / 6).repeat(3))


def compute_shape_errors_mm(shape: Array, true_shape: Array) -> ShapeErrors:
    """Return area-weighted errors over the face, after Procrustes alignment, since a photo does not give the scale."""
    template, face = load_template(), np.flatnonzero(compute_face_mask(get_vertex_coordinates()))
    weights = compute_vertex_areas_mm2()[face]
    points = shape[face] - np.average(shape[face], axis=0, weights=weights)
    targets = true_shape[face] - np.average(true_shape[face], axis=0, weights=weights)
    u, singular_values, vt = np.linalg.svd((points.T * weights) @ targets)
    points = points @ u @ vt * singular_values.sum() / (weights @ np.sum(points**2, axis=1))
    # The tangent plane at the nearest vertex approximates the surface.
    nearest = np.argmin(np.sum(targets**2, axis=1) - 2 * points @ targets.T, axis=1)
    normals = compute_vertex_normals(true_shape[: template.skin_vertex_count], template.triangles)[face[nearest]]
    to_surface = np.abs(np.sum((points - targets[nearest]) * normals, axis=1))
    to_vertex = np.linalg.norm(points - targets, axis=1)
    return ShapeErrors(1000 * np.average(to_surface, weights=weights), 1000 * np.average(to_vertex, weights=weights))
