"""Settings of the device: the camera's position, its sensor frame, the flood, the ambient light and the sensor."""

import math
from dataclasses import dataclass
from typing import Literal

from .settings import FloatOrRange, Range, SettingError, Settings, declare_setting

Compression = Literal["none", "jpeg", "video"]

# A lens must map the frame's corners to a ray within this tangent (72°) of its axis, and must not compress any part
# of the frame below this slope. Both bound the size of the undistorted image that the engines render.
MAX_UNDISTORTED_RADIUS, _MIN_DISTORTION_SLOPE = 3.0, 0.1
_RADIUS_STEP = 0.02
_MIN_RING_EMITTERS = 3


@dataclass(frozen=True)
class CameraSettings(Settings):
    distance_m: Range = declare_setting((0.35, 2.0), "Distance from the lens to the face", 0.2, 10)
    framing: Literal["aligned", "portrait", "frame"] = declare_setting(
        "aligned", "The ArcFace crop, a wider portrait centered on it, or the sensor's whole frame"
    )
    portrait_scale: float = declare_setting(1.9, "Ratio of a portrait's width to the aligned crop's width", 1, 4)
    elevation_deg: Range = declare_setting(
        (0.0, 0.0), "Angle of the lens above the face; negative is a camera mounted below it", -60, 60
    )
    crop_zoom: Range = declare_setting((1.0, 1.0), "Size of the face relative to the ArcFace template", 0.5, 2)
    crop_shift_x_px: Range = declare_setting(
        (0.0, 0.0), "Shift of the face to the right of the template, in pixels of a 112 px image", -28, 28
    )
    crop_shift_y_px: Range = declare_setting(
        (0.0, 0.0), "Shift of the face below the template, in pixels of a 112 px image", -28, 28
    )


