"""The density of hair on the scalp and the face, and short hairs painted into the skin texture."""

import numpy as np

from nirvis.geometry.falloff import compute_gaussian_falloff, smoothstep
from nirvis.heads.head import Array

from .atlas import TextureAtlas, get_coarse_coordinates
from .coordinates import SKULL_CENTER_MM, TemplateCoordinates
from .hair_styles import HAIR_STYLES
from .pigments import WHITE_HAIR_RGB
from .traits import Traits

# Hair length on the (upper lip, chin, cheeks) for each style. A length of 0 is shaved.
BEARD_LENGTHS_MM = {
    "none": (0, 0, 0),
    "stubble": (1.5, 1.5, 1.5),
    "short beard": (5, 6, 5),
    "full beard": (9, 18, 12),
    "goatee": (6, 8, 0),
    "moustache": (9, 0, 0),
    "chin strap": (0, 6, 5),
}
CORNROW_COUNT = 15
_STROKES_PER_512_TEXELS = 7000
_TEMPLATE_SKULL_RADII_MM = np.array([74, 93, 104])  # of an ellipsoid that approximates the template's scalp


def to_template_coordinates(directions: Array) -> TemplateCoordinates:
    """Return the approximate coordinates of the scalp in the (..., 3) unit `directions` from the skull's center."""
    radii = 1 / np.linalg.norm(directions / _TEMPLATE_SKULL_RADII_MM, axis=-1)
    x, y, z = np.moveaxis(SKULL_CENTER_MM + directions * radii[..., None], -1, 0)
    return TemplateCoordinates(x, y, z, radii, radii, ear_mask=0 * radii)


def sample_parting_x(traits: Traits) -> float:
    """Return the x in mm at which all of the person's parted styles divide. Its sign is the side, even near 0."""
    rng = traits.create_rng("parting")
    is_central = not traits.is_male and rng.random() < 0.3
    return (rng.uniform(0.1, 4) if is_central else rng.uniform(14, 46)) * (-1) ** int(rng.integers(2))


def compute_scalp_density(coords: TemplateCoordinates, traits: Traits) -> Array:
    """Return the density of scalp hair at `coords`, from 0 on bare skin to 1."""
    rng, balding = traits.create_rng("hairline"), traits.balding
    center_z = traits.hairline_mm + 42 * balding**1.5
    recession = (rng.uniform(-5, 16) if traits.is_male else rng.uniform(-12, 9)) + 30 * min(balding, 0.5)
    peak_depth = max(0, rng.normal(0, 5)) + 8 * balding
    temple_deg = rng.uniform(-2, 15) + 6 * balding
    sideburn_z = rng.uniform(-30, -8) if traits.is_male else rng.uniform(-18, 0)
    corner_deg = rng.uniform(26, 45) + 5 * traits.is_male  # a larger one gives a squarer forehead
    hairline_points = (  # (azimuth in degrees, z in mm), from the center of the forehead to the nape
        (0, center_z - peak_depth),
        (14, center_z),
        (corner_deg, center_z - 3 + recession),
        (corner_deg / 4 + 35 + temple_deg, center_z - 12 + recession),
        (48 + temple_deg, 36),
        (57 + temple_deg / 2, 18),
        (65, 2),
        (68, sideburn_z),
        (80, sideburn_z),
        (84, 10),
        (91, 17),
        (101, 16),
        (110, 4),
        (120, -30),
        (140, -58),
        (180, -68),
    )
    hairline_z = np.interp(coords.azimuth_deg, *np.transpose(hairline_points))
    hairline_z += np.sin(coords.x / rng.uniform(5, 11) + rng.uniform(0, 7)) * rng.uniform(0.5, 2.6)
    hairline_z += coords.x * rng.normal(0, 0.05) + np.sin(coords.x / 22 + rng.uniform(0, 7)) * rng.uniform(0, 3.5)
    # The hair thins out over this width, which is larger at the temples.
    temples = compute_gaussian_falloff(coords.azimuth_deg, 62, 20)
    transition_mm = (rng.uniform(12, 30) + 12 * balding) * (1 + rng.uniform(0, 1.2) * temples)
    crown_mask = smoothstep(coords.z + 0.12 * (coords.y - 70), 108 - 62 * balding, 128 - 58 * balding)
    remaining_fraction = 1 - crown_mask * min(1.0, max(0.0, balding - 0.25) * 1.7)
    return smoothstep((coords.z - hairline_z) / transition_mm, -0.5, 0.5) * remaining_fraction * (1 - coords.ear_mask)


