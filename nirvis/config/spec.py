"""The `Spec`: every setting that determines a dataset's pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from .camera import AmbientSettings, CameraSettings, FloodSettings, FrameSettings, SensorSettings
from .people import AppearanceSettings, PopulationSettings
from .presets import PRESETS
from .settings import FloatOrRange, Range, SettingError, Settings, declare_setting, get_midpoint

Spectrum = Literal["vis", "nir"]
SPECTRA: tuple[Spectrum, Spectrum] = ("vis", "nir")
Quality = Literal["draft", "standard", "reference"]
NirModel = Literal["measured", "paper"]
EngineName = Literal["batch", "cycles"]
Device = Literal["auto", "cpu", "gpu"]

CROP_SETTINGS = ("crop_zoom", "crop_shift_x_px", "crop_shift_y_px")
_MAX_VIEW_PITCH_DEG = 85  # between the face and the lens; beyond it, the camera is inside the body or above the scalp
# A preset includes its device's frame, which is unused until `camera.framing` selects it.
_PREDEFINED_FRAMES = (FrameSettings(), *(FrameSettings(**preset.overrides["frame"]) for preset in PRESETS.values()))


@dataclass(frozen=True)
class TransformSettings(Settings):
    normals: bool = declare_setting(True, "Blur the normal map in NIR (Miao et al., Eq. 2)")
    diffuse: bool = declare_setting(True, "Convert the diffuse albedo to NIR; if false, NIR uses its VIS luminance")
    roughness: bool = declare_setting(True, "Reduce the roughness in NIR")
    light: bool = declare_setting(True, "Light NIR with the flood; if false, NIR uses the luminance of the VIS light")
    green_to_red_mm: float = declare_setting(
        1.15, "σ of Eq. 2: the blur from green to red normals, in mm of skin", 0, 5, label="Green-to-red blur"
    )
    bilateral_mm: float = declare_setting(1.5, "Spatial σ of the albedo's bilateral filter, in mm of skin", 0, 5)
    bilateral_contrast: float = declare_setting(
        0.15, "Range σ of the albedo's bilateral filter, as a fraction of the skin's albedo", 0.01, 1
    )
    roughness_per_um: float = declare_setting(
        0.5, "Fraction of roughness lost per µm of wavelength above 540 nm", 0, 2, label="Roughness loss", unit="per µm"
    )


@dataclass(frozen=True)
class PoseSettings(Settings):
    yaw_deg: Range = declare_setting((-45.0, 45.0), "Yaw of the head; positive is toward the image's right", -90, 90)
    pitch_deg: Range = declare_setting((-25.0, 25.0), "Pitch of the head; positive is up", -60, 60)
    roll_deg: Range = declare_setting((-10.0, 10.0), "Roll of the head; alignment removes it from the crop", -45, 45)
    spread: float = declare_setting(
        0.42, "σ of each angle's truncated normal, as a fraction of half its range; 10 is nearly uniform", 0.01, 10
    )


@dataclass(frozen=True)
class PassSettings(Settings):
    """The ground truth to write. Besides a table, it accepts a list of names, or the names joined by commas."""

    depth: bool = declare_setting(False, "Write the depth of each pixel, in meters")
    normal: bool = declare_setting(False, "Write the surface normal of each pixel")
    landmarks: bool = declare_setting(False, "Write 68 landmarks with their visibility, and the face's box")
    camera: bool = declare_setting(False, "Write the intrinsics and extrinsics; any other pass includes them")

    def apply_overrides(self, overrides: Any) -> Self:
        if isinstance(overrides, str):
            overrides = overrides.replace(",", " ").split()
        if isinstance(overrides, list | tuple):
            overrides = dict.fromkeys(vars(self), False) | dict.fromkeys(map(str, overrides), True)
        return super().apply_overrides(overrides)

    def list_names(self) -> list[str]:
        """Return the names of the passes that are written."""
        names = [name for name, is_enabled in vars(self).items() if is_enabled]
        return [*names, "camera"] if names and not self.camera else names


class _SpecType(type):
    def __call__(cls, *arguments: Any, **settings: Any) -> Any:
        """Accept `preset`, which is not a field: the constructor cannot tell a default from an argument."""
        if "preset" in settings:
            return super().__call__(*arguments).apply_overrides(settings)
        return super().__call__(*arguments, **settings)


@dataclass(frozen=True)
class Spec(Settings, metaclass=_SpecType):
    """The immutable settings of a dataset. `docs/settings.md` lists them all.

    A group accepts a dict of overrides, a range accepts one number, and a path accepts a `str` or a `Path`.
    `preset="door-lock"` applies a device's settings before the other arguments.

    Raises:
        InputError: A value has the wrong type or is out of range. The message names the setting.

    Example:
        >>> spec = Spec(wavelength=940, pairs=8, flood={"cone_deg": 60})
        >>> spec.apply_overrides({"pose": {"yaw_deg": 0}}).pose.yaw_deg
        (0.0, 0.0)
    """

    identities: int = declare_setting(
        12, "Number of people to generate, if neither heads nor photos is set", 1, 10**6, label="People"
    )
    heads: str | None = declare_setting(None, "One head (a file or a directory), or a directory of heads")
    photos: str | None = declare_setting(None, "One photo, or a directory of photos")
    bit_depth: int = declare_setting(0, "Bits used in 16-bit photos, from 8 to 16; 0 infers the depth", 0, 16)
    pairs: int = declare_setting(20, "Number of NIR-VIS pairs per identity", 1, 10_000, label="Pairs per identity")
    seed: int = declare_setting(0, "Seed of all random sampling", 0, 2**31 - 1)
    size: int = declare_setting(112, "Width and height of the images, in pixels", 16, 2048, unit="px")
    wavelength: FloatOrRange = declare_setting(850.0, "Wavelength of the NIR camera, in nm", 700, 1000, unit="nm")
    nir_model: NirModel = declare_setting(
        "measured", "The paper's VIS-to-NIR model, or that model corrected by measurements"
    )
    environments: str | None = declare_setting(
        None, "A directory of .hdr and .exr environment maps, instead of the 28 bundled ones"
    )
    quality: Quality = declare_setting(
        "standard", "Render quality; draft is for previews, reference is the ground truth"
    )
    engine: Literal["auto", "batch", "cycles"] = declare_setting(
        "auto", "Render engine; auto is batch where it can run, and Cycles otherwise and for the reference quality"
    )
    masks: bool = declare_setting(False, "Also write a segmentation mask of the face for each shot")
    passes: PassSettings = declare_setting(PassSettings(), "Ground truth for each shot", label="Ground truth")
    transform: TransformSettings = declare_setting(
        TransformSettings(), "Steps of the VIS-to-NIR transform", label="VIS-to-NIR transform"
    )
    pose: PoseSettings = declare_setting(PoseSettings(), "Head pose in each shot")
    camera: CameraSettings = declare_setting(CameraSettings(), "Camera position and framing")
    frame: FrameSettings = declare_setting(
        FrameSettings(), "The sensor's whole frame, if camera.framing is frame", label="Sensor frame"
    )
    flood: FloodSettings = declare_setting(FloodSettings(), "The NIR flood light beside the lens")
    ambient: AmbientSettings = declare_setting(AmbientSettings(), "Light from the environment", label="Ambient light")
    sensor: SensorSettings = declare_setting(SensorSettings(), "The sensor model of the two cameras")
    people: PopulationSettings = declare_setting(
        PopulationSettings(), "The population of generated people", label="Population"
    )
    looks: AppearanceSettings = declare_setting(
        AppearanceSettings(),
        "Expression, gaze and accessories, for heads that have them",
        label="Expression and accessories",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.heads and self.photos:
            raise SettingError(("photos",), "cannot be given together with heads")
        if 0 < self.bit_depth < 8:
            raise SettingError(("bit_depth",), f"must be 0 or an integer from 8 to 16, not {self.bit_depth}")
        if (self.engine, self.quality) == ("batch", "reference"):
            raise SettingError(("engine",), "must be auto or cycles for the reference quality, not 'batch'")
        if self.ambient.night and not (self.flood.power and self.transform.light):
            raise SettingError(("ambient", "night"), "needs the flood: flood.power above 0, and transform.light")
        self._validate_framing()
        (min_pitch, max_pitch), (min_elevation, max_elevation) = self.pose.pitch_deg, self.camera.elevation_deg
        if (angle := max(max_pitch - min_elevation, max_elevation - min_pitch)) > _MAX_VIEW_PITCH_DEG:
            raise SettingError(
                ("camera", "elevation_deg"),
                f"and pose.pitch_deg may differ by at most {_MAX_VIEW_PITCH_DEG}°, not {angle:g}°",
            )

    def apply_overrides(self, overrides: Any) -> Self:
        """Return a copy with the values in the mapping `overrides`, after those of its `preset` if it names one.

        If it changes `camera.framing`, this spec's settings for the previous framing return to their defaults.
        """
        if isinstance(overrides, Mapping) and "preset" in overrides:
            overrides = dict(overrides)
            if (name := overrides.pop("preset")) is not None:
                if not isinstance(name, str) or name not in PRESETS:
                    raise SettingError(("preset",), f"must be one of {', '.join(PRESETS)}, not {name!r:.80}")
                overrides = _merge_overrides(PRESETS[name].overrides, overrides)
        match overrides:
            case {"camera": {"framing": framing}} if framing != self.camera.framing:
                overrides = _merge_overrides(self._get_framing_defaults(framing), overrides)
        return super().apply_overrides(overrides)

    @property
    def wavelength_nm(self) -> float:
        """The wavelength as one number. A renderer gives each shot a spec with its own; see `Shot.pin_wavelength`."""
        return get_midpoint(self.wavelength)

    @property
    def image_shape(self) -> tuple[int, int]:
        """The height and width of the stored images."""
        return (self.frame.height, self.frame.width) if self.camera.framing == "frame" else (self.size, self.size)

    def _get_framing_defaults(self, framing: Any) -> dict[str, Any]:
        """Return the overrides that reset the settings which `framing` does not use."""
        if framing == "frame":
            return {"size": Spec.size, "camera": {name: getattr(CameraSettings, name) for name in CROP_SETTINGS}}
        return {} if self.frame in _PREDEFINED_FRAMES else {"frame": FrameSettings().to_dict()}

    def _validate_framing(self) -> None:
        """Reject the settings that `camera.framing` would ignore."""
        if self.camera.framing != "frame":
            if self.frame not in _PREDEFINED_FRAMES:
                changes = (
                    [name for name, value in vars(self.frame).items() if value != getattr(frame, name)]
                    for frame in _PREDEFINED_FRAMES
                )
                name = min(changes, key=len)[0]
                raise SettingError(("frame", name), f"needs camera.framing = frame, not {self.camera.framing}")
        elif self.size != Spec.size:
            raise SettingError(("size",), "is unused if camera.framing is frame. Set frame.width and frame.height")
        else:
            for name in CROP_SETTINGS:
                if getattr(self.camera, name) != getattr(CameraSettings, name):
                    raise SettingError(("camera", name), "is unused if camera.framing is frame. Remove it")


def _merge_overrides(base: Any, overrides: Any) -> Any:
    """Merge nested mappings, so that only the result has to be valid. Any other value replaces that of `base`."""
    if not (isinstance(base, Mapping) and isinstance(overrides, Mapping)):
        return overrides
    return {**base, **{name: _merge_overrides(base.get(name), value) for name, value in overrides.items()}}