@dataclass(frozen=True)
class FrameSettings(Settings):
    width: int = declare_setting(640, "Width of the frame, in pixels", 32, 2048, unit="px")
    height: int = declare_setting(480, "Height of the frame, in pixels", 32, 2048, unit="px")
    fov_deg: Range = declare_setting(
        (60.0, 60.0), "Horizontal field of view before distortion: 2·atan(width / 2fx)", 10, 120, label="Field of view"
    )
    k1: Range = declare_setting(
        (0.0, 0.0), "OpenCV's first radial distortion coefficient; negative is barrel", -1, 1, label="Distortion k1"
    )
    k2: Range = declare_setting(
        (0.0, 0.0), "OpenCV's second radial distortion coefficient", -1, 1, label="Distortion k2"
    )
    face_x: Range = declare_setting(
        (0.0, 1.0), "Position of the face; it touches the frame's left edge at 0, and its right edge at 1", 0, 1
    )
    face_y: Range = declare_setting(
        (0.0, 1.0), "Position of the face; it touches the frame's top edge at 0, and its bottom edge at 1", 0, 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        fov_deg, k1, k2 = self.fov_deg[1], self.k1[0], self.k2[0]  # the worst case
        corner_radius = math.tan(math.radians(fov_deg) / 2) * math.hypot(1, self.height / self.width)
        if corner_radius > MAX_UNDISTORTED_RADIUS:
            raise SettingError(("fov_deg",), f"of {fov_deg:g} is too wide for a frame of {self.width}x{self.height}")
        if not _reaches_radius(k1, k2, corner_radius):
            raise SettingError(
                ("k1",),
                f"of {k1:g} with frame.k2 = {k2:g} and frame.fov_deg = {fov_deg:g} maps no ray to the frame's corners. "
                f"Increase frame.k2 (to {0.7 * k1**2:.2g}, for example), or reduce frame.fov_deg",
            )


def _reaches_radius(k1: float, k2: float, distorted_radius: float) -> bool:
    """Return True if r·(1 + k1·r² + k2·r⁴) rises steadily up to `distorted_radius`."""
    for step in range(round(MAX_UNDISTORTED_RADIUS / _RADIUS_STEP) + 1):
        radius = step * _RADIUS_STEP
        if 1 + 3 * k1 * radius**2 + 5 * k2 * radius**4 < _MIN_DISTORTION_SLOPE:
            return False
        if radius * (1 + k1 * radius**2 + k2 * radius**4) >= distorted_radius:
            return True
    return False


@dataclass(frozen=True)
class FloodSettings(Settings):
    power: float = declare_setting(1.0, "Multiplier on each shot's flood ratio; 0 disables the NIR flood", 0, 100)
    ratio: Range = declare_setting(
        (2.0, 80.0), "Ratio of the flood's irradiance on the face to the ambient light's red irradiance", 0.01, 1e4
    )
    night_ratio: Range = declare_setting((100.0, 1000.0), "That ratio in the shots at night", 0.01, 1e4)
    sunlight_ratio: Range = declare_setting((0.1, 1.5), "That ratio in the shots in sunlight", 0.01, 1e4)
    cone_deg: FloatOrRange = declare_setting(70.0, "Full angle of the flood's cone", 10, 180)
    offset_x_mm: FloatOrRange = declare_setting(30.0, "Offset of the flood to the right of the lens", -1000, 1000)
    offset_y_mm: FloatOrRange = declare_setting(0.0, "Offset of the flood above the lens", -1000, 1000)
    aim_x_deg: Range = declare_setting(
        (0.0, 0.0), "Angle of the flood's axis to the right of the line from the lens to the face", -80, 80
    )
    aim_y_deg: Range = declare_setting(
        (0.0, 0.0), "Angle of the flood's axis above the line from the lens to the face", -80, 80
    )
    radius_mm: float = declare_setting(3.0, "Radius of each of the flood's emitters", 0.5, 100)
    emitters: int = declare_setting(1, "Number of emitters, which share the flood's power equally", 1, 16)
    layout: Literal["row", "ring"] = declare_setting(
        "row", "Arrangement of several emitters, centered on the flood's offset; a row is horizontal"
    )
    span_mm: float = declare_setting(30.0, "Length of the row of emitters, or diameter of the ring", 1, 1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout == "ring" and self.emitters < _MIN_RING_EMITTERS:
            raise SettingError(
                ("emitters",), f"must be at least {_MIN_RING_EMITTERS} if flood.layout is ring, not {self.emitters}"
            )


@dataclass(frozen=True)
class AmbientSettings(Settings):
    rotation_deg: Range = declare_setting((0.0, 360.0), "Rotation of the environment about the vertical axis", 0, 360)
    tint: float = declare_setting(0.06, "σ of the light's random tint, in the logarithm of each channel's gain", 0, 0.5)
    key_ratio: Range = declare_setting(
        (0.0, 1.2), "Ratio of an additional key light's irradiance to the environment's irradiance on the face", 0, 20
    )
    frontal_key: float = declare_setting(
        0.4, "Fraction of shots whose key light is beside the lens and 4 times as strong, like a flash", 0, 1
    )
    kind: Literal["auto", "daylight", "tungsten", "led"] = declare_setting(
        "auto", "Type of light source, which sets its NIR content; auto infers it from each environment's file name"
    )
    night: float = declare_setting(0.0, "Fraction of shots at night, under weak artificial light", 0, 1)
    sunlight: float = declare_setting(0.0, "Fraction of shots outdoors in direct sunlight", 0, 1)
    nir_background_gain: Range = declare_setting(
        (1.0, 1.0), "Gain on the environment behind the person in NIR; it does not change the light on the face", 0, 20
    )
    nir_background_level: Range = declare_setting(
        (0.0, 0.0), "Flood-lit background in NIR, as the albedo of an equally bright wall at the face's distance", 0, 4
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (total := self.night + self.sunlight) > 1 + 1e-9:
            raise SettingError(("night",), f"and ambient.sunlight must add up to at most 1, not {total:g}")
        if self.night and self.kind == "daylight":
            raise SettingError(("night",), "must be 0 if ambient.kind is daylight")
        if self.sunlight and self.kind in ("tungsten", "led"):
            raise SettingError(("sunlight",), f"must be 0 if ambient.kind is {self.kind}")


@dataclass(frozen=True)
class ResponseSettings(Settings):
    exposure: Range = declare_setting((0.18, 0.36), "Metering target for light skin; linear, white is 1", 0.01, 1)
    noise: Range = declare_setting((0.001, 0.008), "σ of the noise at middle gray, in linear values", 0, 0.2)
    blur_px: Range = declare_setting((0.0, 0.5), "σ of the lens blur, in pixels of a 112 px image or of a frame", 0, 5)
    gamma: Range = declare_setting((1.9, 2.4), "Gamma of the tone curve; 2.2 is close to sRGB", 1, 4)
    contrast: Range = declare_setting((0.15, 0.65), "Weight of the S-curve in the tone curve", -0.5, 1)
    black_level: Range = declare_setting(
        (0.0, 0.0), "Value of black after the tone curve; white is 1, and a negative value clips shadows", -0.2, 0.3
    )
    vignette: Range = declare_setting((0.0, 0.0), "Fraction of the light that the image's corners lose", 0, 0.95)
    motion_blur_px: Range = declare_setting(
        (0.0, 0.0), "Length of the motion blur, in pixels of a 112 px image or of a frame", 0, 40
    )
    downscale: Range = declare_setting(
        (1.0, 1.0), "Low resolution: the image is captured at this many times fewer pixels across, then enlarged", 1, 16
    )
    compression: Compression = declare_setting("none", "Lossy compression; video is a key frame of the VP8 codec")
    compression_quality: Range = declare_setting((50.0, 90.0), "Quality of that compression", 1, 100)


@dataclass(frozen=True)
class SensorSettings(Settings):
    enabled: bool = declare_setting(
        True, "Apply the response of each camera; if false, only its exposure and sRGB", label="Sensor model"
    )
    encoding: Literal["display8", "linear16"] = declare_setting(
        "display8", "8 bits with a tone curve, or 16 bits linear"
    )
    tone_kept: float = declare_setting(
        0.5,
        "Exponent of the skin's albedo in the VIS metering target; at 0, all faces are equally bright",
        0,
        1,
        label="Skin tone kept",
    )
    vis: ResponseSettings = declare_setting(ResponseSettings(), "Response of the VIS camera", label="VIS camera")
    nir: ResponseSettings = declare_setting(
        ResponseSettings(exposure=(0.2, 0.42), noise=(0.001, 0.006), blur_px=(0.2, 0.9), contrast=(0.0, 0.35)),
        "Response of the NIR camera",
        label="NIR camera",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, response in (("vis", self.vis), ("nir", self.nir)):
            if self.encoding == "linear16" and response.compression != "none":
                raise SettingError(
                    (name, "compression"), f"must be none if sensor.encoding is linear16, not {response.compression!r}"
                )
