"""`nirvis fit-sigma`."""

from pathlib import Path
from typing import Annotated

import typer

from nirvis.errors import InputError


def fit_sigma(
    head_path: Annotated[Path, typer.Argument(metavar="HEAD", help="The head whose UVs the two maps use.")],
    green_path: Annotated[Path, typer.Argument(metavar="GREEN", help="Its normal map, captured in green light.")],
    red_path: Annotated[Path, typer.Argument(metavar="RED", help="Its normal map, captured in red light.")],
) -> None:
    """Fit the σ of the paper's Eq. 2 to a green and a red normal map, in millimetres of skin."""
    from nirvis import load_head
    from nirvis.geometry.vectors import normalize_vectors
    from nirvis.heads.face import select_face_triangles
    from nirvis.heads.head import Array, MaterialType
    from nirvis.io.images import read_image
    from nirvis.optics.nir import fit_green_to_red_mm

    def decode_normals(image: Array) -> Array:
        # A floating-point map may store the vectors themselves; other maps store them shifted into [0, 1].
        offset = 0.5 if image.min() >= 0 else 0.0
        return normalize_vectors(image[..., :3] - offset)

    green_map, red_map = read_image(green_path), read_image(red_path)
    if green_map.ndim != 3 or green_map.shape != red_map.shape:
        raise InputError(
            f"{green_path} and {red_path} must be RGB normal maps of the same size, but have the shapes "
            f"{green_map.shape} and {red_map.shape}."
        )
    head = load_head(head_path)
    skin_meshes = (part.mesh for part in head.parts if part.material_type == MaterialType.SKIN)
    face_mesh = max(skin_meshes, key=lambda mesh: select_face_triangles(mesh, head.landmarks).sum())
    sigma_mm = fit_green_to_red_mm(decode_normals(green_map), decode_normals(red_map), face_mesh)
    print(f"transform.green_to_red_mm = {sigma_mm:.2f}")
