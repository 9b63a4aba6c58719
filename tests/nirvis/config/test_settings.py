import contextlib
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.config.settings import SettingError, describe_settings
from nirvis.config.spec import Spec

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def build_overrides_strategy(group):
    """Return a strategy for valid values of any subset of the group's settings."""
    strategies = {}
    for setting in describe_settings(group):
        if setting.kind in ("float", "range", "float_or_range"):
            number = st.floats(setting.minimum, setting.maximum)
            strategies[setting.name] = number if setting.kind == "float" else st.tuples(number, number).map(sorted)
        elif setting.kind == "int":
            strategies[setting.name] = st.integers(setting.minimum, setting.maximum)
        elif setting.kind in ("bool", "choice"):
            strategies[setting.name] = st.sampled_from(setting.choices or (False, True))
        elif setting.kind == "group":
            strategies[setting.name] = build_overrides_strategy(type(setting.default))
    return st.fixed_dictionaries({}, optional=strategies)


@given(build_overrides_strategy(Spec))
def test_any_spec_round_trips_through_json(overrides):
    spec = Spec()
    for name, value in overrides.items():
        with contextlib.suppress(SettingError):  # an invalid combination of valid values
            spec = spec.apply_overrides({name: value})
    assert Spec().apply_overrides(json.loads(json.dumps(spec.to_dict()))) == spec


def test_override_keeps_the_other_defaults_of_its_group():
    sensor = Spec().apply_overrides({"sensor": {"nir": {"gamma": 2}}}).sensor
    assert sensor.nir.gamma == (2, 2)
    assert sensor.nir.blur_px == Spec().sensor.nir.blur_px != sensor.vis.blur_px


def test_constructor_accepts_paths_dicts_and_numpy_numbers():
    spec = Spec(heads=Path("scans"), pairs=np.int64(3), wavelength=np.float32(940), sensor={"nir": {"gamma": 2}})
    expected = Spec().apply_overrides(
        {"heads": "scans", "pairs": 3, "wavelength": 940, "sensor": {"nir": {"gamma": 2}}}
    )
    assert json.dumps(spec.to_dict()) == json.dumps(expected.to_dict())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"wavelength": 1064}, "wavelength must be a number from 700 to 1000, not 1064"),
        ({"wavelength": float("nan")}, "wavelength must be a number"),
        ({"bit_depth": 4}, "bit_depth must be 0 or an integer from 8 to 16, not 4"),
        ({"pairs": 2.5}, "pairs must be an integer"),
        ({"pairs": True}, "pairs must be an integer"),
        ({"masks": "yes"}, "masks must be true or false"),
        ({"quality": "best"}, "quality must be one of draft, standard, reference"),
        ({"flood": {"cone": 30}}, "flood.cone is not a setting .did you mean cone_deg"),
        ({"pose": {"yaw_deg": [30, -30]}}, r"pose.yaw_deg must be a number or \[min, max\]"),
        ({"sensor": {"nir": 3}}, "sensor.nir must be a table"),
        ({"engine": "batch", "quality": "reference"}, "engine must be auto or cycles"),
        ({"preset": "car"}, "preset must be one of phone, door-lock, driver-monitoring"),
        ({"passes": "depth,normals"}, "passes.normals is not a setting .did you mean normal"),
        ({"flood": {"layout": "ring"}}, "flood.emitters must be at least 3 if flood.layout is ring"),
        ({"ambient": {"night": 0.7, "sunlight": 0.7}}, "ambient.night and ambient.sunlight must add up to at most 1"),
        ({"ambient": {"night": 1}, "flood": {"power": 0}}, "ambient.night needs the flood"),
        ({"ambient": {"sunlight": 1, "kind": "led"}}, "ambient.sunlight must be 0 if ambient.kind is led"),
        ({"frame": {"k1": 0.1}}, "frame.k1 needs camera.framing = frame"),
        ({"camera": {"framing": "frame"}, "size": 224}, "size is unused if camera.framing is frame"),
        (
            {"camera": {"framing": "frame"}, "frame": {"k1": -0.5}},
            "frame.k1 of -0.5 .* maps no ray to the frame's corners",
        ),
        ({"camera": {"elevation_deg": -60}, "pose": {"pitch_deg": 40}}, "camera.elevation_deg and pose.pitch_deg"),
        ({"preset": "door-lock", "sensor": {"encoding": "linear16"}}, "sensor.nir.compression must be none"),
        ({"heads": ""}, "heads must be a path"),
        ({"heads": "a", "photos": "b"}, "photos cannot be given together with heads"),
    ],
)
def test_error_names_the_invalid_setting(overrides, message):
    with pytest.raises(SettingError, match=message):
        Spec().apply_overrides(overrides)
    with pytest.raises(SettingError, match=message):
        Spec(**overrides)


def test_settings_page_matches_the_declarations():
    format_page = runpy.run_path(str(DOCS_DIRECTORY / "settings_page.py"))["format_page"]
    assert (DOCS_DIRECTORY / "settings.md").read_text("utf-8") == format_page(), "run `make docs`"