def compute_beard_fields(coords: TemplateCoordinates, traits: Traits) -> tuple[Array, Array]:
    """Return the beard's follicle density at `coords`, from 0 to 1 even where shaved, and its length in mm."""
    rng = traits.create_rng("beard")
    moustache = _sample_moustache_mask(coords, rng)
    jaw = _sample_jaw_mask(coords, traits, rng)
    chin_radius = np.hypot(coords.abs_x / rng.uniform(26, 36), (coords.z + 92) / 36)
    chin = smoothstep(chin_radius, 1.25, 0.7) * smoothstep(coords.y, 45, 30)
    lip_mm, chin_mm, cheek_mm = np.array(BEARD_LENGTHS_MM[traits.facial_hair]) * rng.uniform(0.7, 1.3)
    cheek_density = rng.uniform(0.55, 1) * min(1, traits.get_prior("beard_scale"))

    density = np.maximum(moustache, jaw * (cheek_density + (1 - cheek_density) * chin))
    density = density * smoothstep(coords.lip_ring, 7, 9.8) * (1 - coords.ear_mask) * traits.is_male
    moustache_weight = smoothstep(moustache, 0, 0.3)
    return density, lip_mm * moustache_weight + (chin_mm * chin + cheek_mm * (1 - chin)) * (1 - moustache_weight)


def _sample_moustache_mask(coords: TemplateCoordinates, rng: np.random.Generator) -> Array:
    top_z = -46.5 - rng.uniform(0, 2.5) - rng.uniform(0.006, 0.013) * coords.abs_x**2
    bottom_z = rng.uniform(-68, -60)
    center_thinning = 1 - rng.uniform(0, 0.6) * compute_gaussian_falloff(coords.x, 0, 3)
    mask = smoothstep(coords.z - top_z, 2, -2) * smoothstep(coords.z, bottom_z - 3, bottom_z + 2)
    mask = mask * smoothstep(coords.abs_x, 35, 26) * coords.front_mask * center_thinning * 0.75
    mask *= (1 - 0.55 * coords.compute_patch(0, -47, 14, 5)) * (1 - 0.45 * coords.compute_patch(30, -63, 7, 8))
    # It extends below the mouth only beside the corners.
    return mask * np.maximum(smoothstep(coords.z, -68, -66), smoothstep(coords.abs_x, 23, 27))


def _sample_jaw_mask(coords: TemplateCoordinates, traits: Traits, rng: np.random.Generator) -> Array:
    """Return the region between the beard's upper edge on the cheeks and its lower edge on the neck."""
    lateral_mm = coords.abs_x + 0.3 * coords.y
    cheek_line_z = np.interp(lateral_mm, (30, 50, 70, 84), np.array([-62, -56, -40, -12]) + rng.normal(0, 5))
    if traits.facial_hair == "chin strap":
        cheek_line_z = np.interp(lateral_mm, (20, 50, 72, 84), (-92, -85, -58, -12))
    above_neckline = smoothstep(coords.z - 0.55 * np.maximum(coords.y - 25, 0), -136, -118)
    neck_limit = above_neckline * smoothstep(coords.y + 0.15 * coords.z, 60, 50)
    gaps_below_lip = rng.uniform(0.5, 1) * coords.compute_patch(15, -83, 9, 7, 0.3)
    return smoothstep(coords.z - cheek_line_z, 8, -12) * neck_limit * (1 - gaps_below_lip)


def sample_beard_color(traits: Traits) -> tuple[Array, float]:
    """Return the albedo of the beard's pigmented hairs, often redder than the scalp's, and its gray fraction."""
    if traits.beard_rgb:
        return np.array(traits.beard_rgb), 0.0
    rng = traits.create_rng("beard colour")
    brightness = min(1, rng.uniform(0.08, 0.22) / traits.hair_rgb[0])
    color = np.array(traits.hair_rgb) * brightness * (rng.uniform(0.9, 1.2), 0.9, 0.9)
    return color, min(1.0, traits.gray_fraction * rng.uniform(0.8, 1.6))


