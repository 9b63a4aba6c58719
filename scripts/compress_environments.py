"""Compress Poly Haven's 1024x512 maps into the default environments that the package bundles.

    python scripts/compress_environments.py SOURCE_DIRECTORY

Each bundled `<kind>/<name>.exr` is rewritten from `SOURCE_DIRECTORY/<name>.exr`. To add a map, first create an empty
file in the directory for its kind of light. Any change to the maps needs a new `RENDER_REVISION`.
"""

import sys
from pathlib import Path

import numpy as np
import OpenEXR

from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS, read_image, resize_image
from nirvis.optics.environment_map import compute_texel_directions
from nirvis.optics.environments import find_default_environments

DWA_COMPRESSION_LEVEL = 800.0
MAX_VALUE = 16_000  # leaves headroom below the largest half float, 65,504. Lighting does not depend on a map's scale
MIN_LIGHT_RATIO = 30  # a texel this much brighter than the mean is a light source
MAX_IRRADIANCE_ERROR = 0.01
MAX_ATTEMPTS = 30


def compute_irradiance(radiance: Array) -> Array:
    """Return the (128, 3) irradiance for normals spread over the sphere."""
    normals, _ = compute_texel_directions(8, 16)
    directions, solid_angles = compute_texel_directions(64, 128)
    return (np.maximum(normals @ directions.T, 0) * solid_angles) @ resize_image(radiance, (64, 128)).reshape(-1, 3)


def compress_map(source_path: Path, output_path: Path) -> float:
    """Write `output_path`, and return the largest relative error of its irradiance in any channel and direction."""
    radiance = np.maximum(read_image(source_path)[..., :3], 0)
    radiance *= min(MAX_VALUE / radiance.max(), 1)
    luminance, expected_irradiance = radiance @ LUMINANCE_WEIGHTS, compute_irradiance(radiance)
    light_mask = luminance > MIN_LIGHT_RATIO * luminance.mean()
    encoder_input, attempts = radiance.copy(), []
    for attempt in range(MAX_ATTEMPTS):
        # DWA quantizes logarithms, which changes the power of a sun by several percent. Each attempt compensates for
        # the previous one's error, at a slightly lower level.
        header = {"compression": OpenEXR.DWAB_COMPRESSION, "dwaCompressionLevel": DWA_COMPRESSION_LEVEL * 0.97**attempt}
        OpenEXR.File(header, {"RGB": encoder_input.astype(np.float16)}).write(str(output_path))
        decoded = np.maximum(read_image(output_path), 0)
        error = float(np.abs(compute_irradiance(decoded) / expected_irradiance - 1).max())
        attempts.append((error, output_path.read_bytes()))
        if error < MAX_IRRADIANCE_ERROR:
            break
        correction = radiance[light_mask] / np.maximum(decoded[light_mask], 1e-6)
        encoder_input[light_mask] *= np.clip(correction, 0.8, 1.25) ** 0.5
        np.minimum(encoder_input, 2 * MAX_VALUE, out=encoder_input)
    error, content = min(attempts)
    output_path.write_bytes(content)
    return error


if __name__ == "__main__":
    for path in sorted(find_default_environments().glob("*/*.exr")):
        max_error = compress_map(Path(sys.argv[1], path.name), path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB, irradiance within {max_error:.2%}")
