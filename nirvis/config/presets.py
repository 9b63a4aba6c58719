"""Settings for three kinds of device. The values are our own estimates of typical products, not measurements.

All presets set the same settings, so applying one undoes another. They leave the framing as it is.
"""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    description: str
    overrides: dict[str, Any]  # for `Spec.apply_overrides`


PRESETS = {
    "phone": Preset(
        "A phone at arm's length, below the face, with one 940 nm emitter beside the lens",
        {
            "wavelength": 940,
            "pose": {"yaw_deg": [-25, 25], "pitch_deg": [-30, 10], "roll_deg": [-15, 15]},
            "camera": {"distance_m": [0.25, 0.5], "elevation_deg": [-35, 0]},
            "frame": {"width": 480, "height": 640, "fov_deg": 58, "k1": 0, "k2": 0},
            "flood": {
                "ratio": [10, 300],
                "cone_deg": 80,
                "offset_x_mm": [10, 25],
                "offset_y_mm": 0,
                "aim_x_deg": [-12, 12],
                "aim_y_deg": [-12, 12],
                "radius_mm": 1.5,
                "emitters": 1,
                "layout": "row",
                "span_mm": 30,
            },
            "ambient": {"night": 0.2, "sunlight": 0.1, "nir_background_level": [0, 0.015]},
            "sensor": {
                "nir": {
                    "noise": [0.002, 0.008],
                    "blur_px": [0.2, 0.6],
                    "vignette": [0.1, 0.35],
                    "motion_blur_px": [0, 1],
                    "downscale": 1,
                    "compression": "none",
                    "compression_quality": [50, 90],
                }
            },
        },
    ),
    "door-lock": Preset(
        "A door lock well below the face, with a wide lens, two 850 nm emitters and JPEG, by day and at night",
        {
            "wavelength": 850,
            "pose": {"yaw_deg": [-35, 35], "pitch_deg": [-35, 10], "roll_deg": [-10, 10]},
            "camera": {"distance_m": [0.4, 1.1], "elevation_deg": [-40, -15]},
            "frame": {"width": 640, "height": 480, "fov_deg": 75, "k1": -0.2, "k2": 0.06},
            "flood": {
                "ratio": [3, 100],
                "cone_deg": 100,
                "offset_x_mm": 0,
                "offset_y_mm": [-35, -15],
                "aim_x_deg": [-20, 20],
                "aim_y_deg": [-20, 10],
                "radius_mm": 2.5,
                "emitters": 2,
                "layout": "row",
                "span_mm": 40,
            },
            "ambient": {"night": 0.35, "sunlight": 0.15, "nir_background_level": [0, 0.025]},
            "sensor": {
                "nir": {
                    "noise": [0.003, 0.014],
                    "blur_px": [0.3, 0.7],
                    "vignette": [0.15, 0.45],
                    "motion_blur_px": [0, 1.5],
                    "downscale": [1, 1.3],
                    "compression": "jpeg",
                    "compression_quality": [60, 90],
                }
            },
        },
    ),
    "driver-monitoring": Preset(
        "A camera on a car's steering column, with a ring of four 940 nm emitters and compressed video",
        {
            "wavelength": 940,
            "pose": {"yaw_deg": [-70, 70], "pitch_deg": [-25, 15], "roll_deg": [-12, 12]},
            "camera": {"distance_m": [0.55, 0.9], "elevation_deg": [-28, -12]},
            "frame": {"width": 640, "height": 400, "fov_deg": 50, "k1": -0.08, "k2": 0},
            "flood": {
                "ratio": [5, 100],
                "cone_deg": 60,
                "offset_x_mm": 0,
                "offset_y_mm": 0,
                "aim_x_deg": [-10, 10],
                "aim_y_deg": [-8, 8],
                "radius_mm": 1.5,
                "emitters": 4,
                "layout": "ring",
                "span_mm": 60,
            },
            "ambient": {"night": 0.35, "sunlight": 0.25, "nir_background_level": [0.003, 0.035]},
            "sensor": {
                "nir": {
                    "noise": [0.003, 0.012],
                    "blur_px": [0.3, 0.8],
                    "vignette": [0.1, 0.3],
                    "motion_blur_px": [0, 1.5],
                    "downscale": 1,
                    "compression": "video",
                    "compression_quality": [50, 90],
                }
            },
        },
    ),
}
