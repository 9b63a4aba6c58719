"""The textures of the iris, the pupil and the sclera. All values are our own estimates."""

import cv2
import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.heads.head import MaterialTextures, Region, make_constant_texture

from .pigments import RGB

EYE_TEXTURE_WIDTH_MM = 32  # the texture is projected orthographically from the front
HIGH_DETAIL_IMAGE_SIZE = 200  # from this size up, eyes have a larger texture and more eyelashes


def generate_eye_textures(
    iris_rgb: RGB, rng: np.random.Generator, image_size: int = 112, sclera_tint: float = 0.2
) -> MaterialTextures:
    """Return textures for `build_eyeball_mesh`.

    Args:
        iris_rgb: The linear albedo of the iris.
        rng: The generator for the iris and pupil radii, the fibers and the veins.
        image_size: The width in pixels of the aligned crops that the eye will be rendered in.
        sclera_tint: From 0 to 1. Larger values make the sclera darker and more yellow.
    """
    resolution = 64 if image_size < HIGH_DETAIL_IMAGE_SIZE else 256
    texel_centers_mm = ((np.arange(resolution, dtype=np.float32) + 0.5) / resolution - 0.5) * EYE_TEXTURE_WIDTH_MM
    x, y = np.meshgrid(texel_centers_mm, texel_centers_mm)  # x increases toward the temple, and y downward
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    iris_radius, pupil_radius = rng.normal(5.85, 0.33), rng.uniform(1.9, 2.9)
    iris_disc = smoothstep(radius, iris_radius + 0.6, iris_radius - 0.5)
    pupil_disc = smoothstep(radius, pupil_radius + 0.25, pupil_radius - 0.25)

    fibers = np.interp(angle, np.linspace(-np.pi, np.pi, 90), rng.normal(0, 0.22, 90))
    limbal_ring = rng.uniform(0.5, 1.3) * smoothstep(radius, iris_radius - 1.8, iris_radius - 0.3)
    iris = np.exp(fibers - limbal_ring)[..., None] * iris_rgb
    iris *= (1 + 0.4 * smoothstep(y, 0, 4))[..., None]  # the cornea focuses light from above on the lower iris
    collarette = compute_gaussian_falloff(radius, pupil_radius + 0.5, 1.1)
    iris *= np.exp(collarette[..., None] * rng.random() * np.array([0.3, 0, -0.5]))

    veins = smoothstep(radius, 8, 18) * (1 + 0.3 * cv2.resize(rng.normal(size=(48, 12)), (resolution, resolution)))
    sclera = np.array([0.72, 0.69, 0.68]) * np.exp(-(sclera_tint + rng.uniform(0, 0.4)) * np.array([0.55, 0.66, 0.8]))
    sclera = sclera * np.exp(-veins[..., None] * rng.uniform(0.6, 1.4) * np.array([0.3, 0.52, 0.52]))

    diffuse = (sclera + (iris - sclera) * iris_disc[..., None]) * (1 - pupil_disc[..., None]) + 0.003
    # Baked shadows: the eyelash mesh is too sparse to cast them.
    diffuse *= ((1 - 0.33 * smoothstep(y - 0.2 * np.maximum(x, 0), 0.5, -3.5)) * (1 - 0.55 * smoothstep(x, 3, 10)))[
        ..., None
    ]
    return MaterialTextures(
        diffuse=diffuse.astype(np.float32),
        specular=make_constant_texture(0.31),  # the refractive index of the cornea is 1.376
        roughness=make_constant_texture(0.12),
        regions={Region.IRIS: iris_disc - pupil_disc, Region.PUPIL: pupil_disc, Region.SCLERA: 1 - iris_disc},
    )
