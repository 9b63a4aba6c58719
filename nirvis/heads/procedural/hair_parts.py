"""The hair parts of a head: one for each of the person's hair styles, and one for the beard."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array, MaterialType, Part, Variant

from .coordinates import get_vertex_coordinates
from .hair_curls import generate_afro_mesh, generate_cornrow_mesh
from .hair_density import compute_beard_fields, compute_scalp_density, sample_beard_color
from .hair_strands import generate_hair_mesh
from .hair_textures import generate_hair_textures
from .mesh_builders import build_ribbon_mesh, gather_morphs
from .skull import SkullSurface
from .surface_samples import sample_surface
from .template import load_template
from .traits import Traits

_STYLE_WEIGHTS = (3.0, 1.0)  # how often shots use the primary and the secondary style
_BASE_ROOT_COUNT = 2400  # at a detail of 1
_MAX_DETAIL = 5


def generate_hair_parts(
    traits: Traits, shape: Array, skull: SkullSurface, image_size: int
) -> tuple[list[Part], tuple[Variant, ...]]:
    """Return a part and a variant for each of `traits.hair_styles`. The variant for "shaved" has no part."""
    rng, detail = traits.create_rng("hairdo"), _get_detail(image_size)
    textures = generate_hair_textures(np.array(traits.hair_rgb), traits.gray_fraction, traits.curl, detail, rng)
    roots = _sample_scalp_roots(traits, shape, round(_BASE_ROOT_COUNT * detail**1.3), rng)
    parts, variants = [], []
    for style, weight in zip(traits.hair_styles, _STYLE_WEIGHTS, strict=False):
        match style:
            case "shaved":
                variants.append(Variant((), weight))
                continue
            case "afro":
                mesh = generate_afro_mesh(traits, skull, detail)
            case "cornrows":
                mesh = generate_cornrow_mesh(traits, skull)
            case _:
                mesh = generate_hair_mesh(style, traits, skull, roots, detail)
        parts.append(Part(f"hair {style}", MaterialType.HAIR, mesh, textures))
        variants.append(Variant((parts[-1].name,), weight))
    return parts, tuple(variants)


def generate_beard_parts(traits: Traits, shape: Array, morphs: Mapping[str, Array], image_size: int) -> list[Part]:
    """Return a part of short ribbons that give the beard its silhouette, or no part if the painted beard suffices."""
    rng, coords, detail = traits.create_rng("tufts"), get_vertex_coordinates(), _get_detail(image_size)
    density, length_mm = compute_beard_fields(coords, traits)
    density = density**2 * smoothstep(length_mm, 2.5, 5)
    if density.max() < 0.2:
        return []
    count = round(np.clip(density.sum() * 3, 300, 1300) * detail * 1.5)
    samples = sample_surface(density, count, rng)
    roots = samples.interpolate_values(shape)
    lengths = samples.interpolate_values(length_mm[:, None]) / 1000
    normals = samples.interpolate_values(compute_vertex_normals(shape, load_template().triangles))
    moustache = samples.interpolate_values(smoothstep(coords.z, -68, -62)[:, None] * (coords.abs_x < 35)[:, None])
    directions = np.array([0, -0.15, -1]) + normals * (0.6 - 0.2 * moustache) + roots * moustache * (35, 0, 0)
    directions = normalize_vectors(directions + rng.normal(0, 0.2 + 0.25 * traits.curl, roots.shape))
    tips = roots + directions * lengths * rng.uniform(0.7, 1.4, (count, 1)) * (1 - 0.3 * moustache)
    strands = np.stack([roots + normals * 0.0003, tips], 1)
    mesh = build_ribbon_mesh(strands, normals[:, None], rng.uniform(0.0012, 0.0024, count) / detail, rng.random(count))
    # All four vertices of a ribbon take the morphs of the skin vertex nearest to its root.
    parent_vertices = samples.vertex_indices[np.arange(count), samples.weights.argmax(1)]
    mesh = replace(mesh, normals=None, morphs=gather_morphs(morphs, np.repeat(parent_vertices, 4)))
    color, gray_fraction = sample_beard_color(traits)
    return [Part("beard", MaterialType.HAIR, mesh, generate_hair_textures(color, gray_fraction, 0.9, detail, rng))]


def _get_detail(image_size: int) -> float:
    """Return the factor by which `image_size` needs more strands than a 112 px image does."""
    return float(np.clip(image_size / 112, 1, _MAX_DETAIL))


def _sample_scalp_roots(traits: Traits, shape: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` rows of a position on the scalp in mm and the density there. Most are at the front."""
    coords = get_vertex_coordinates()
    vertex_density = compute_scalp_density(coords, traits)
    samples = sample_surface(vertex_density * (1.4 - smoothstep(coords.y, 20, 130)), count, rng)
    # The scalp's triangles are too large to resolve the hairline, so apply rejection sampling at each point.
    density = compute_scalp_density(samples.interpolate_coordinates(), traits)
    roots = np.column_stack([samples.interpolate_values(shape) * 1000, density]).astype(np.float32)
    return roots[density > rng.uniform(0.1, 0.9, count)]
