"""Writing EXR files, which OpenCV 5 does not support."""

import numpy as np
import OpenEXR


def write_exr(path, pixels, **header):
    """Write (H, W), (H, W, 3) RGB or (H, W, 4) RGBA `pixels` as float32, or a dict of (H, W) channels unchanged."""
    if not isinstance(pixels, dict):
        pixels = np.atleast_3d(np.asarray(pixels, np.float32))
        pixels = dict(zip("Y" if pixels.shape[2] == 1 else "RGBA", pixels.transpose(2, 0, 1), strict=False))
    channels = {name: np.ascontiguousarray(values) for name, values in pixels.items()}
    OpenEXR.File({"type": OpenEXR.scanlineimage, **header}, channels).write(str(path))
