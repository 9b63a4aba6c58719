from hypothesis import given
from hypothesis import strategies as st

from nirvis.config.presets import PRESETS
from nirvis.config.spec import Spec
from nirvis.config.spec_file import parse_spec
from nirvis.config.toml_writer import format_spec_toml


@given(
    preset=st.sampled_from(list(PRESETS)),
    text=st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1),
    noise=st.lists(st.floats(0, 0.2), min_size=2, max_size=2).map(sorted),
)
def test_spec_round_trips_with_any_path_and_comment(preset, text, noise):
    overrides = {"preset": preset, "heads": text, "passes": ["depth"], "sensor": {"nir": {"noise": noise}}}
    spec = Spec().apply_overrides(overrides)
    assert parse_spec(format_spec_toml(spec, [text], {"flood.power": text}).encode(), is_toml=True) == spec
