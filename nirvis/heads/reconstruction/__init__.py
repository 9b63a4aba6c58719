"""Reconstruction of a `Head` from photos of one person.

`fitting.py` fits the procedural shape model to landmarks, shading and silhouettes. `unwrapping.py` and `delighting.py`
recover the albedo. `hair.py`, `facial_hair.py` and `glasses.py` estimate the traits with which `assembly.py` generates
the other parts.

Numeric constants that cite no source are our own estimates.
"""
