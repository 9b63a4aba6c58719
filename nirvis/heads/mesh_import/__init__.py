"""Import of heads from mesh files. `source.MeshSource` is the entry point, and `assembly` lists the stages.

Unless a comment cites a source, the thresholds and distances in this package are our own estimates, tuned on generated
people and on the two real meshes that docs/heads.md names.
"""