def paint_scalp(atlas: TextureAtlas, traits: Traits) -> tuple[Array, Array]:
    """Return the fraction of each texel that scalp hair covers, and the hair's (3,) or (3, H, W) albedo."""
    rng, coords = traits.create_rng("scalp paint"), get_coarse_coordinates()
    short_styles = {"shaved": (rng.uniform(0.25, 0.8), 1.0), "buzz": (2.2, 4.0), "cornrows": (1.6, 2.0)}
    max_optical_depth, length_mm = short_styles.get(traits.hair_styles[0], (4.0, 9.0))
    density = compute_scalp_density(coords, traits)
    if (style := HAIR_STYLES.get(traits.hair_styles[0])) and style.flow == "parting":
        parting = compute_gaussian_falloff(coords.x, sample_parting_x(traits) * 0.95, 2.2) * smoothstep(
            coords.y, 90, 40
        )
        density = density * (1 - 0.5 * parting)
    # Individual hairs are visible only where the density is low. The dense region is filled uniformly.
    sparse_depth = 0.55 * max_optical_depth * density * (1 - density)
    angles = np.pi + coords.x / -70 * smoothstep(coords.z, 10, 50)
    optical_depth = _paint_strokes(atlas, sparse_depth, angles, length_mm, 0.25 + traits.curl, rng)
    optical_depth += atlas.resize_texture(max_optical_depth * np.square(np.square(density)))
    color = _mix_white_hairs(
        atlas, np.array(traits.hair_rgb) * rng.uniform(0.35, 0.8), traits.gray_fraction * 0.75, rng
    )
    return 1 - np.exp(-optical_depth), color


def paint_beard(atlas: TextureAtlas, traits: Traits) -> tuple[Array, Array]:
    """Return the fraction of each texel that the beard covers, and its (3,) or (3, H, W) albedo."""
    rng, coords = traits.create_rng("beard paint"), get_coarse_coordinates()
    density, length_mm = compute_beard_fields(coords, traits)
    mean_depth = density * np.interp(length_mm, (0, 1.5, 5, 12), (0.03, 0.5, 1.5, 2.6)) * rng.uniform(0.65, 1.3)
    # The moustache fans out from the center. All other hairs point down.
    angles = coords.x / 45 * compute_gaussian_falloff(coords.z, -57, 10) * compute_gaussian_falloff(coords.x, 0, 40)
    stroke_mm = min(1 + float(length_mm.max()), 7)
    # Real hairs are far more numerous than the strokes, so half of their depth is uniform.
    optical_depth = _paint_strokes(atlas, mean_depth / 2, angles, stroke_mm, 0.25 + 0.5 * traits.curl, rng)
    optical_depth += atlas.resize_texture(mean_depth / 2)
    color, gray_fraction = sample_beard_color(traits)
    chin = atlas.resize_texture(coords.compute_patch(15, -100, 25, 25))  # which turns gray first
    gray_fractions = np.clip(gray_fraction * (0.6 + 0.8 * chin), 0, 1)
    return 1 - np.exp(-optical_depth), _mix_white_hairs(atlas, color, gray_fractions * 0.85, rng)


def _paint_strokes(
    atlas: TextureAtlas,
    mean_depth: Array,
    angles: Array,
    length_mm: float,
    angle_sigma: float,
    rng: np.random.Generator,
) -> Array:
    """Return the optical depth of random straight strokes, whose expected value is the texture `mean_depth`.

    `angles` is a texture of stroke directions in radians, where 0 points toward the last row.
    """
    count, steps = _STROKES_PER_512_TEXELS * atlas.resolution // 512, atlas.get_stroke_steps(length_mm) - 0.4
    roots = atlas.sample_positions(mean_depth, count, rng)
    column, row = np.clip(roots * len(mean_depth) / atlas.resolution, 0, len(mean_depth) - 1).astype(int).T
    angle = angles[row, column] + rng.normal(0, angle_sigma, count)
    offsets = np.array([np.sin(angle), np.cos(angle)])[:, None] * (steps[:, None] * length_mm / atlas.texel_mm)
    positions = np.moveaxis(roots.T[:, None] + offsets, 0, -1)  # (steps, count, 2), with each coordinate contiguous
    total_area_mm2 = mean_depth.mean() * (atlas.resolution * atlas.texel_mm) ** 2
    return atlas.splat_points(positions, total_area_mm2 / count / len(steps))


def _mix_white_hairs(
    atlas: TextureAtlas, color: Array, gray_fraction: Array | float, rng: np.random.Generator
) -> Array:
    """Return (3, H, W) `color`, blended toward white hair by `gray_fraction` plus noise, or `color` if that is 0."""
    if not np.any(gray_fraction):
        return color
    noise = (gray_fraction * (1 - gray_fraction)) ** 0.5 * 0.5 * atlas.generate_noise(0.6, rng)
    white_weight = np.clip(gray_fraction + noise, 0, 1)
    white_weight *= np.sqrt(white_weight)
    color = color.astype(np.float32)[:, None, None]
    return color + white_weight * (WHITE_HAIR_RGB[:, None, None] - color)
