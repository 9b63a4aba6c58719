"""The options that several commands share, and the spec that they define."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from nirvis.config.presets import PRESETS
from nirvis.config.settings import describe_settings
from nirvis.config.spec import Device, Spec
from nirvis.config.spec_file import read_spec, resolve_spec_paths
from nirvis.errors import InputError

_SOURCE_SETTINGS = ("identities", "heads", "photos")
_SOURCE_PANEL = "Source (one of)"


def create_spec_option(name: str, panel: str | None = None) -> Any:
    """Return the option for the setting `name`. Its parameter must default to None, which defers to `--spec`."""
    setting = next(setting for setting in describe_settings(Spec) if setting.name == name)
    default_text = False if setting.default is None else str(setting.default)
    return typer.Option(help=f"{setting.help}.", show_default=default_text, rich_help_panel=panel)


Identities = Annotated[int | None, create_spec_option("identities", _SOURCE_PANEL)]
Heads = Annotated[Path | None, create_spec_option("heads", _SOURCE_PANEL)]
Photos = Annotated[Path | None, create_spec_option("photos", _SOURCE_PANEL)]
BitDepth = Annotated[
    int | None,
    typer.Option(min=8, max=16, help="Bits used in 16-bit photos, such as 10 or 12.", show_default="inferred"),
]
Seed = Annotated[int | None, create_spec_option("seed")]
Size = Annotated[int | None, create_spec_option("size")]
SpecFile = Annotated[
    Path | None, typer.Option("--spec", help="A JSON or TOML file of settings. Options override the file.")
]
Preset = Annotated[
    str | None,
    typer.Option(help=f"A device's settings, which --spec and other options override: {', '.join(PRESETS)}."),
]
DeviceOption = Annotated[Device, typer.Option(help="Where to render; auto uses a GPU if there is one.")]
Processes = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Number of processes.", show_default="one per CPU core")
]


def parse_wavelength(text: str | None) -> float | list[float] | None:
    """Return the value of `--wavelength`: "940", or a range such as "850-940" or "850,940"."""
    if text is None:
        return None
    try:
        numbers = [float(number) for number in re.split("[-,:]", text.strip("[] "))]
    except ValueError:
        raise InputError(f"--wavelength must be a number or a range such as 850-940, not {text!r:.80}.") from None
    return numbers if len(numbers) > 1 else numbers[0]


def parse_frame_size(text: str | None) -> dict[str, int] | None:
    """Return the settings of `frame` for the value of `--frame`, such as "640x480"."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7]\s*(\d{1,9})\s*", text.lower())):
        raise InputError(f"--frame must be a width and a height such as 640x480, not {text!r:.80}.")
    return {"width": int(match[1]), "height": int(match[2])}


def build_spec(spec_file: Path | None, preset: str | None = None, **options: Any) -> Spec:
    """Return the default spec, overridden by `preset`, then by `spec_file`, then by the `options` that are not None.

    Raises:
        InputError: The file or an option is invalid, or the options name more than one source.
    """
    overrides = {name: value for name, value in options.items() if value is not None}
    source_flags = [f"--{name}" for name in _SOURCE_SETTINGS if name in overrides]
    if len(source_flags) > 1:
        raise InputError(f"{' and '.join(source_flags)} are different sources. Pass only one of them.")
    if source_flags:  # replaces the file's source
        overrides = {"heads": None, "photos": None, **overrides}
    base_spec = Spec().apply_overrides({"preset": preset})
    if spec_file:
        base_spec = read_spec(spec_file, base_spec)
    return resolve_spec_paths(base_spec.apply_overrides(overrides), Path.cwd())
