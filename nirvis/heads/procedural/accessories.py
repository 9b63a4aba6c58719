"""Assembly of what a person wears in some shots: a cap, a hat, a head scarf, a medical mask and sunglasses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nirvis.heads.head import Accessory, Array, MaterialTextures, MaterialType, Mesh, Part

from .clothes import NeckSurface
from .face_coverings import generate_hijab, generate_medical_mask
from .glasses import generate_sunglasses_parts
from .headwear import HeadwearFit, generate_cap, generate_hat, generate_head_wrap
from .skull import SkullSurface
from .traits import Traits

_HIJAB_PROBABILITY = 0.85  # for a person who is not a man and has no beard; the others wear a head wrap


def generate_accessories(
    traits: Traits, shape: Array, morphs: Mapping[str, Array], skull: SkullSurface, parts: Sequence[Part]
) -> tuple[list[Part], dict[str, Accessory]]:
    """Return the additional parts and the accessories of a head that has `parts`."""
    fit, new_parts = HeadwearFit(traits, shape, skull), []

    def add_fabric(
        name: str, fabric: tuple[Mesh, MaterialTextures], substitutes: Mapping[str, str | None]
    ) -> Accessory:
        new_parts.append(Part(name, MaterialType.CLOTHES, *fabric))
        return Accessory((name,), substitutes)

    flattened_hair: dict[str, str | None] = {}
    for part in parts:
        if part.name.startswith("hair "):
            mesh = fit.flatten_hair(part.mesh)
            flattened_hair[part.name] = None
            if mesh is not None:
                new_parts.append(replace(part, name=f"{part.name} under headwear", mesh=mesh))
                flattened_hair[part.name] = new_parts[-1].name

    can_wear_hijab = not traits.is_male and traits.facial_hair == "none"
    if can_wear_hijab and traits.create_rng("head scarf").random() < _HIJAB_PROBABILITY:
        scarf = generate_hijab(traits, shape, morphs, NeckSurface(shape)), dict.fromkeys(flattened_hair)
    else:
        scarf = generate_head_wrap(traits, fit), flattened_hair
    sunglasses = generate_sunglasses_parts(traits, shape, skull)
    glasses_names = [part.name for part in parts if part.material_type in (MaterialType.GLASSES, MaterialType.LENS)]
    accessories = {
        "cap": add_fabric("cap", generate_cap(traits, fit), flattened_hair),
        "hat": add_fabric("hat", generate_hat(traits, fit), flattened_hair),
        "head_scarf": add_fabric("head scarf", *scarf),
        "medical_mask": add_fabric("medical mask", generate_medical_mask(traits, shape, morphs), {"beard": None}),
        "sunglasses": Accessory(tuple(part.name for part in sunglasses), dict.fromkeys(glasses_names)),
    }
    return [*new_parts, *sunglasses], accessories
