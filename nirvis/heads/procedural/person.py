"""Assembly of a generated person's parts into a `Head`."""

from dataclasses import replace

import numpy as np

from nirvis.config.people import PopulationSettings
from nirvis.heads.head import Array, Head, MaterialTextures, MaterialType, Part, Variant

from .accessories import generate_accessories
from .clothes import generate_clothes_parts, generate_trousers_part
from .expression_morphs import build_expression_morphs
from .eyes import generate_eye_parts, resolve_eyelid_intersections
from .glasses import generate_glasses_parts
from .hair_parts import generate_beard_parts, generate_hair_parts
from .mesh_builders import gather_morphs
from .mouth import generate_mouth_part
from .shape import sample_shape
from .skin import generate_skin_textures
from .skull import SkullSurface
from .template import load_template
from .traits import Traits, sample_traits

_GLASSES_ON_WEIGHT, _GLASSES_OFF_WEIGHT = 1.5, 1.0  # a person who has glasses wears them in 60% of shots


def generate_person(seed: int, name: str, population: PopulationSettings, image_size: int = 112) -> Head:
    """Generate one person.

    Args:
        seed: The dataset's seed.
        name: The identity's name. With `seed` and `population`, it determines the person.
        population: The distribution that the person's traits are sampled from.
        image_size: The width in pixels of the aligned crops that will be rendered. It sets only the texture
            resolution and the number of hair strands.

    Returns:
        The head, with expression morphs and with variants for hair, clothes and glasses, and accessories.
    """
    traits = sample_traits(seed, name, population)
    return build_person(traits, sample_shape(traits), image_size)


def build_person(
    traits: Traits, shape: Array, image_size: int = 112, skin_textures: MaterialTextures | None = None
) -> Head:
    """Return the head with the given `traits` and (N, 3) `shape`. `skin_textures` replaces the generated textures."""
    template, skull = load_template(), SkullSurface(shape)
    shape = resolve_eyelid_intersections(shape)
    morphs, landmarks = build_expression_morphs(traits, shape), template.compute_landmarks(shape)
    skin_morphs = gather_morphs(morphs, np.arange(template.skin_vertex_count))
    skin_mesh = replace(template.build_skin_mesh(shape), morphs=skin_morphs)
    hair_parts, hair_variants = generate_hair_parts(traits, shape, skull, image_size)
    clothes_parts = generate_clothes_parts(traits, shape)
    parts = [
        Part("skin", MaterialType.SKIN, skin_mesh, skin_textures or generate_skin_textures(traits, image_size, shape)),
        *generate_eye_parts(traits, shape, morphs, image_size),
        generate_mouth_part(traits, shape, morphs),
        *generate_beard_parts(traits, shape, morphs, image_size),
        *hair_parts,
        *clothes_parts,
        generate_trousers_part(traits, shape),
    ]
    variant_sets = {"hair": hair_variants, "clothes": tuple(Variant((part.name,)) for part in clothes_parts)}
    if traits.has_glasses:
        glasses_parts = generate_glasses_parts(traits, shape, skull)
        parts += glasses_parts
        variant_sets["glasses"] = (
            Variant(tuple(part.name for part in glasses_parts), _GLASSES_ON_WEIGHT),
            Variant((), _GLASSES_OFF_WEIGHT),
        )
    accessory_parts, accessories = generate_accessories(traits, shape, morphs, skull, parts)
    landmark_morphs = {name: template.compute_landmarks(offsets) for name, offsets in morphs.items()}
    return Head(
        (*parts, *accessory_parts),
        landmarks,
        landmark_morphs,
        variant_sets,
        traits.to_attributes(),
        accessories=accessories,
    )
