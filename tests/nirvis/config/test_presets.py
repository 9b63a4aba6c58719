import pytest

from nirvis.config.presets import PRESETS
from nirvis.config.spec import Spec
from nirvis.config.spec_file import parse_spec


@pytest.mark.parametrize("name", PRESETS)
def test_preset_replaces_any_other_and_suits_every_framing(name):
    for other_name in PRESETS:
        assert Spec(preset=other_name).apply_overrides({"preset": name}) == Spec(preset=name) != Spec()
    frame = PRESETS[name].overrides["frame"]
    assert Spec(preset=name, camera={"framing": "frame"}).image_shape == (frame["height"], frame["width"])


def test_other_settings_override_the_preset():
    spec = parse_spec(b'preset = "phone"\nwavelength = 850\n[flood]\ncone_deg = 70', is_toml=True)
    assert spec == Spec(wavelength=850, flood={"cone_deg": 70}, preset="phone")
    assert (spec.wavelength, spec.flood.cone_deg, spec.flood.offset_x_mm) == (850, 70, (10, 25))


def test_changing_the_framing_resets_the_settings_of_the_previous_one():
    frames = Spec(size=224, camera={"crop_zoom": 1.1}).apply_overrides(
        {"camera": {"framing": "frame"}, "frame": {"k1": 1}}
    )
    assert frames == Spec(camera={"framing": "frame"}, frame={"k1": 1})
    assert frames.apply_overrides({"camera": {"framing": "aligned"}}) == Spec()


@pytest.mark.parametrize("passes", ["depth, normal", ["normal", "depth"], {"depth": True, "normal": True}])
def test_passes_are_a_list_or_a_table(passes):
    assert Spec(passes=passes).passes.list_names() == ["depth", "normal", "camera"]
