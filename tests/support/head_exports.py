"""Export of a generated person as other tools would write it: in any format, pose, unit and texture convention."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from nirvis.config.people import PopulationSettings
from nirvis.geometry.raster import rasterize_front_view
from nirvis.geometry.uv import rasterize_uv_layout
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array, Head, MaterialType, Mesh, Part
from nirvis.heads.mesh_import.point_sets import find_unique_rows
from nirvis.heads.procedural import generate_person
from nirvis.io.images import encode_srgb, resize_image
from nirvis.sampling.appearance import Appearance, get_visible_parts

from .mesh_writers import TexturedPart, write_image, write_obj, write_ply, write_with_blender

STYLE_CHOICES: dict[str, tuple] = {
    "suffix": (".obj", ".obj", ".ply", ".glb", ".gltf", ".fbx", ".usdc", ".usda", ".usdz", ".blend"),
    "unit_m": (1, 0.1, 0.01, 0.001, 0.0254, 0.0437),
    "extent": ("mask", "head", "bust"),
    "eyes": ("same file", "separate file", "none"),
    "image_format": (".png", "16.png", ".jpg", ".tga", ".tif", ".exr"),
    "normals": ("opengl", "directx", "object", "none"),
    "uses_gloss": (False, True),
    "flip_v": (False, True),
    "links_textures": (False, True),
    "flip_winding": (False, False, False, True),
}


@dataclasses.dataclass(frozen=True)
class ExportStyle:
    suffix: str = ".obj"
    unit_m: float = 1.0
    extent: str = "head"
    eyes: str = "same file"
    image_format: str = ".png"  # "16.png" is a 16-bit PNG
    normals: str = "opengl"
    uses_gloss: bool = False
    flip_v: bool = False
    links_textures: bool = True  # the materials refer to the textures
    flip_winding: bool = False
    rotation_vector: tuple[float, ...] = (0.0, 0.0, 0.0)
    origin_m: tuple[float, ...] = (0.0, 0.0, 0.0)

    @classmethod
    def sample_style(cls, rng: np.random.Generator) -> Self:
        values: dict[str, Any] = {name: choices[rng.integers(len(choices))] for name, choices in STYLE_CHOICES.items()}
        if values["suffix"] == ".ply" and values["eyes"] == "same file":  # PLY has one material
            values["eyes"] = "separate file"
        if values["suffix"] in (".glb", ".gltf", ".usdz") and values["links_textures"]:  # these allow only PNG and JPEG
            values["image_format"] = ".png"
        quaternion = normalize_vectors(rng.normal(size=4))
        rotation_vector = 2 * np.arccos(quaternion[0]) * normalize_vectors(quaternion[1:])
        origin_m = rng.normal(0, 0.5, 3)
        return cls(**values, rotation_vector=tuple(rotation_vector.tolist()), origin_m=tuple(origin_m.tolist()))

    @property
    def rotation(self) -> Array:
        return cv2.Rodrigues(np.array(self.rotation_vector, float))[0]

    def transform_to_file(self, points: Array) -> Array:
        return (points @ self.rotation.T + self.origin_m) / self.unit_m


def make_export_head(name: str, style: ExportStyle, seed: int = 0) -> Head:
    """Return the parts of a neutral generated person that `style` includes. Like a reconstruction, it has no hair."""
    head = generate_person(seed, name, PopulationSettings())
    material_types = [MaterialType.SKIN, MaterialType.EYE]
    if style.extent == "bust" and style.suffix != ".ply":
        material_types.append(MaterialType.CLOTHES)
    parts = []
    for part in (part for part in get_visible_parts(head, Appearance()) if part.material_type in material_types):
        x, y, z = part.mesh.vertices[part.mesh.triangles].mean(axis=1).T
        keep_mask = (y < 0.05) & (np.hypot(x / 0.075, (z + 0.025) / 0.1) < 1) if style.extent == "mask" else slice(None)
        used_indices, triangles = np.unique(part.mesh.triangles[keep_mask], return_inverse=True)
        mesh = Mesh(
            part.mesh.vertices[used_indices], triangles.reshape(-1, 3).astype(np.int32), part.mesh.uvs[keep_mask]
        )
        textures = dataclasses.replace(part.textures, normal=None) if style.normals == "none" else part.textures
        parts.append(Part(part.name, part.material_type, mesh, textures))
    return Head(tuple(parts), head.landmarks)


def export_head(head: Head, directory: Path, style: ExportStyle) -> None:
    """Write `head` to `directory` as "scan" and perhaps "eyeballs", with textures such as "skin albedo.png"."""
    directory.mkdir(parents=True, exist_ok=True)
    parts_by_stem: dict[str, list[TexturedPart]] = {}
    for part in head.parts:
        is_eye = part.material_type is MaterialType.EYE
        if is_eye and style.eyes == "none":
            continue
        corner_order = slice(None, None, -1 if style.flip_winding else 1)
        uvs = part.mesh.uvs * (1, -1) + (0, 1) if style.flip_v else part.mesh.uvs
        vertices = style.transform_to_file(part.mesh.vertices)
        mesh = Mesh(vertices, part.mesh.triangles[:, corner_order], uvs[:, corner_order])
        texture_paths = _write_textures(part, directory, style)
        stem = "eyeballs" if is_eye and style.eyes == "separate file" else "scan"
        parts_by_stem.setdefault(stem, []).append(
            (dataclasses.replace(part, mesh=mesh), texture_paths if style.links_textures else {})
        )
    write_mesh = {".obj": write_obj, ".ply": write_ply}.get(style.suffix, write_with_blender)
    for stem, parts in parts_by_stem.items():
        write_mesh(directory / f"{stem}{style.suffix}", parts)


def subdivide_mesh(mesh: Mesh, min_triangle_count: int) -> Mesh:
    """Split each triangle into n² congruent ones, and merge the vertices that neighbours share."""
    n = int(np.ceil(np.sqrt(min_triangle_count / len(mesh.triangles))))
    cells = [((i, j), (i + 1, j), (i, j + 1)) for i in range(n) for j in range(n - i)]
    cells += [((i + 1, j), (i + 1, j + 1), (i, j + 1)) for i in range(n) for j in range(n - i - 1)]
    coordinates = np.array(cells).reshape(-1, 2)
    weights = np.column_stack([n - coordinates.sum(axis=1), coordinates]) / n
    points = (weights @ mesh.vertices[mesh.triangles].astype(float)).astype(np.float32).reshape(-1, 3)
    unique_indices, inverse = find_unique_rows(points)
    uvs = (weights @ mesh.uvs).astype(np.float32).reshape(-1, 3, 2)
    return Mesh(points[unique_indices], inverse.reshape(-1, 3), uvs)


def resample_face(meshes: list[Mesh], cell_size_m: float) -> Mesh:
    """Return the front of `meshes` as one grid, eyes included, as in a morphable model. UVs are 5 * (x, z) + 0.5."""
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    vertices = np.vstack([mesh.vertices for mesh in meshes])
    triangles = np.vstack([mesh.triangles + offset for mesh, offset in zip(meshes, offsets, strict=False)])
    raster = rasterize_front_view(vertices, triangles, (-0.07, 0.07, -0.1, 0.07), cell_size_m)
    grid = raster.scatter_to_image(raster.interpolate_attributes(vertices[triangles[raster.triangle_indices]]))
    indices = np.arange(raster.coverage_mask.size).reshape(raster.coverage_mask.shape)
    quads = np.stack([indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]], axis=2).reshape(-1, 4)
    quads = quads[(raster.coverage_mask & (grid[..., 1] < 0.05)).ravel()[quads].all(axis=1)]
    points, grid_triangles = grid.reshape(-1, 3), np.vstack([quads[:, :3], quads[:, [0, 2, 3]]])
    return Mesh(points, grid_triangles, points[grid_triangles][..., ::2] * 5 + 0.5)


def _write_textures(part: Part, directory: Path, style: ExportStyle) -> dict[str, Path]:
    textures = part.textures
    images = {"albedo": textures.diffuse if style.image_format == ".exr" else encode_srgb(textures.diffuse)}
    if part.material_type is MaterialType.SKIN:
        images["spec"] = textures.specular
        images |= {"gloss": 1 - textures.roughness} if style.uses_gloss else {"roughness": textures.roughness}
        if textures.normal is not None:
            normal = textures.normal * (1, -1 if style.normals == "directx" else 1, 1)
            if style.normals == "object":
                normal = _convert_to_object_space(normal, part.mesh) @ style.rotation.T
            images["normal"] = normal / 2 + 0.5
    suffix, dtype = (".png", np.uint16) if style.image_format == "16.png" else (style.image_format, np.uint8)
    paths = {kind: directory / f"{part.material_type} {kind}{suffix}" for kind in images}
    for kind, image in images.items():
        write_image(paths[kind], resize_image(image.astype(np.float32), np.maximum(image.shape, 4).tolist()), dtype)
    return paths


def _convert_to_object_space(normal: Array, mesh: Mesh) -> Array:
    triangle_indices, weights = rasterize_uv_layout(mesh, normal.shape)
    corners = mesh.vertices[mesh.triangles]
    uv_derivatives = np.linalg.pinv(mesh.uvs[:, 1:] - mesh.uvs[:, :1]) @ (corners[:, 1:] - corners[:, :1])
    along_u, along_v = uv_derivatives[triangle_indices, 0], uv_derivatives[triangle_indices, 1]
    corner_normals = compute_vertex_normals(mesh.vertices, mesh.triangles)[mesh.triangles[triangle_indices]]
    z = normalize_vectors(np.einsum("hwc,hwcd->hwd", weights, corner_normals))
    x = normalize_vectors(along_u - z * np.sum(along_u * z, axis=2, keepdims=True))
    y = np.cross(z, x)
    y *= np.sign(np.sum(y * along_v, axis=2, keepdims=True))
    return normal[..., :1] * x + normal[..., 1:2] * y + normal[..., 2:] * z


def compute_pupil_offsets(head: Head) -> Array:
    """Return the (2, 3) offsets of a generated person's corneal apexes from the midpoints of their eye corners."""
    eyeballs = np.split(next(part for part in head.parts if part.name == "eyes").mesh.vertices, 2)
    return np.array([vertices[vertices[:, 1].argmin()] for vertices in eyeballs]) - head.landmarks[:2]
