"""Procedural generation of people: shape, skin, eyes, teeth, hair, glasses and clothes.

Every person is a deformation of one template mesh (`template.py`). Textures and hair are defined in the template's
coordinates (`coordinates.py`), so they follow any shape.

Numeric constants that cite no source are our own estimates. They were not fitted to measurements.

A seed must keep generating the same person. The purpose strings passed to `Traits.create_rng`, the order of the draws
from each generator and the order of the entries in each table all affect the output.
"""

from .person import generate_person

__all__ = ["generate_person"]
